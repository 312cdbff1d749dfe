from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import segre
from segre.gaussian import StructuralModel, fit_graph, independence_test, learn_essential_graph
from segre.graphs import DAG, pc_algorithm
from segre.testing import reference
from segre.testing.reference._graphs import linear_parameters
from segre.testing.strategies import dags


def model_of(dag):
    return StructuralModel(*linear_parameters(dag, np.random.default_rng(0)), names=dag.nodes)


@settings(max_examples=15)
@given(
    dags(min_nodes=5, max_nodes=10), st.sampled_from([5, 40, 400]), st.sampled_from([None, 0, 2])
)
def test_the_search_is_the_general_algorithm(simd_level, dag, n, max_given):
    x = model_of(dag).sample(n, rng=0)
    covariance = np.cov(x.T)
    critical = stats.t.isf(0.1, n - 2 - np.arange(len(dag)))

    def is_independent(a, b, given):
        if (freedom := n - 2 - len(given)) < 1:
            return False
        r = reference.partial_correlation(covariance, a, b, given)
        return abs(r) * (freedom / (1 - r * r)) ** 0.5 < critical[len(given)]

    found = learn_essential_graph(x, alpha=0.2, max_given=max_given)
    expected = pc_algorithm(range(len(dag)), is_independent, max_given=max_given)
    assert (found, found.conflicts) == (expected, expected.conflicts)


@settings(max_examples=25)
@given(dags(max_nodes=7))
def test_an_exact_covariance_gives_the_essential_graph(dag):
    assert learn_essential_graph(model_of(dag).tensor(), n_samples=10**18) == dag.essential_graph()


def test_neither_order_nor_threads_matter():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 40)) @ (np.eye(40) + (rng.random((40, 40)) < 0.05))
    with segre.threads(1):
        expected = learn_essential_graph(x)
    with segre.threads(3):
        assert learn_essential_graph({at: x[:, at] for at in rng.permutation(40)}) == expected
    assert pc_algorithm(range(6), partial(independence_test, x)) == learn_essential_graph(x[:, :6])


def test_the_test_is_that_of_a_regression_coefficient():
    x = np.random.default_rng(0).normal(size=(12, 4)) @ np.triu(np.ones((4, 4)))
    design = np.c_[x[:, 1:], np.ones(12)]
    slopes, (squares,), *_ = np.linalg.lstsq(design, x[:, 0])
    t = slopes[0] / (squares / 8 * np.linalg.inv(design.T @ design)[0, 0]) ** 0.5
    found = independence_test(x, 0, 1, [2, 3])
    expected = pytest.approx((t, 8, 2 * stats.t.sf(abs(t), 8)))
    assert (found.statistic, found.degrees_of_freedom, found.pvalue) == expected
    with pytest.raises(segre.InputError, match="takes 5 samples"):
        independence_test(x[:3], 0, 1, [2, 3])
    with pytest.raises(segre.InputError, match="one of 0, 1, 4 is a linear function"):
        learn_essential_graph(np.c_[x, x[:, 0] + x[:, 1]])


def test_a_long_search_can_be_cancelled():
    started = []

    def stop(stage, done, total):
        started.append(stage)
        if len(started) > 6:
            raise KeyboardInterrupt

    with segre.progress(stop), pytest.raises(KeyboardInterrupt):
        learn_essential_graph(np.eye(100) + 1, n_samples=10**9)


def test_sets_are_tested_by_the_likelihood_ratio():
    x = model_of(DAG("0 -> {1 2 3 4 5}; 1 -> 3")).sample(60, rng=0)
    fit = fit_graph(x, DAG("0 -> {1 2 3 4 5}; 1 -> 2; 3 -> {4 5}; 4 -> 5"))
    test = independence_test(x, [1, 2], [3, 4, 5], given=0)
    assert test.degrees_of_freedom == fit.degrees_of_freedom
    assert test.statistic == pytest.approx(fit.deviance * (60 - 1 - 1 - (2 + 3 + 1) / 2) / 60)
    assert independence_test(x, (1,), (2,), (0,)) == independence_test(x, 1, 2, 0)
