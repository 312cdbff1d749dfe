"""Exact sums against enumeration in the log domain, and against closed forms."""

import functools
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import segre
from segre.boltzmann import RBM, Ising
from segre.testing import strategies
from segre.testing.reference import _boltzmann as reference

SCALES = [1e-8, 1e-3, 0.3, 3, 30, 100, 1e3]
scales = st.sampled_from(SCALES)
seeds = st.integers(0, 2**32)


def close(found, expected):
    return found == pytest.approx(expected, rel=1e-11, abs=1e-11)


def parameters(model):
    return model.weights, model.visible_bias, model.hidden_bias


def random_rbm(n, m, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return RBM(*(rng.normal(0, scale, shape) for shape in [(n, m), n, m]))


def random_ising(n, scale=1.0, seed=0, spins=(0, 1)):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.normal(0, scale, (n, n)), 1)
    return Ising(upper + upper.T, rng.normal(0, scale, n), spins=spins)


def check_rbm(model):
    expected = reference.rbm_log_partition(*parameters(model))
    assert close(model.log_partition(), expected)
    assert close(
        RBM(model.weights.T, model.hidden_bias, model.visible_bias).log_partition(), expected
    )
    for found, mean in zip(
        model.marginals(), reference.rbm_marginals(*parameters(model)), strict=True
    ):
        assert_allclose(found, mean, rtol=0, atol=1e-9)


def check_ising(model):
    arguments = model.couplings, model.fields, model.spins
    logs = reference.ising_log_weights(*arguments)
    assert close(model.log_partition(), reference.log_sum(logs))
    assert_allclose(model.tensor().ravel(), reference.normalised(logs), rtol=1e-9, atol=1e-300)
    means, correlations = reference.ising_moments(*arguments)
    assert_allclose(model.means(), means, rtol=0, atol=1e-9)
    assert_allclose(model.correlations(), correlations, rtol=0, atol=1e-9)


@given(strategies.rbms(min_visible=0, min_hidden=0, scale=scales))
def test_small_rbms_match_enumeration(simd_level, model):
    check_rbm(model)
    logs = reference.rbm_log_weights(*parameters(model))
    assert_allclose(model.tensor().ravel(), reference.normalised(logs), rtol=1e-9, atol=1e-300)
    every = reference.states(model.n_visible)
    assert_allclose(-model.free_energy(every), logs, rtol=1e-12, atol=1e-11)
    assert close(np.logaddexp.reduce(model.log_likelihoods(every)), 0)


@settings(max_examples=30)
@given(st.integers(0, 700), st.integers(0, 9), scales, seeds)
def test_wide_rbms_match_enumeration(simd_level, n, m, scale, seed):
    check_rbm(random_rbm(n, m, scale, seed))


@pytest.mark.parametrize("scale", [0.3, 30, 1e3])
def test_rbms_of_several_blocks_match_enumeration(simd_level, scale):
    check_rbm(random_rbm(19, 16, scale))


@pytest.mark.parametrize("weight", [-1e3, -60, -3, 3, 60, 1e3])
@pytest.mark.parametrize("bias", [-2e3, -40, 0, 40, 2e3])
def test_parameters_of_one_sign_do_not_cancel(weight, bias):
    rng = np.random.default_rng(0)
    weights = weight * rng.uniform(0.5, 1, (900, 9))
    check_rbm(RBM(weights, np.full(900, bias), np.zeros(9)))


def test_a_few_huge_weights_among_small_ones(simd_level):
    weights, visible, hidden = (part.copy() for part in parameters(random_rbm(300, 10)))
    weights[::7, :2], visible[::7] = [900, -900], 0.5
    hidden[0] -= 900 * len(weights[::7])
    check_rbm(RBM(weights, visible, hidden))


@given(strategies.ising_models(min_spins=0, scale=scales))
def test_small_ising_models_match_enumeration(simd_level, model):
    check_ising(model)


@settings(max_examples=20)
@given(st.integers(9, 14), scales, seeds, st.sampled_from([(0, 1), (-1, 1)]))
def test_larger_ising_models_match_enumeration(simd_level, n, scale, seed, spins):
    check_ising(random_ising(n, scale, seed, spins))


@pytest.mark.parametrize("scale", SCALES[2:])
def test_an_ising_model_of_several_blocks_is_its_rbm(simd_level, scale):
    rbm = random_rbm(13, 12, scale)
    # Shuffled, and with couplings too small to matter, so that nothing is sparse.
    order, plain = np.random.default_rng(0).permutation(25), rbm.to_ising()
    dense = plain.couplings + 1e-300 * (1 - np.eye(25))
    model, back = Ising(dense[np.ix_(order, order)], plain.fields[order]), np.argsort(order)
    assert close(model.log_partition(), reference.rbm_log_partition(*parameters(rbm)))
    pairs, visible, hidden = rbm.marginals()
    moments = model.correlations()[np.ix_(back, back)]
    assert_allclose(moments[:13, 13:], pairs, rtol=0, atol=1e-9)
    assert_allclose(moments.diagonal(), np.append(visible, hidden), rtol=0, atol=1e-9)


@pytest.mark.parametrize("n", [3, 12, 25])
@pytest.mark.parametrize("coupling", [1e-8, 0.4, -0.7, 1e3])
def test_chains_and_rings_match_their_closed_forms(n, coupling):
    chain = coupling * (np.eye(n, k=1) + np.eye(n, k=-1))
    ring = chain + coupling * (np.eye(n, k=n - 1) + np.eye(n, k=1 - n))
    log_2cosh, tanh = np.logaddexp(coupling, -coupling), np.tanh(coupling)
    model = Ising(chain, np.zeros(n), spins=(-1, 1))
    assert close(model.log_partition(), np.log(2) + (n - 1) * log_2cosh)
    assert_allclose(model.correlations()[0], tanh ** np.arange(n), rtol=0, atol=1e-10)
    found = Ising(ring, np.zeros(n), spins=(-1, 1)).log_partition()
    assert close(found, n * log_2cosh + np.log1p(tanh**n))


@given(strategies.rbms(min_hidden=0, max_visible=4, max_hidden=4), seeds)
@settings(max_examples=15)
def test_the_gradient_matches_finite_differences(model, seed):
    x = np.random.default_rng(seed).integers(2, size=(7, model.n_visible))
    for which, gradient in enumerate(model.gradient(x)):
        for index in np.ndindex(gradient.shape):
            ends = []
            for step in (1e-5, -1e-5):
                moved = [part.copy() for part in parameters(model)]
                moved[which][index] += step
                ends.append(RBM(*moved).log_likelihood(x))
            assert gradient[index] == pytest.approx((ends[0] - ends[1]) / 2e-5, abs=1e-7)


@given(strategies.rbms(min_hidden=0))
def test_the_tensor_is_a_hadamard_product_of_rank_two_tensors(model):
    def dense(weights, factors):
        terms = (segre.tensor.outer(*(factor[:, k] for factor in factors)) for k in range(2))
        return sum(weight * term for weight, term in zip(weights, terms, strict=True))

    found = model.hadamard_factors()
    assert len(found) == max(model.n_hidden, 1)
    assert all(weights.min() >= 0 and np.min(factors) >= 0 for weights, factors in found)
    product = segre.tensor.hadamard(*(dense(*factor) for factor in found))
    assert_allclose(product / product.sum(), model.tensor(), rtol=1e-10)


@given(strategies.rbms(max_visible=4, max_hidden=4))
def test_conditionals_are_those_of_the_joint_tensor(model):
    x, y = reference.states(model.n_visible), reference.states(model.n_hidden)
    joint = model.to_ising().tensor().reshape(len(x), len(y))
    assert_allclose(joint.sum(axis=1), model.tensor().ravel(), rtol=1e-10)
    assert_allclose(model.hidden_probabilities(x), joint @ y / joint.sum(axis=1)[:, None])
    assert_allclose(model.visible_probabilities(y), joint.T @ x / joint.sum(axis=0)[:, None])


@pytest.mark.parametrize("model", [random_rbm(40, 17), random_ising(24, 0.3)], ids=repr)
def test_threads_change_no_bit(model):
    def answers(n_threads):
        with segre.threads(n_threads):
            moments = model.marginals()[0] if isinstance(model, RBM) else model.correlations()
            chains = model.sample(100, 0, method="gibbs", n_steps=100)
            return (
                model.log_partition(),
                moments.tolist(),
                model.sample(99, 0).tolist(),
                chains.tolist(),
            )

    assert answers(1) == answers(2) == answers(5)


SPAWNING = functools.partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, SPAWNING], ids=["threads", "processes"])
def test_shards_add_up(pool):
    models = [random_rbm(30, 13), random_rbm(13, 30, 100), random_rbm(3, 0), random_ising(0)]
    models += [random_ising(14), random_ising(14, 50, spins=(-1, 1))]
    with pool(1) as executor:
        for model in models:
            assert close(model.log_partition(executor=executor), model.log_partition())


@pytest.mark.parametrize("model", [random_rbm(784, 36), random_ising(45)], ids=repr)
def test_a_long_sum_reports_progress_and_stops(model):
    def stop(stage, done, total):
        if 0 < done < total:
            raise KeyboardInterrupt

    with segre.progress(stop), pytest.raises(KeyboardInterrupt):
        model.log_partition()


@pytest.mark.parametrize("model", [random_rbm(5, 3), random_ising(5, spins=(-1, 1))], ids=repr)
def test_models_are_immutable_and_pickle(model):
    model.gibbs(model.sample(2, 0))
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.tensor(), model.tensor())
    name = "weights" if isinstance(model, RBM) else "couplings"
    with pytest.raises(ValueError, match="read-only"):
        getattr(copy, name)[0, 1] = 0
    with pytest.raises(AttributeError, match="immutable"):
        setattr(model, name, 0)
