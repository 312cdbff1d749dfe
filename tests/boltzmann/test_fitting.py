import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.neural_network import BernoulliRBM

from segre import InputError, plot
from segre.boltzmann import RBM, Ising, fit_ising, fit_rbm, fit_rbm_pcd
from segre.graphs import UndirectedGraph

TRUTH = RBM(
    [[3, 0], [3, 0], [2, -2], [0, 3], [-1, 3], [0, -3]],
    [-1.5, -1.5, 0, -1.5, -1, 1.5],
    [-3.5, -0.5],
)


def test_an_exact_fit_is_stationary_and_near_the_truth():
    x = TRUTH.sample(50_000, 0)
    fit = fit_rbm(x, 2, tolerance=1e-7, rng=0)
    assert (fit.converged, fit.method) == (True, "exact")
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(x))
    assert fit.log_likelihood >= TRUTH.log_likelihood(x)
    assert max(np.abs(part).max() for part in fit.model.gradient(x)) < 1e-5 * len(x)
    assert_allclose(fit.model.tensor(), TRUTH.tensor(), atol=0.004)


def test_a_penalty_balances_the_gradient():
    x = TRUTH.sample(500, 0)
    model = fit_rbm(x, 3, penalty=0.5, tolerance=1e-7, rng=0).model
    assert_allclose(model.gradient(x).pairs, 0.5 * model.weights, atol=1e-3)


def test_a_fit_cut_short_warns_and_can_go_on():
    x = TRUTH.sample(5000, 0)
    with pytest.warns(RuntimeWarning, match="did not converge in 3 iterations"):
        short = fit_rbm(x, 2, max_iterations=3, rng=0)
    assert (short.converged, short.iterations) == (False, 3)
    assert fit_rbm(x, start=short.model).log_likelihood > short.log_likelihood


@pytest.mark.parametrize("shape", [(70, 3), (3, 150)])
def test_one_update_follows_the_definition(simd_level, shape):
    rng, (n, m) = np.random.default_rng(0), shape
    # Biases this strong fix the chains' visible states, so that the update is not random.
    fixed = rng.random(n) < 0.5
    start = RBM(rng.normal(0, 0.1, shape), np.where(fixed, 60, -60), rng.normal(size=m))
    x = rng.random((45, n)) < 0.5
    model = fit_rbm_pcd(x, start=start, batch_size=45, n_epochs=1, learning_rate=0.5, rng=0).model
    data, chains = (expit(rows @ start.weights + start.hidden_bias) for rows in (x, fixed))
    assert_allclose(
        model.weights, start.weights + 0.5 * (x.T @ data / 45 - np.outer(fixed, chains)), atol=1e-5
    )
    assert_allclose(
        model.visible_bias, start.visible_bias + 0.5 * (x.mean(axis=0) - fixed), atol=1e-3
    )
    assert_allclose(
        model.hidden_bias, start.hidden_bias + 0.5 * (data.mean(axis=0) - chains), atol=1e-5
    )


def test_the_result_is_the_mean_over_the_last_half_epoch():
    # The chains stay off and the data are on, so each update adds the learning rate to the bias.
    start = RBM([[0.0]], [-60.0], [-60.0])
    x = np.ones((400, 1))
    model = fit_rbm_pcd(x, start=start, batch_size=1, n_epochs=1, learning_rate=0.01, rng=0).model
    assert model.visible_bias[0] == pytest.approx(-60 + 300 * 0.01, abs=0.05)


def test_contrastive_divergence_nears_the_exact_fit(simd_level):
    x, seen = TRUTH.sample(5003, 0), []
    fit = fit_rbm_pcd(x, 3, n_epochs=12, rng=0, callback=lambda *call: seen.append(call))
    assert fit.log_likelihood / len(x) > TRUTH.log_likelihood(x) / len(x) - 0.01
    assert (fit.converged, fit.iterations, [epoch for epoch, _ in seen]) == (
        None,
        12,
        [*range(1, 13)],
    )
    assert np.array_equal(seen[-1][1].weights, fit.model.weights)
    assert np.array_equal(fit_rbm_pcd(x, 3, n_epochs=12, rng=0).model.weights, fit.model.weights)


def test_training_is_as_good_as_scikit_learns(digits):
    def theirs(seed):
        return RBM.from_sklearn(BernoulliRBM(12, n_iter=5, random_state=seed).fit(digits))

    ours = [fit_rbm_pcd(digits, 12, n_epochs=5, rng=seed).log_likelihood for seed in range(5)]
    assert np.mean(ours) > np.mean([theirs(seed).log_likelihood(digits) for seed in range(5)])


def test_a_large_machine_trains_without_its_likelihood(digits):
    fit = fit_rbm_pcd(digits[:50], 70, n_epochs=1, rng=0)
    assert (fit.log_likelihood, fit.bic, fit.aic) == (None, None, None)
    assert fit.n_parameters == 64 * 70 + 64 + 70


def test_bic_prefers_the_true_graph():
    couplings = np.diag([1.5] * 3, 1)
    x = Ising(couplings + couplings.T, [-1] * 4).sample(2000, rng=0)
    chain, full = fit_ising(x, "0 - 1; 1 - 2; 2 - 3"), fit_ising(x)
    assert (chain.n_parameters, full.n_parameters) == (7, 10)
    assert chain.bic == pytest.approx(-2 * chain.log_likelihood + 7 * np.log(2000))
    assert full.aic == pytest.approx(-2 * full.log_likelihood + 20)
    assert chain.bic < min(full.bic, fit_ising(x, "0 - 1; 2 - 3").bic)


def test_scikit_learn_conversions(digits):
    x = digits[:200].astype(np.float32)
    estimator = BernoulliRBM(7, n_iter=2, random_state=0).fit(x)
    model = RBM.from_sklearn(estimator)
    assert_allclose(model.hidden_probabilities(x), estimator.transform(x), atol=1e-5)
    back = model.to_sklearn(random_state=0)
    assert_allclose(back.transform(x), model.hidden_probabilities(x))
    assert back.gibbs(x).shape == x.shape
    assert len(back.get_feature_names_out()) == 7
    back.partial_fit(x[:10])
    assert not np.array_equal(back.components_.T, model.weights)


@pytest.mark.parametrize("spins", [(0, 1), (-1, 1)])
@pytest.mark.parametrize("method", ["exact", "pseudolikelihood"])
def test_ising_fits_recover_the_truth(method, spins):
    rng = np.random.default_rng(0)
    upper = np.triu(rng.normal(0, 0.3, (7, 7)), 1)
    truth = Ising(upper + upper.T, rng.normal(0, 0.3, 7), spins=spins)
    x = truth.sample(200_000, 0)
    fit = fit_ising(x, method=method, spins=spins)
    assert (fit.converged, fit.model.spins) == (True, spins)
    assert fit.log_likelihood >= truth.log_likelihood(x)
    assert_allclose(fit.model.couplings, truth.couplings, atol=0.04)
    assert_allclose(fit.model.fields, truth.fields, atol=0.06)
    if method == "exact":
        assert_allclose(fit.model.correlations(), x.T.astype(float) @ x / len(x), atol=1e-6)


@pytest.mark.parametrize("method", ["exact", "pseudolikelihood"])
def test_a_graph_names_the_pairs_that_are_coupled(method):
    x = TRUTH.sample(3000, 0)[:, :4]
    by_number = fit_ising(x, [(0, 1), (2, 1)], method=method).model
    assert np.argwhere(np.triu(by_number.couplings)).tolist() == [[0, 1], [1, 2]]
    for data, graph in [(pd.DataFrame(x, columns=[*"abcd"]), "a - b; b - c"), (x, "0 - 1; 1 - 2")]:
        for form in (graph, UndirectedGraph(graph), UndirectedGraph(graph).to_networkx()):
            assert_allclose(
                fit_ising(data, form, method=method).model.couplings, by_number.couplings
            )


def test_an_estimate_that_does_not_exist_is_said():
    x = np.array([[0, 0, 1], [1, 0, 0], [1, 1, 1], [0, 0, 0], [1, 1, 0], [1, 0, 1]])
    with pytest.warns(RuntimeWarning, match="column 0 and column 1 of x never take"):
        assert fit_ising(x).model.couplings[0, 1] > 10
    assert 0 < fit_ising(x, penalty=1).model.couplings[0, 1] < 1
    with pytest.warns(RuntimeWarning, match="column 3 of x is constant"):
        fit_ising(np.c_[x, np.ones(6)], penalty=1)


def test_filters_are_drawn_in_order():
    weights = np.arange(18.0).reshape(6, 3)
    mosaic = (
        plot.filters(RBM(weights, np.zeros(6), np.zeros(3)), (2, 3)).axes[0].images[0].get_array()
    )
    assert mosaic.shape == (5, 7)
    assert np.array_equal(mosaic[3:, :3], weights[:, 2].reshape(2, 3))


def test_the_digits_example_learns(tmp_path, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rbm_digits.py"))
    example["main"](str(tmp_path / "digits.svg"))
    words = capsys.readouterr().out.splitlines()[-1].split()
    assert float(words[5]) > float(words[3]) + 3
    assert "Held out" in (tmp_path / "digits.svg").read_text()


@pytest.mark.parametrize("seed", range(4))
def test_parity_is_learnt_though_its_pairs_are_independent(seed):
    x = [[a, b, a ^ b] for a in (0, 1) for b in (0, 1)]
    assert fit_rbm(x, 4, rng=seed).log_likelihood / 4 == pytest.approx(-np.log(4), abs=0.02)


def test_a_data_frame_is_matched_by_name():
    frame = pd.DataFrame(TRUTH.sample(500, 0), columns=[*"abcdef"])
    for fit in (
        fit_ising(frame, penalty=1),
        fit_rbm(frame, 1, rng=0),
        fit_rbm_pcd(frame, 2, rng=0),
    ):
        model = pickle.loads(pickle.dumps(fit.model))
        assert model.log_likelihood(frame[[*"fedcba"]]) == pytest.approx(fit.log_likelihood)
        with pytest.raises(InputError, match="one column named 'a'"):
            model.gibbs(frame.rename(columns={"a": "z"}))
    assert RBM.from_sklearn(model.to_sklearn()).names == (*"abcdef",)
