import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segre import InputError, TooLargeError
from segre.graphs import Tree, consensus, robinson_foulds, robinson_foulds_matrix, with_support
from segre.testing.strategies import trees

parse = Tree.from_newick


@st.composite
def forests(draw):
    """A few trees on the same leaves, some of them repeated so that splits recur."""
    names = [f"t{leaf}" for leaf in range(draw(st.integers(1, 8)))]
    shapes = trees(names=names, binary=False) | trees(names=names, rooted=True)
    return draw(
        st.lists(st.sampled_from(draw(st.lists(shapes, min_size=1, max_size=4))), min_size=1)
    )


def shares(forest):
    counts = Counter(split for tree in forest for split in tree.splits())
    return {split: count / len(forest) for split, count in counts.items()}


@given(forests())
def test_distances_count_the_splits_that_differ(forest):
    expected = [[len(a.splits() ^ b.splits()) for b in forest] for a in forest]
    assert robinson_foulds_matrix(forest).tolist() == expected
    assert [robinson_foulds(forest[0], b) for b in forest] == expected[0]
    scaled = [robinson_foulds(forest[0], b, normalize=True) for b in forest]
    assert robinson_foulds_matrix(forest, normalize=True)[0].tolist() == scaled


@given(forests(), st.sampled_from([0.5, 0.6, 0.75, 1]))
def test_the_consensus_has_just_the_frequent_splits(forest, threshold):
    frequent = {s: share for s, share in shares(forest).items() if 0.5 < share >= threshold}
    found = consensus(forest, threshold=threshold)
    assert (found.split_support(), found.leaves[0]) == (frequent, forest[0].leaves[0])
    assert sorted(found.leaves) == sorted(forest[0].leaves)


@given(forests())
def test_support_is_the_share_of_the_trees_with_each_split(forest):
    tree, others = forest[0], forest[1:] or forest
    labelled = with_support(tree, iter(others))
    assert labelled.split_support() == {s: shares(others).get(s, 0) for s in tree.splits()}
    assert (labelled.names, labelled.parents.tolist()) == (tree.names, tree.parents.tolist())


def test_the_consensus_has_mean_lengths_and_joins_the_halves_of_a_root_edge():
    texts = ["((a:1,b:2):1,(c:3,d:4):2);", "(a:3,b:2,(c:3,d):5);", "(a:2,c:3,(b:2,d:4):9);"]
    assert consensus(map(parse, texts)).to_newick(digits=2) == "(a:2,b:2,(c:3,d:4)0.67:4);"


def test_different_leaves_are_refused_unless_pruned():
    a, b = parse("((a,b),x,(c,d));"), parse("((a,y),b,(c,(d,z)));")
    with pytest.raises(InputError, match="tree 2 lacks the leaf 'x' of tree 1"):
        robinson_foulds(a, b)
    with pytest.raises(InputError, match="tree 1 has a leaf 'x' that the tree to label lacks"):
        with_support(parse("(a,b,(c,d));"), [a])
    assert robinson_foulds(a, b, prune=True) == 0
    assert consensus([a, b], prune=True).to_newick() == "(a,b,(c,d)1);"
    assert with_support(parse("(a,b,(c,d));"), [a, b], prune=True).to_newick() == "(a,b,(c,d)1);"


def test_a_ladder_too_deep_to_list_its_splits_is_compared():
    n = 50_000
    ladder = parse("(" * (n - 1) + "0" + "".join(f",{leaf})" for leaf in range(1, n)) + ";")
    swapped = parse(ladder.to_newick().replace(",1),2)", ",2),1)"))
    assert robinson_foulds(ladder, swapped) == 2
    assert np.nansum(consensus([ladder, swapped]).support) == n - 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: consensus([]), "trees is empty"),
        (lambda tree: with_support(tree, []), "trees is empty"),
        (lambda tree: consensus(tree), "trees has type Tree"),
        (lambda tree: robinson_foulds(tree, "(a,b);"), "from_newick"),
        (lambda tree: consensus([tree], threshold=50), "threshold is 50"),
        (lambda tree: consensus([tree], threshold=math.nan), "threshold is nan"),
        (lambda tree: consensus([tree, parse("(x,y);")], prune=True), "no leaf is in every tree"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call(parse("(a,b,(c,d));"))


def test_a_table_too_large_is_refused_at_once():
    with pytest.raises(TooLargeError, match="1000000 trees"):
        robinson_foulds_matrix([parse("(a,b,(c,d));")] * 10**6)
