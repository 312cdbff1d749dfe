import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segre import InputError
from segre.gaussian import (
    FactorModel,
    StructuralModel,
    fit_brownian_motion,
    fit_factor_analysis,
    fit_latent_tree,
    fit_probabilistic_pca,
)
from segre.graphs import Tree
from segre.testing.reference import _gaussian as reference
from segre.testing.strategies import trees

HEYWOOD = [[1, 0.8, 0.7], [0.8, 1, 0.4], [0.7, 0.4, 1]]
ROOTED = Tree.from_newick("(((a:1,b:2):1,c:1):2,(d:1,e:3):1);")


@settings(max_examples=10)
@given(st.integers(1, 3), st.integers(0, 100))
def test_exact_covariances_give_back_the_factor_model(k, seed):
    rng = np.random.default_rng(seed)
    truth = FactorModel(rng.normal(size=(9, k)), rng.uniform(0.3, 2, 9))
    found = fit_factor_analysis(truth.covariance, k, n_samples=100).model
    np.testing.assert_allclose(found.noise_variances, truth.noise_variances, rtol=1e-4)
    np.testing.assert_allclose(found.varimax().covariance, truth.covariance, atol=1e-4)
    even = FactorModel(truth.loadings, 0.7)
    found = fit_probabilistic_pca(even.covariance, k, n_samples=100).model
    np.testing.assert_allclose(found.covariance, even.covariance, atol=1e-10)


@pytest.mark.parametrize("fit_model", [fit_factor_analysis, fit_probabilistic_pca])
@pytest.mark.parametrize("n", [35, 200])
def test_factor_fits_beat_the_truth_with_few_samples_or_many(fit_model, n):
    truth = FactorModel(np.random.default_rng(0).normal(size=(40, 2)), 1.5, mean=7)
    x = truth.sample(n, rng=0)
    fit = pickle.loads(pickle.dumps(fit_model(x, 2)))
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(x))
    assert fit.log_likelihood > truth.log_likelihood(x)
    slopes = np.linalg.solve(fit.model.covariance, fit.model.loadings)
    np.testing.assert_allclose(fit.model.scores(x), (x - x.mean(axis=0)) @ slopes, atol=1e-10)


@pytest.mark.parametrize("strength", [0.1, 2])
def test_many_variables_with_strong_or_weak_factors(strength):
    rng = np.random.default_rng(0)
    truth = FactorModel(rng.normal(size=(150, 3)) * [2, 2, strength], rng.uniform(0.5, 2, 150))
    found = fit_factor_analysis(truth.covariance, 3, n_samples=1000)
    np.testing.assert_allclose(found.model.covariance, truth.covariance, atol=1e-5)
    assert found.deviance == pytest.approx(0, abs=1e-6)


def test_varimax_finds_a_simple_structure():
    simple = np.kron(np.eye(2), np.ones((3, 1))) * [0.9, 0.6]
    turned = FactorModel(simple @ [[0.8, 0.6], [-0.6, 0.8]], 1).varimax()
    np.testing.assert_allclose(turned.loadings, simple, atol=1e-8)


def test_a_heywood_case_is_reported():
    with pytest.warns(RuntimeWarning, match="Heywood"):
        factor = fit_factor_analysis(HEYWOOD, 1, n_samples=100)
    with pytest.warns(RuntimeWarning, match="Heywood"):
        star = fit_latent_tree(HEYWOOD, n_samples=100)
    assert factor.heywood == star.heywood == (0,)
    assert factor.converged
    assert factor.deviance == pytest.approx(star.deviance, abs=1e-3)
    assert star.model.covariance[1, 2] == pytest.approx(0.56, abs=1e-6)


@settings(max_examples=20)
@given(trees(min_leaves=3, max_leaves=9))
def test_exact_covariances_give_back_the_tree(shape):
    rng = np.random.default_rng(0)
    tree = Tree(shape.parents, shape.names, lengths=rng.uniform(0.2, 1, len(shape.parents)))
    motion = StructuralModel.brownian_motion(tree, root_variance=0.5)
    units = rng.normal(size=len(tree.leaves))
    for fit_model, covariance in [
        (fit_brownian_motion, motion.tensor()),
        (fit_latent_tree, motion.tensor().transform(np.diag(units), names=motion.observed)),
    ]:
        for given_tree in (tree, None):
            fit = fit_model(covariance, given_tree, n_samples=10**6)
            np.testing.assert_allclose(fit.model.covariance, covariance, atol=1e-5)
            assert tree.splits() <= fit.tree.splits()


def test_tree_fits_on_samples():
    truth = StructuralModel.brownian_motion(ROOTED, root_variance=1)
    x = truth.sample(1000, rng=0)
    motion, general = fit_brownian_motion(x, ROOTED), fit_latent_tree(x, ROOTED)
    assert truth.log_likelihood(x) < motion.log_likelihood < general.log_likelihood
    assert (motion.degrees_of_freedom, general.degrees_of_freedom) == (6, 3)
    for fit in (motion, general):
        assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(x))

    def deviance(lengths):
        tree = Tree(ROOTED.parents, ROOTED.names, lengths=lengths)
        covariance = StructuralModel.brownian_motion(tree, root_variance=lengths[0]).covariance
        return reference.deviance(covariance, np.cov(x.T, bias=True), 1)

    assert np.abs(reference.jacobian(deviance, motion.tree.lengths)).max() < 1e-5
    length = dict(zip(general.tree.names, general.tree.lengths, strict=True))
    assert general.model.gaussian().correlation[0, 1] == pytest.approx(
        np.exp(-length["a"] - length["b"])
    )


X = np.random.default_rng(0).normal(size=(30, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_factor_analysis(X, 4), "at most 3"),
        (lambda: fit_factor_analysis(X, 0), "n_factors is 0"),
        (lambda: fit_factor_analysis(np.c_[X, -2 * X[:, 1]], 1), "does not exist.*one of 1, 6"),
        (lambda: fit_probabilistic_pca(X[:, :2] @ X[:2], 2), "does not exist"),
        (lambda: fit_probabilistic_pca(X, 6), "from 1 to 5"),
        (lambda: FactorModel([[1], [2]], [1, 0]), r"noise_variances\[1\] is 0"),
        (lambda: fit_latent_tree(X, ROOTED), "6 columns"),
        (lambda: fit_latent_tree(X, "(a,b);"), "give a Tree"),
        (lambda: fit_brownian_motion(X[:, :2]), "at least 3"),
        (
            lambda: StructuralModel.brownian_motion(Tree.from_newick("(a:1,b);")),
            "'b' has length nan",
        ),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
