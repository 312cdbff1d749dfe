"""Bad input is refused by name."""

import re

import numpy as np
import pytest

from segre import InputError
from segre.discrete import MarkovModel, fit_markov_model, gamma_rates, recover_markov_model
from segre.phylo import Alignment, Tree, count_patterns

EYE, HALVES = np.eye(2), [0.5, 0.5]
TREE = Tree.from_newick("((ant:1,bee:1)x:1,cat:1,dog:1);")
MODEL = MarkovModel.jc69(TREE)


def refuses(message):
    return pytest.raises(InputError, match=re.escape(message))


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0.5, 0.5], [0.5, 0.6]], ": row 1 sums to 1.1"),
        ([[0.9, 0.3], [0.1, 0.7]], ": row 0 sums to 1.2, not 1; its columns do"),
        ([[1.5, -0.5], HALVES], ": entry [0, 1] is -0.5"),
        ([HALVES, [np.nan, 1]], ": entry [1, 0] is nan"),
        ([HALVES, [np.inf, 1]], ": entry [1, 0] is inf"),
        ([HALVES, [1e308, 1e308]], ": row 1 sums to inf"),
        (np.eye(3), " has 3 rows"),
        (HALVES, " has shape (2,)"),
        (np.empty((2, 0)), " has shape (2, 0)"),
        ([HALVES, [1]], " is not a rectangular array"),
        ("text", " has dtype"),
    ],
)
def test_a_bad_matrix_names_its_edge(matrix, message):
    with refuses(f"the matrix of the edge ('u', 'b'){message}"):
        MarkovModel.from_edges({("r", "a"): EYE, ("u", "b"): matrix, ("r", "u"): EYE}, HALVES)


@pytest.mark.parametrize("root", [[0.5, 0.6], [np.nan, 1], [1], [HALVES], None, [2, -1]])
def test_a_bad_root_distribution(root):
    with refuses("root_distribution"):
        MarkovModel.from_edges({("r", "a"): EYE}, root)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([], "edges is empty"),
        (["ra"], "the key 'ra'"),
        ([("r", None)], "edges holds None"),
        ([("a", "a")], "('a', 'a') lies on a cycle"),
        ([("r", "c"), ("a", "b"), ("b", "a")], "('a', 'b') lies on a cycle"),
        ([("r", "a"), ("a", "b"), ("b", "a")], "('r', 'a') and ('b', 'a') both lead to 'a'"),
        ([("r", "a"), ("s", "b")], "forest of 2 trees, with roots such as 'r' and 's'"),
    ],
)
def test_edges_that_are_no_tree(edges, message):
    with refuses(message):
        MarkovModel.from_edges(dict.fromkeys(edges, EYE), HALVES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.tensor(["ants"]), "leaves holds 'ants', which is not in the tree; did you"),
        (lambda: MODEL.tensor(["ant", "ant"]), "leaves holds 'ant' more than once"),
        (lambda: MODEL.flattening_factors([]), "rows is empty"),
        (lambda: MODEL.flattening_factors(TREE.leaves), "columns is empty"),
        (lambda: MODEL.flattening_factors(["x"]), "the inner node 'x'"),
        (lambda: MODEL.flattening_factors(["ant"], ["ant"]), "both hold 'ant'"),
        (lambda: MODEL.flattening_factors(["ant", "cat"]), "no edge of the tree separates"),
        (lambda: MODEL.rerooted("y"), "node holds 'y'"),
        (lambda: MODEL.sample(-1), "n_sites is -1"),
        (lambda: MODEL.branch_lengths("years"), "unit is 'years'"),
        (lambda: MODEL.log_likelihood(np.zeros((5, 4))), "data has shape (5, 4)"),
        (lambda: MODEL.log_likelihood(np.full((4, 1), 256)), "data[0, 0] is 256"),
        (lambda: MODEL.log_likelihood(np.ones((2,) * 4)), "2 states at the leaf 'ant'"),
        (lambda: MODEL.log_likelihood("a.fasta"), "read_alignment"),
        (lambda: MODEL.log_likelihood(Alignment(["ant"], ["A"])), "lacks the leaf 'bee' and 2"),
        (lambda: MODEL.log_likelihood(Alignment([*TREE.leaves, "z"], "AAAAA")), "the taxon 'z'"),
        (lambda: MODEL.log_likelihood(Alignment(TREE.leaves, "AAAA", alphabet="protein")), "20 st"),
        (lambda: MODEL.log_likelihood(count_patterns([[4]] * 4, n_states=5)), "the state 4"),
        (lambda: MarkovModel("(a,b);", [], HALVES), "tree has type str"),
        (lambda: MarkovModel(TREE, [EYE], HALVES), "matrices has 1 entries"),
        (lambda: MarkovModel(TREE, [EYE, EYE], HALVES, matrix_of=[0] * 5), "never uses matrix 1"),
        (lambda: MarkovModel.jc69(Tree.from_newick("(a:1,b)r;")), "('r', 'b') has no length"),
        (lambda: MarkovModel.jc69(Tree.from_newick("(a:-1,b:1)r;")), "has the length -1"),
        (lambda: MarkovModel.jc69(TREE, rates=[1, -1]), "rates[1] is -1"),
        (lambda: MarkovModel.jc69(TREE, rates=[1, 2], weights=[1]), "weights has shape (1,)"),
        (lambda: MarkovModel.k80(TREE, np.nan), "kappa is nan"),
        (lambda: MarkovModel.hky(TREE, 2, [0.5, 0.5, 0, 0]), "frequencies[2] is 0"),
        (lambda: MarkovModel.gtr(TREE, [1] * 5, [0.25] * 4), "exchangeabilities"),
        (lambda: MarkovModel.random(TREE, {"ant": 2}), "n_states lacks 'bee'"),
        (lambda: MarkovModel.random(TREE, diagonal=2), "diagonal is 2"),
        (lambda: MarkovModel.mixture([MODEL, MarkovModel.random(TREE, 2)]), "models[1] differs"),
        (lambda: MarkovModel.mixture([MODEL, MODEL]).edges, ".classes[i].edges"),
        (lambda: gamma_rates(0), "shape is 0"),
        (lambda: fit_markov_model(np.empty((4, 0)), TREE), "data has no sites"),
        (lambda: fit_markov_model(MODEL.tensor(), start=MODEL, n_classes=2), "start has its own"),
        (lambda: recover_markov_model(MODEL.tensor(), TREE, hidden_states=5), "hidden_states is 5"),
        (lambda: recover_markov_model([[0], [0]], Tree.from_newick("(a,b);")), "at least three"),
    ],
)
def test_bad_arguments(call, message):
    with refuses(message):
        call()


def test_impossible_data_give_minus_infinity():
    frozen, sites = MarkovModel.jc69(TREE, rates=[0]), [[0, 0], [0, 0], [0, 0], [0, 1]]
    assert frozen.log_likelihood(sites) == -np.inf
    possible = count_patterns(sites).with_counts([1, 0])
    assert frozen.log_likelihood(possible) == pytest.approx(np.log(0.25))
    with refuses("no probability"):
        fit_markov_model(sites, start=frozen)
