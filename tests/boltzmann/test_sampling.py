"""Samplers against exact distributions, and annealed estimates against exact sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from segre.boltzmann import RBM, Estimate, Ising, fit_rbm_pcd
from segre.testing.reference import _boltzmann as reference


def assert_follows(samples, tensor):
    places = np.ravel_multi_index((samples > 0).T, tensor.shape)
    counts, expected = np.bincount(places, minlength=tensor.size), tensor.ravel() * len(samples)
    assert not counts[expected < 1e-6].any()
    common = expected > 5
    statistic = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert stats.chi2.sf(statistic, common.sum()) > 1e-4


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_samples_follow_the_tensor(simd_level, small_models, method):
    for model in small_models:
        samples = model.sample(6001, 0, method=method, n_steps=24)
        assert samples.dtype == np.int32
        assert set(np.unique(samples)) == set(getattr(model, "spins", (0, 1)))
        assert_follows(samples, model.tensor())
        assert_follows(model.gibbs(samples, 2, 1), model.tensor())


def test_a_gibbs_step_follows_the_conditionals(simd_level):
    rng = np.random.default_rng(0)
    model = RBM(rng.normal(0, 0.3, (291, 4)), rng.normal(size=291), rng.normal(size=4))
    for machine in (model, RBM(model.weights.T, model.hidden_bias, model.visible_bias)):
        start = rng.integers(2, size=machine.n_visible)
        hidden = rng.random((4000, machine.n_hidden)) < machine.hidden_probabilities(start)
        expected = machine.visible_probabilities(hidden).mean(axis=0)
        assert_allclose(
            machine.gibbs(np.tile(start, (4000, 1)), rng=0).mean(axis=0), expected, atol=0.045
        )
    assert np.array_equal(machine.gibbs(start, 0), start)


@pytest.mark.parametrize("n_samples", [500, 20_000])
def test_exact_samples_of_many_blocks_have_the_exact_moments(n_samples):
    rng, tolerance = np.random.default_rng(0), 4.5 * 0.5 / np.sqrt(n_samples)
    upper = np.triu(rng.normal(0, 0.5, (25, 25)), 1)
    ising = Ising(upper + upper.T, rng.normal(size=25))
    spins = ising.sample(n_samples, 0).astype(float)
    assert_allclose(spins.T @ spins / n_samples, ising.correlations(), atol=tolerance)
    rbm = RBM(rng.normal(0, 0.5, (30, 17)), rng.normal(size=30), rng.normal(size=17))
    x = rbm.sample(n_samples, 0)
    assert_allclose(
        x.T @ rbm.hidden_probabilities(x) / n_samples, rbm.marginals().pairs, atol=tolerance
    )


def test_both_directions_of_annealing_find_the_exact_value(simd_level, small_models):
    for model in small_models:
        exact = model.log_partition()
        forward = model.estimate_log_partition(n_chains=200, n_steps=200, rng=0)
        reverse = model.estimate_log_partition_reverse(model.sample(200, 1), n_steps=200, rng=0)
        for found in (forward, reverse):
            assert abs(found.estimate - exact) < 4 * found.standard_error
            assert 20 < found.effective_sample_size <= found.n_chains == 200
        assert (forward.is_reverse, reverse.is_reverse) == (False, True)


def test_one_step_is_plain_importance_sampling(simd_level):
    rng = np.random.default_rng(0)
    parameters = rng.normal(0, 0.01, (3, 1100)), rng.normal(size=3), rng.normal(0, 30, 1100)
    found = RBM(*parameters).estimate_log_partition(n_chains=400, n_steps=1, rng=0)
    possible = reference.rbm_log_weights(*parameters) + 3 * np.log(2)
    assert np.abs(found.log_weights[:, None] - possible).min(axis=1).max() < 1e-9


def test_annealing_survives_odds_whose_product_overflows(simd_level):
    rng = np.random.default_rng(0)
    model = RBM(rng.normal(0, 0.05, (3, 1100)), rng.normal(size=3), np.full(1100, 30))
    found = model.estimate_log_partition(n_chains=64, n_steps=50, rng=0)
    assert abs(found.estimate - model.log_partition()) < 4 * found.standard_error < 0.2


def test_intervals_hold_the_exact_value_on_a_trained_model(digits):
    model = fit_rbm_pcd(digits, 20, n_epochs=20, rng=0).model
    exact = model.log_partition()
    runs = [model.estimate_log_partition(n_chains=64, n_steps=150, rng=seed) for seed in range(100)]
    assert sum(run.interval[0] <= exact <= run.interval[1] for run in runs) >= 90
    assert max(run.interval[1] - run.interval[0] for run in runs) < 1


def test_annealing_finds_a_mode_that_block_gibbs_misses():
    # All off has the entropy, so tempering both layers would stay there; all on is 30 nats higher.
    n, m = 200, 8
    model = RBM(np.full((n, m), 1.0), np.zeros(n), np.full(m, (30 + n * np.log(2)) / m - n))
    found = model.estimate_log_partition(rng=0, n_steps=300)
    assert abs(found.estimate - model.log_partition()) < 4 * found.standard_error < 0.5


def test_a_ferromagnet_keeps_both_its_modes():
    model = Ising(0.3 * (1 - np.eye(24)), np.zeros(24), spins=(-1, 1))
    found = model.estimate_log_partition(rng=0)
    assert abs(found.estimate - model.log_partition()) < 4 * found.standard_error < 0.2
    assert abs(model.sample(2000, 0, method="gibbs", n_steps=400).mean()) < 0.1


def test_an_estimate_is_no_number(small_models):
    model = small_models[0]
    x = model.sample(50, 0)
    found = model.estimate_log_likelihood(x, rng=0)
    assert isinstance(found, Estimate)
    assert "Estimate of the log-likelihood" in repr(found)
    assert found.interval[0] < found.estimate < found.interval[1]
    assert abs(found.estimate - model.log_likelihood(x)) < 4 * found.standard_error
    for use in (float, lambda estimate: estimate + 1, np.exp):
        with pytest.raises(TypeError):
            use(found)


def test_few_effective_chains_warn():
    rng = np.random.default_rng(0)
    model = RBM(rng.normal(0, 0.25, (60, 40)), np.zeros(60), np.zeros(40))
    with pytest.warns(RuntimeWarning, match="of 256 chains are effective.*n_steps"):
        model.estimate_log_partition(n_steps=2, rng=0)


def test_a_machine_beyond_exact_reach_is_sampled_and_estimated():
    # Separate copies of a small machine, whose answers add up.
    small = RBM([[1.5, -1], [1, 2], [-2, 0.5]], [0, -1, 1], [-1, 0.5])
    biases = np.tile(small.visible_bias, 35), np.tile(small.hidden_bias, 35)
    model = RBM(np.kron(np.eye(35), small.weights), *biases)
    assert_follows(model.sample(200, 0, n_steps=40).reshape(-1, 3), small.tensor())
    found = model.estimate_log_partition(n_chains=64, n_steps=200, rng=0)
    assert abs(found.estimate - 35 * small.log_partition()) < 4 * found.standard_error < 0.5


def test_chains_give_each_mode_its_share():
    model, up = Ising(0.05 * (1 - np.eye(60)), np.full(60, 0.02), spins=(-1, 1)), np.arange(61)
    totals = 2 * up - 60
    chances = reference.normalised(
        stats.binom.logpmf(up, 60, 0.5) + 0.025 * totals**2 + 0.02 * totals
    )
    assert model.sample(3000, 0, n_steps=200).mean() == pytest.approx(
        chances @ totals / 60, abs=0.04
    )


@pytest.mark.parametrize("repulsion", [1e4, 1e30])
def test_hard_constraints_are_annealed_and_sampled(repulsion):
    model = Ising(-repulsion * (np.eye(5, k=1) + np.eye(5, k=-1)), np.ones(5))
    found = model.estimate_log_partition(rng=0)
    exact = np.log(np.polyval([1, 6, 5, 1], np.e))
    assert abs(found.estimate - exact) < 4 * found.standard_error < 0.3
    assert_follows(model.gibbs(np.zeros((4000, 5)), 50, 0), model.tensor())


def test_a_missed_mode_warns():
    needle = RBM(np.full((200, 32), 0.5), np.full(200, -14), np.full(32, -13.137))
    with pytest.warns(RuntimeWarning, match="missed a mode.*at least 5 too low") as caught:
        needle.estimate_log_partition(n_steps=50, rng=0)
    assert caught[0].filename == __file__


def test_reverse_chains_from_foreign_states_warn_and_still_bracket():
    model = Ising(0.5 * (1 - np.eye(12)), np.full(12, 0.3), spins=(-1, 1))
    with pytest.warns(RuntimeWarning, match="unlike the model's"):
        found = model.estimate_log_partition_reverse(-np.ones((200, 12)), n_steps=300, rng=0)
    assert found.estimate < model.log_partition() < found.interval[1] + 0.5
