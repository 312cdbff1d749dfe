import copy
import dataclasses
import math
import pickle

import dendropy
import numpy as np
import pytest
from hypothesis import find, given
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from segre import InputError, TooLargeError
from segre.graphs import Tree
from segre.testing.strategies import trees

NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\ufffd"), max_size=5) | st.text(
    "a1 _'\"()[]{}:;,=\\/.-#&*\n", max_size=4
)
NUMBERS = st.floats(allow_infinity=False)
EIGHTHS = st.integers(0, 80).map(lambda n: n / 8)


def sides(*texts):
    return {frozenset(text) for text in texts}


def distances(tree):
    """Each pair of leaves with the length of the path between them."""
    paths = {}
    for name in tree.leaves:
        node, paths[name] = tree.names.index(name), set()
        while node > 0:
            paths[name].add(node)
            node = tree.parents[node]
    return {(a, b): tree.lengths[list(paths[a] ^ paths[b])].sum() for a in paths for b in paths}


def test_nodes_are_renumbered_in_preorder_with_their_edges():
    names = ["a", "b", "c", "ab", None]
    tree = Tree([3, 3, 4, 4, -1], names, lengths=[1, 2, 3, 4, 5], support=[np.nan] * 3 + [9, 8])
    assert tree.parents.tolist() == [-1, 0, 0, 2, 2]
    assert tree.names == (None, "c", "ab", "a", "b")
    assert tree.leaves == ("c", "a", "b")
    assert tree.lengths.tolist() == [5, 3, 4, 1, 2]
    np.testing.assert_array_equal(tree.support, [8, np.nan, 9, np.nan, np.nan])


@pytest.mark.parametrize(
    ("parents", "names", "options", "message"),
    [
        ([], [], {}, "0 roots"),
        ([-1, -1], ["a", "b"], {}, "2 roots"),
        ([-1, 2, 1], ["a", "b", "c"], {}, "cycle: node 1"),
        ([-1, 1], ["a", "b"], {}, "cycle: node 1"),
        ([-1, 2], [None, "a"], {}, r"parents\[1\] is 2"),
        ([-1, 0.5], [None, "a"], {}, r"parents\[1\] is 0.5"),
        ([-1, 0], [None, "a", "b"], {}, r"parents has shape \(2,\)"),
        ([2, 2, -1], ["a", "", None], {}, "node 1 is a leaf without a name"),
        ([2, 2, -1], ["a", "a", None], {}, "2 leaves are named 'a'"),
        ([-1, 0], [None, 7], {}, r"names\[1\] is 7"),
        ([-1, 0], "ab", {}, "names is 'ab'"),
        ([-1, 0], [None, "a"], {"lengths": [1]}, "lengths has shape"),
        ([-1, 0], [None, "a"], {"support": [0, np.inf]}, r"support\[1\] is inf"),
    ],
)
def test_what_is_not_a_tree_is_refused(parents, names, options, message):
    with pytest.raises(InputError, match=message):
        Tree(parents, names, **options)


def test_a_tree_is_immutable_also_after_pickling_and_leaves_its_inputs_alone():
    lengths = np.array([np.nan, 1, 2])
    original = Tree([-1, 0, 0], [None, "a", "b"], lengths=lengths)
    lengths[1] = 7
    for tree in [original, pickle.loads(pickle.dumps(original)), copy.deepcopy(original)]:
        assert {tree} == {Tree.from_newick("(a:1,b:2);")}
        assert not any(a.flags.writeable for a in (tree.parents, tree.lengths, tree.support))
        with pytest.raises(dataclasses.FrozenInstanceError):
            tree.leaves = ()
    assert original != Tree.from_newick("(a:1,b:3);")


@pytest.mark.parametrize(
    "text",
    [
        "a;",
        "((a_b:0.1,'c d':1e-07)95:2,('it''s')x:3[0.5],é);",
        "((1,2)'3',(4,5)6)'7/8';",
    ],
)
def test_newick_is_written_as_it_was_read(text):
    assert Tree.from_newick(text).to_newick() == text


def test_numbers_are_short_unless_asked_otherwise():
    tree = Tree([-1, 0], [None, "a"], lengths=[np.nan, 0.1 + 0.2])
    assert tree.to_newick() == "(a:0.3);"
    assert tree.to_newick(digits=17) == "(a:0.30000000000000004);"
    assert repr(tree) == "<Tree of 1 leaf: (a:0.3);>"


@given(trees(min_leaves=1, binary=False, names=NAMES, lengths=NUMBERS, support=NUMBERS))
def test_newick_round_trip(tree):
    assert Tree.from_newick(tree.to_newick(digits=17)) == tree


# DendroPy takes a quoted name that is one of Newick's symbols for that symbol.
@given(trees(binary=False, names=NAMES.filter(lambda name: name not in "(),:;"), support=EIGHTHS))
def test_dendropy_reads_the_same_names_and_splits(tree):
    theirs = dendropy.Tree.get(
        data=tree.to_newick(),
        schema="newick",
        preserve_underscores=True,
        case_sensitive_taxon_labels=True,
        taxon_namespace=dendropy.TaxonNamespace(is_case_sensitive=True),
    )
    assert tuple(leaf.taxon.label for leaf in theirs.leaf_node_iter()) == tree.leaves
    everyone = frozenset(tree.leaves)
    clades = [frozenset(leaf.taxon.label for leaf in node.leaf_iter()) for node in theirs]
    inner = [clade for clade in clades if 1 < len(clade) < len(everyone) - 1]
    assert tree.splits() == {everyone - c if min(everyone) in c else c for c in inner}


def test_each_split_comes_once_with_the_support_that_either_edge_has():
    tree = Tree.from_newick("((((d,e)70),c),(a,(b,f))90);")
    assert list(tree.splits()) == [frozenset("cde"), frozenset("de"), frozenset("bf")]
    np.testing.assert_array_equal(list(tree.split_support().values()), [90, 70, np.nan])


@pytest.mark.parametrize(
    ("text", "outgroup", "expected"),
    [
        ("(a:1,b:2,(c:3,d:4)90:5);", "d", "(d:2,((a:1,b:2)90:5,c:3):2);"),
        ("((a:1,b:2)80:3,(c:4,d:5):6);", "a", "(a:0.5,(b:2,(c:4,d:5)80:9):0.5);"),
        ("(a:1,b:2,(c:3,d:4)90:5);", ["a", "b"], "((a:1,b:2)90:2.5,(c:3,d:4)90:2.5);"),
        ("((a:1,b:2):3,c:4);", "c", "(c:4,(a:1,b:2):3);"),
        ("(((a,b,c)));", "b", "(b,(a,c));"),
        ("(a,b);", "b", "(b,a);"),
        ("(a:1,b:1,c:1,(d:1,e:1)70:1);", {"a", "c"}, "((a:1,c:1):0,(b:1,(d:1,e:1)70:1):0);"),
        ("(a,b,(c,d,e)70);", ("a", "b", "c"), "(((a,b)70,c),(d,e));"),
    ],
)
def test_rooting(text, outgroup, expected):
    assert Tree.from_newick(text).rooted(outgroup).to_newick() == expected


@given(trees(min_leaves=2, binary=False, lengths=EIGHTHS, support=EIGHTHS), st.data())
def test_rooting_on_an_edge_keeps_splits_support_and_distances(tree, data):
    side = data.draw(st.sampled_from([*tree.splits(), *({leaf} for leaf in tree.leaves)]))
    outgroup = data.draw(st.sampled_from([side, set(tree.leaves) - side]))
    rooted = tree.rooted(outgroup)
    assert rooted.split_support() == tree.split_support()
    assert distances(rooted) == distances(tree)
    assert set(rooted.leaves[: len(outgroup)]) == outgroup
    assert (rooted.parents == 0).sum() == 2
    assert rooted.rooted(outgroup) == rooted


@given(trees(max_leaves=7, binary=False, support=EIGHTHS), st.data())
def test_an_outgroup_is_accepted_exactly_when_no_split_conflicts_with_it(tree, data):
    everyone = frozenset(tree.leaves)
    outgroup = data.draw(st.frozensets(st.sampled_from(tree.leaves), min_size=2, max_size=3))
    rest = everyone - outgroup
    if any(outgroup & s and outgroup - s and rest & s and rest - s for s in tree.splits()):
        with pytest.raises(InputError, match="not one side of the tree"):
            tree.rooted(outgroup)
        return
    support = tree.rooted(outgroup).split_support()
    assert {s: v for s, v in support.items() if not math.isnan(v)} == tree.split_support()
    assert support.keys() - tree.splits() <= {outgroup, rest}


@pytest.mark.parametrize(
    ("outgroup", "message"),
    [
        ("lemur cata", "'lemur cata' is not a leaf.*did you mean 'Lemur_catta'"),
        ("sap", "did you mean 'Homo_sapiens'"),
        (["Pan", "zzz"], "'zzz' is not a leaf.*one of 'Lemur_catta'"),
        (3, "3 is not a leaf"),
        ([], "no leaf"),
        (["Lemur_catta", "Homo_sapiens", "Pan"], "every leaf"),
    ],
)
def test_a_bad_outgroup_is_named(outgroup, message):
    with pytest.raises(InputError, match=message):
        Tree.from_newick("(Lemur_catta,Homo_sapiens,Pan);").rooted(outgroup)


def test_a_tree_may_be_100000_deep(monkeypatch):
    depth = 100_000
    text = "(" * depth + "first" + "".join(f",t{leaf})" for leaf in range(depth)) + ";"
    tree = Tree.from_newick(text)
    assert pickle.loads(pickle.dumps(tree)).to_newick() == text
    assert tree.rooted("first").leaves[:2] == ("first", f"t{depth - 2}")
    assert len(repr(tree)) < 300
    chain = Tree.from_newick("(a,b," + "(" * depth + "c,d" + ")" * depth + ");")
    assert chain.splits() == sides("cd")
    # A ladder's splits hold five billion names between them.
    monkeypatch.setenv("SEGRE_MEMORY_MB", "1000")
    with pytest.raises(TooLargeError, match="splits"):
        tree.splits()


@given(st.booleans(), st.data())
def test_the_strategy_gives_binary_trees_on_the_given_names(rooted, data):
    tree = data.draw(trees(names=list("abcdef"), rooted=rooted))
    assert sorted(tree.leaves) == list("abcdef")
    assert len(tree.splits()) == 3
    assert len(tree.parents) == 10 + rooted


def test_the_strategy_reaches_polytomies_and_refuses_impossible_bounds():
    assert len(find(trees(binary=False), lambda tree: not tree.splits()).leaves) == 4
    for options in [{"min_leaves": 0}, {"max_leaves": 3}, {"names": ["a", "a"]}]:
        with pytest.raises(InvalidArgument):
            trees(**options)
