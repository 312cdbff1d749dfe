from dataclasses import replace

import numpy as np
import pytest

from segre import InputError, plot
from segre.phylo import count_patterns, quartet_scores, read_alignment, window_split_scores

HOSTILE = ["$\\frac$", "_<script>", "=1+1"]


@pytest.fixture(scope="module")
def data(primates):
    return read_alignment(primates)


def is_text_in(figure, names):
    svg = figure._repr_svg_()
    return all(name.replace("<", "&lt;").replace(">", "&gt;") in svg for name in names)


def test_a_spectrum_is_the_singular_values_over_the_norm():
    figure = plot.spectrum(dict.fromkeys(HOSTILE, np.diag([3.0, 0, 4])), rank=2)
    *lines, rank = figure.axes[0].lines
    assert lines[0].get_xydata() == pytest.approx(np.array([[1, 0.8], [2, 0.6], [3, 0]]))
    assert rank.get_xdata()[0] == 2.5
    assert is_text_in(figure, HOSTILE)


def test_a_large_flattening_stays_sparse(data, monkeypatch):
    monkeypatch.setattr("segre.plot._scores._LARGEST_DENSE", 0)
    flattening = count_patterns(data).flatten(range(5))
    values = np.linalg.svd(flattening.toarray(), compute_uv=False)
    drawn = plot.spectrum(flattening, n_values=6).axes[0].lines[0].get_ydata()
    assert drawn == pytest.approx(values[:6] / np.linalg.norm(values))


def test_weights_are_barycentric_and_ties_are_shared(data):
    weights = np.array([[1, 0, 0], [1, 0, 0], [0, 0.5, 0.5], [0, 0, 0], [0, 0, 1]])
    (ax,) = plot.quartet_triangle(replace(quartet_scores(data), weights=weights)).axes
    (dots,) = ax.collections
    assert dots.get_offsets().data == pytest.approx(np.array([[1, 0], [0.5, 0], [0.5, 0.75**0.5]]))
    assert dots.get_sizes() / dots.get_sizes()[0] == pytest.approx([1, 1, 2])
    assert [" ".join(text.get_text().split()) for text in ax.texts] == [
        "ab|cd 50.0%",
        "ac|bd 12.5%",
        "ad|bc 37.5%",
        "svdquartets: 5 quartets, 1 undecided",
    ]


def test_one_quartet_is_named_even_if_undecided(data):
    scores = quartet_scores(data, quartets=[[0, 1, 2, 3]])
    scores = replace(scores, names=(*HOSTILE, "d"), weights=np.zeros((1, 3)))
    assert is_text_in(plot.quartet_triangle(scores), HOSTILE)


def test_scores_lie_at_the_middles_of_their_windows(data):
    scores = window_split_scores(data, [[0, 1], [2, 3], [2, 4]], window=301, step=200)
    figure = plot.split_windows(scores, HOSTILE)
    assert figure.axes[0].lines[1].get_xdata().tolist() == [151, 351, 551]
    assert figure.axes[0].lines[1].get_ydata().tolist() == scores.scores[:, 1].tolist()
    assert is_text_in(figure, HOSTILE)
    with pytest.raises(InputError, match="1 labels for 3 splits"):
        plot.split_windows(scores, ["one"])


@pytest.mark.parametrize(
    ("draw", "value", "message"),
    [
        (plot.spectrum, np.zeros((2, 2)), "all zero"),
        (plot.spectrum, [1, 2], "give a matrix"),
        (plot.spectrum, {}, "0 flattenings"),
        (plot.quartet_triangle, np.eye(3), "quartet_scores"),
        (plot.split_windows, np.eye(3), "window_split_scores"),
    ],
)
def test_refusals(draw, value, message):
    with pytest.raises(InputError, match=message):
        draw(value)
