"""The tests hold their level, and see what they should."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import segre
from segre.moments import gaussianity_test, independence_test

MIXING = np.array([[1, 0.8], [0, 3]])


def assert_uniform_on_tenths(pvalues):
    counts = np.bincount(np.rint(10 * np.array(pvalues)).astype(int), minlength=11)
    assert stats.chisquare(counts[1:]).pvalue > 0.01


def test_independence_p_values_are_uniform_for_skewed_data_and_dependent_groups():
    rng = np.random.default_rng(0)

    def pvalue():
        x = np.c_[rng.exponential(size=(30, 2)) @ MIXING, rng.lognormal(size=30)]
        return independence_test(x, [[0, 1], 2], n_resamples=9, rng=rng).pvalue

    assert_uniform_on_tenths([pvalue() for _ in range(200)])


def test_gaussianity_p_values_are_uniform_in_small_samples():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(200, 15, 2)) @ MIXING + 7
    assert_uniform_on_tenths([gaussianity_test(x, n_resamples=9, rng=rng).pvalue for x in data])


def test_asymptotic_p_values_are_uniform_in_large_samples():
    data = np.random.default_rng(0).normal(size=(200, 4000, 2)) @ MIXING
    pvalues = [gaussianity_test(x, method="asymptotic").pvalue for x in data]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01
    ours, theirs = (
        gaussianity_test(data[0, :, 0], method="asymptotic"),
        stats.jarque_bera(data[0, :, 0]),
    )
    assert (ours.statistic, ours.pvalue) == pytest.approx(tuple(theirs))


def test_dependence_without_correlation_is_found():
    rng = np.random.default_rng(0)
    a, b = rng.choice([-1, 1], size=(2, 200))
    frame = pd.DataFrame({"a": a, "b": b, "parity": a * b, "constant": 1})
    options = {"n_resamples": 99, "rng": 0}
    assert independence_test(frame, ["a", "b", "parity"], **options).pvalue == 0.01
    assert independence_test(frame, ["a", "b", "parity"], order=2, **options).pvalue > 0.05
    assert independence_test(frame, ["a", "parity"], **options).pvalue > 0.05


def test_gaussian_margins_do_not_hide_a_joint_departure():
    a, b = np.random.default_rng(0).normal(size=(2, 500))
    heard = []
    with segre.progress(lambda *report: heard.append(report)):
        result = gaussianity_test(np.c_[a, np.sign(a) * abs(b)], n_resamples=99, rng=0)
    assert (result.pvalue, heard[-1]) == (0.01, ("simulating", 99, 99))
