"""The model against its definition, and the theorems about it."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from segre import tensor
from segre.discrete import MarkovModel
from segre.phylo import Alignment, PatternCounts, Tree, count_patterns
from segre.testing.reference import _markov as reference
from segre.testing.strategies import markov_models, stochastic_matrices, trees

any_models = markov_models(
    trees(min_leaves=1, max_leaves=5, binary=False),
    n_states=st.integers(1, 4),
    n_classes=st.integers(1, 2),
)
small_models = any_models.filter(lambda model: math.prod(model.n_states.values()) <= 600)


def some_of(data, items, min_size=0):
    return data.draw(st.permutations(items))[: data.draw(st.integers(min_size, len(items)))]


def sites_of(model, n_sites=20):
    """Any states, possible or not, and some missing."""
    rng = np.random.default_rng(0)
    return np.array([rng.integers(-1, model.n_states[leaf], n_sites) for leaf in model.tree.leaves])


@given(small_models, st.data())
def test_the_tensor_is_the_sum_over_histories(simd_level, model, data):
    nodes = some_of(data, model.nodes)
    assert_allclose(model.tensor(nodes), reference.leaf_tensor(model, nodes), rtol=1e-12)
    assert model.tensor().sum() == pytest.approx(1, abs=1e-12)


@given(any_models, st.data())
def test_marginalising_equals_asking_for_fewer_leaves(model, data):
    leaves = some_of(data, model.tree.leaves)
    kept = [model.tree.leaves.index(leaf) for leaf in leaves]
    assert_allclose(model.tensor(leaves), tensor.marginal(model.tensor(), kept), rtol=1e-12)


@given(any_models, st.data())
def test_rerooting_changes_nothing(model, data):
    node = data.draw(st.sampled_from(model.nodes))
    moved = model.rerooted(node)
    assert sorted(moved.tree.leaves) == sorted(model.tree.leaves)
    assert_allclose(moved.tensor(model.tree.leaves), model.tensor(), rtol=1e-11)
    assert_allclose(moved.tensor([moved.nodes[0]]), model.tensor([node]), rtol=1e-11)


@pytest.mark.parametrize("newick", ["a;", "((a)u)r;", "(((a,b)v)u)r;"])
def test_rerooting_a_tree_with_a_stem(newick):
    model = MarkovModel.random(Tree.from_newick(newick), rng=0)
    for node in model.nodes:
        moved = model.rerooted(node)
        assert sorted(moved.tree.leaves) == sorted(model.tree.leaves)
        assert_allclose(moved.tensor(model.tree.leaves), model.tensor())


@given(markov_models(trees(min_leaves=4, max_leaves=6), well_conditioned=True), st.data())
def test_only_the_splits_of_the_tree_have_low_rank(model, data):
    leaves = model.tree.leaves
    side = data.draw(
        st.frozensets(st.sampled_from(sorted(leaves)[1:]), min_size=2, max_size=len(leaves) - 2)
    )
    rank = np.linalg.matrix_rank(tensor.flatten(model.tensor(), [*map(leaves.index, side)]), 1e-13)
    assert rank == 4 if side in model.tree.splits() else rank > 4


@given(any_models.filter(lambda model: len(model.tree.leaves) > 1), st.data())
def test_the_factors_multiply_to_the_flattening(model, data):
    leaves = model.tree.leaves
    side = data.draw(st.sampled_from([*model.tree.splits(), *({leaf} for leaf in leaves)]))
    side = set(leaves) - side if data.draw(st.booleans()) else side
    rows = data.draw(st.permutations(sorted(side)))
    left, right = model.flattening_factors(rows)
    assert len(right) <= 4 * len(model.weights)
    assert_allclose(left @ right, tensor.flatten(model.tensor(), [*map(leaves.index, rows)]))

    columns = some_of(data, sorted(set(leaves) - side), min_size=1)
    left, right = model.flattening_factors(rows[:1], columns)
    assert_allclose(left @ right, model.tensor([rows[0], *columns]).reshape(len(left), -1))


@given(any_models)
def test_the_likelihood_is_counts_times_log_tensor_entries(simd_level, model):
    sites = model.sample(200, rng=1)
    logs = np.log(model.tensor()[tuple(sites)])
    assert_allclose(model.log_likelihoods(sites), logs, atol=1e-12)
    for data in (sites, count_patterns(sites)):
        assert model.log_likelihood(data) == pytest.approx(logs.sum(), abs=1e-9)


@given(any_models)
def test_missing_and_impossible_states(simd_level, model):
    sites = sites_of(model)
    expected = reference.site_log_likelihoods(model, sites)
    assert_allclose(model.log_likelihoods(sites), expected, atol=1e-12)
    assert model.log_likelihood(sites) == pytest.approx(expected.sum(), abs=1e-9)


@given(small_models)
def test_hidden_states_follow_the_histories(model):
    sites = sites_of(model, 4)
    posteriors, classes = model.posteriors(sites, model.nodes), model.class_posteriors(sites)
    best = model.predict(sites, model.nodes)
    for at, site in enumerate(sites.T):
        table = reference.histories(model, site)
        table /= table.sum() or 1
        for axis, found in enumerate([classes, *posteriors.values()]):
            assert_allclose(found[at], tensor.marginal(table, [axis]), atol=1e-12)
        states = [best[node][at] for node in model.nodes]
        if table.any():
            assert table[:, *states].max() == pytest.approx(table.max())
        else:
            assert set(states) == {-1}


def test_an_ambiguity_code_sums_over_its_states_and_names_choose_the_rows():
    model = MarkovModel.random(Tree.from_newick("(a,b,c);"), rng=0)
    p, data = model.tensor(), Alignment(["c", "a", "b"], ["ARA-", "CBCN", "GTG?"])
    expected = np.log([p[1, 2, 0], p[1:, 3, [0, 2]].sum(), p[1, 2, 0], 1])
    assert_allclose(model.log_likelihoods(data), expected, atol=1e-14)
    assert_allclose(model.log_likelihoods(count_patterns(data)), expected[[0, 1, 3]], atol=1e-14)
    assert model.log_likelihood(data) == pytest.approx(expected.sum())
    assert model.posteriors(data)["#0"].shape == (4, 4)


def test_exact_probabilities_give_the_entropy():
    model = MarkovModel.random(Tree.from_newick("(a,b,(c,d));"), 3, rng=0)
    p = model.tensor()
    for data in (p, PatternCounts.from_tensor(p)):
        assert model.log_likelihood(data) == pytest.approx((p * np.log(p)).sum())


def test_samples_follow_the_tensor_of_a_mixture():
    tree = Tree.from_newick("((a,b),c);")
    parts = [MarkovModel.random(tree, {"a": 2, "b": 3, "c": 200}, rng=seed) for seed in (0, 1)]
    model, n_sites = MarkovModel.mixture(parts, [0.3, 0.7]), 400_000
    expected = n_sites * (0.3 * parts[0].tensor() + 0.7 * parts[1].tensor())
    sites, counts = model.sample(n_sites, rng=0), np.zeros_like(expected)
    np.add.at(counts, tuple(sites), 1)
    chi_squared = ((counts - expected) ** 2 / expected).sum()
    assert abs(chi_squared - expected.size) < 4 * math.sqrt(2 * expected.size)
    assert model.log_likelihood(sites) == pytest.approx((counts * np.log(expected / n_sites)).sum())
    assert model.sample(0).shape == (3, 0)
    assert model.log_likelihood(model.sample(0)) == 0


@given(any_models)
def test_a_model_survives_pickling_and_stays_read_only(model):
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.tensor(), model.tensor())
    assert not any(matrix.flags.writeable for matrix in copy.classes[0].edges.values())


def test_a_model_keeps_its_own_copy_of_the_matrices():
    matrix = np.eye(2)
    model = MarkovModel.from_edges({(0, 2): matrix, (0, 1): matrix}, [0.5, 0.5])
    matrix[:] = 0.5
    assert model.tree.leaves == ("2", "1")
    assert_array_equal(model.tensor([1, 2]), np.eye(2) / 2)
    assert repr(model) == "<MarkovModel: 2 leaves, 2 edges, 2 states>"


@given(stochastic_matrices(st.integers(1, 6), well_conditioned=True))
def test_well_conditioned_matrices_keep_their_promise(matrix):
    assert_allclose(matrix.sum(axis=1), 1)
    assert matrix.min() > 0
    assert np.linalg.norm(np.linalg.inv(matrix), np.inf) <= 5
