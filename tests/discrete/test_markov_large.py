"""Sizes at which underflow, recursion or memory would show."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segre
from segre.discrete import MarkovModel
from segre.graphs import Tree
from segre.testing import reference


def tree_of(parents, length):
    names = [f"t{node}" for node in range(len(parents))]
    return Tree(parents, names, lengths=np.full(len(parents), length))


def caterpillar(n_leaves, length):
    return tree_of(np.maximum((np.arange(2 * n_leaves - 1) - 1) // 2 * 2, -1), length)


def balanced(n_leaves, length):
    return tree_of((np.arange(2 * n_leaves - 1) - 1) // 2, length)


def star(n_leaves, length):
    return tree_of([-1] + [0] * n_leaves, length)


@pytest.mark.parametrize("shape", [caterpillar, balanced, star])
def test_rescaling_agrees_with_logarithms(simd_level, shape):
    model = MarkovModel.hky(shape(1200, 0.3), 3, [0.1, 0.2, 0.3, 0.4], rates=[0, 0.01, 2])
    sites = model.sample(20, rng=0)
    sites[:, 0] = np.arange(1200) // 300
    assert_allclose(model.log_likelihoods(sites), reference.site_log_likelihoods(model, sites))
    assert_allclose(model.posteriors(sites, ["t0"])["t0"].sum(axis=1), 1)


def test_many_states_with_some_missing(simd_level):
    model = MarkovModel.random(balanced(300, 1), 20, hidden_states=11, rng=0)
    sites = np.random.default_rng(0).integers(-1, 20, size=(300, 37))
    assert_allclose(model.log_likelihoods(sites), reference.site_log_likelihoods(model, sites))


def test_a_caterpillar_of_100000_leaves():
    model = MarkovModel.jc69(caterpillar(100_000, 1e-5))
    first, last = model.tree.leaves[0], model.tree.leaves[-1]
    four = model.tensor([last, "t50001", first, "t70001"])
    assert np.trace(four.sum(axis=(1, 3))) == pytest.approx(0.25 + 0.75 * np.exp(-4 / 3))
    assert model.sample(3, rng=0).shape == (100_000, 3)

    # So long that the leaves are independent.
    saturated = MarkovModel.jc69(caterpillar(100_000, 50))
    sites = np.random.default_rng(0).integers(4, size=(100_000, 5))
    assert saturated.log_likelihood(sites) == pytest.approx(sites.size * np.log(0.25), rel=1e-12)
    assert_allclose(saturated.posteriors(sites, ["t0"])["t0"], 0.25)


def test_a_chain_with_tied_matrices_is_a_hidden_markov_model():
    n_steps, rng = 3000, np.random.default_rng(0)
    move, emit = rng.dirichlet(np.ones(9), 9), rng.dirichlet(np.ones(3), 9)
    tree = tree_of(np.maximum((np.arange(2 * n_steps) - 1) // 2 * 2, -1), 1)
    model = MarkovModel(tree, [move, emit], move[0], matrix_of=np.arange(1, 2 * n_steps) % 2)
    seen, forward, expected = model.sample(1, rng=0), move[0], 0.0
    for symbol in seen[:, 0]:
        forward = forward * emit[:, symbol]
        expected += np.log(forward.sum())
        forward = forward / forward.sum() @ move
    assert model.log_likelihood(seen) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("n_leaves", "n_states"), [(10, 4), (19, 2), (12, 3), (4, 21)])
@pytest.mark.parametrize("shape", [caterpillar, balanced, star])
def test_entries_of_a_large_tensor_are_likelihoods(simd_level, shape, n_leaves, n_states):
    rng = np.random.default_rng(n_leaves)
    model = MarkovModel.random(shape(n_leaves, 1), n_states, rng=rng)
    order, sites = rng.permutation(n_leaves), rng.integers(n_states, size=(n_leaves, 500))
    table = model.tensor([model.tree.leaves[leaf] for leaf in order])
    assert_allclose(np.log(table[tuple(sites[order])]), model.log_likelihoods(sites))
    assert table.sum() == pytest.approx(1)


@pytest.mark.parametrize("rates", [[1], [0.2, 1, 2]])
def test_every_choice_of_the_last_two_axes(simd_level, rates):
    model = MarkovModel.hky(balanced(6, 0.3), 3, [0.1, 0.2, 0.3, 0.4], rates=rates)
    expected = np.exp(model.log_likelihoods(np.indices((4,) * 6).reshape(6, -1)))
    for last in itertools.permutations(range(6), 2):
        order = [*(leaf for leaf in range(6) if leaf not in last), *last]
        table = model.tensor([model.tree.leaves[leaf] for leaf in order])
        assert_allclose(table, expected.reshape(table.shape).transpose(order), rtol=1e-12)


def test_threads_change_no_bit():
    model = MarkovModel.k80(balanced(40, 0.1), 2, rates=[0.5, 1.5])

    def results(n_threads):
        with segre.threads(n_threads):
            sites = model.sample(9000, rng=0)
            states = model.predict(sites)["t0"]
            table = model.tensor(model.tree.leaves[::4])
            return (
                sites,
                model.log_likelihoods(sites),
                model.posteriors(sites)["t0"],
                states,
                table,
            )

    for one, *others in zip(*map(results, (1, 2, 5)), strict=True):
        for other in others:
            assert_array_equal(one, other)


@pytest.mark.parametrize("n_leaves", [25, 70, 2000])
def test_a_tensor_past_memory_is_refused_with_alternatives(n_leaves):
    model = MarkovModel.jc69(balanced(n_leaves, 0.1))
    with pytest.raises(segre.TooLargeError, match=r"fewer leaves.*flattening_factors.*sample"):
        model.tensor()
    with pytest.raises(segre.TooLargeError, match="sample"):
        model.sample(10**15)
