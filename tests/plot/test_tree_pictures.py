import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import image
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from segre import InputError, plot
from segre.graphs import Tree
from segre.plot._files import check_path
from segre.testing import strategies

TREE = Tree.from_newick("((a:0.1,b:0.3)0.996:0.2,c:0.1,(d:0.2,e:0.1)top:0.1[80]);")
HOSTILE = ["<script>alert(1)</script>", "$x^2$", "$\\frac$", "=1+1", "a&b]]>", "_x", "狐", "Ёж"]


def star(names):
    return Tree([-1, *[0] * len(names)], [None, *names])


def svg_texts(svg):
    root = ElementTree.fromstring(svg)
    assert not root.findall(".//{*}script")
    return [text.text for text in root.findall(".//{*}text")]


def random_tree(evolve, n_leaves):
    tree, rng = evolve(n_leaves, 1)[0], np.random.default_rng(0)
    names = [name and f"sample number {name}" for name in tree.names]
    lengths, support = rng.exponential(size=len(names)) ** 3, rng.integers(101, size=len(names))
    return Tree(tree.parents, names, lengths=lengths, support=support)


def test_names_support_and_the_scale_bar_are_where_they_belong():
    (ax,) = plot.tree(TREE).axes
    places = {text.get_text(): text.get_position() for text in ax.texts}
    assert list(places) == [*"abcde", "0.99", "top 80", "0.1"]
    x, y = np.array([places[leaf] for leaf in "abcde"]).T
    assert y.tolist() == [0, 1, 2, 3, 4]
    unit = np.ptp(ax.lines[-1].get_xdata()) / 0.1
    assert (x - x[2]) / unit == pytest.approx([0.2, 0.4, 0, 0.2, 0.1])


def test_without_lengths_the_leaves_line_up_and_there_is_no_bar():
    for figure in (plot.tree(TREE, lengths=False, support=False), plot.tree(star("abcde"))):
        assert [text.get_text() for text in figure.axes[0].texts] == [*"abcde"]
        assert len({text.get_position()[0] for text in figure.axes[0].texts}) == 1


@pytest.mark.parametrize("n_leaves", [12, 1000])
def test_labels_are_legible_on_the_page_and_clear_of_each_other(evolve, n_leaves):
    figure = plot.tree(random_tree(evolve, n_leaves))
    renderer, texts = FigureCanvasAgg(figure).get_renderer(), figure.axes[0].texts
    assert min(text.get_size() for text in texts) >= 6
    boxes = np.array([text.get_window_extent(renderer).get_points() for text in texts])
    assert boxes.min() >= 0
    assert (boxes <= figure.bbox.size).all()
    # A box is a line of type high, and the ink takes about three quarters of that.
    boxes[:, :, 1] += np.diff(boxes[:, :, 1]) * [0.125, -0.125]
    overlap = (boxes[:, None, 0] < boxes[None, :, 1]) & (boxes[None, :, 0] < boxes[:, None, 1])
    assert overlap.all(axis=2).sum() == len(texts)


def test_given_axes_are_filled(evolve):
    figure = Figure(figsize=(9, 3))
    ax = figure.subfigures(1, 2)[1].add_subplot()
    assert plot.tree(random_tree(evolve, 20), ax=ax) is figure
    renderer = FigureCanvasAgg(figure).get_renderer()
    right = max(text.get_window_extent(renderer).x1 for text in ax.texts)
    assert ax.bbox.x1 - ax.bbox.width / 5 < right < ax.bbox.x1


def test_each_format_is_written_and_always_the_same(tmp_path):
    for name, start in [("t.svg", b"<?xml"), ("t.PDF", b"%PDF"), ("t.png", b"\x89PNG")]:
        plot.save(plot.tree(TREE), tmp_path / name)
        first = (tmp_path / name).read_bytes()
        plot.save(plot.tree(TREE), tmp_path / name)
        assert first.startswith(start)
        assert (tmp_path / name).read_bytes() == first
    assert 0.9 < image.imread(tmp_path / "t.png").mean() < 0.999


def test_names_stay_text(tmp_path):
    plot.save(plot.tree(star([*HOSTILE, "bell\a\uffff"])), tmp_path / "t.svg")
    assert svg_texts((tmp_path / "t.svg").read_bytes()) == [*HOSTILE, "bell\\x07\\uffff"]


def test_letters_that_no_font_has_get_one_warning(tmp_path):
    with pytest.warns(UserWarning, match="no installed font") as caught:
        plot.save(plot.tree(star(["\U0010fff0\U0010fff1", "$\\frac$"])), tmp_path / "t.png")
    assert len(caught) == 1


def test_a_notebook_gets_a_picture_where_it_can(monkeypatch):
    assert svg_texts(TREE._repr_svg_())[:5] == [*"abcde"]
    assert plot.tree(TREE)._repr_svg_() == TREE._repr_svg_()
    assert star([*map(str, range(301))])._repr_svg_() is None
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert TREE._repr_svg_() is None
    with pytest.raises(ImportError, match="pip install matplotlib"):
        check_path("t.svg")


def test_refusals(tmp_path):
    for path, message in [("t.jpg", "use .svg, .pdf or .png"), ("absent/t.svg", "cannot write")]:
        with pytest.raises(InputError, match=message):
            check_path(tmp_path / path)
        with pytest.raises(InputError, match=message):
            plot.save(plot.tree(TREE), tmp_path / path)
    with pytest.raises(InputError, match="5,001 leaves"):
        plot.tree(star([*map(str, range(5001))]))
    with pytest.raises(InputError, match="give a Tree"):
        plot.tree("(a,b);")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "newick", ["a;", "((a));", "(a:0,b:0);", "(a:-1,b:1e308,(c:1e308):1e308);"]
)
def test_degenerate_trees_are_drawn(newick):
    tree = Tree.from_newick(newick)
    assert svg_texts(tree._repr_svg_()) == [*tree.leaves]


def test_text():
    assert TREE.to_text(width=29, ascii=True).splitlines() == [
        "        /---- a",
        "/-------+ 0.99",
        "|       \\------------ b",
        "+",
        "+---- c",
        "|   /-------- d",
        "\\---+ top 80",
        "    \\---- e",
        "",
        "+---+ 0.1",
    ]
    assert "\x1b" not in star(["\x1b[2J", "b"]).to_text()


@given(strategies.trees(min_leaves=1, binary=False, lengths=st.floats(-1, 9)))
def test_text_has_each_leaf_at_the_end_of_a_line(tree):
    ends = [line.rpartition(" ")[2] for line in tree.to_text().splitlines()]
    assert tuple(end for end in ends if end.startswith("t")) == tree.leaves
