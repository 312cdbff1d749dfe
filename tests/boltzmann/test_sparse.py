"""Ising models whose couplings are sparse enough for the junction tree."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from segre import TooLargeError
from segre.boltzmann import Ising, fit_ising
from segre.testing.reference import _boltzmann as reference


def lattice(height, width, scale, seed=0):
    """The upper triangle of a lattice's couplings, numbered a column at a time."""
    upper = np.kron(np.eye(width), np.eye(height, k=1)) + np.eye(height * width, k=height)
    return upper * np.random.default_rng(seed).normal(0, scale, upper.shape)


def by_transfer(upper, fields, height):
    """Add one spin at a time to the log weights of the last `height`, in spins of ±1."""
    s, first = np.array([-1.0, 1.0]), slice(height)
    logs = reference.ising_log_weights((upper + upper.T)[first, first], fields[first], (-1, 1))
    for spin in range(height, len(fields)):
        logs = logs.reshape(2, -1, 2, 1) + fields[spin] * s + upper[spin - 1, spin] * np.outer(s, s)
        logs = np.logaddexp.reduce(
            logs + upper[spin - height, spin] * np.outer(s, s)[:, None, None]
        )
    return reference.log_sum(logs)


@pytest.mark.parametrize("scale", [0.5, 1e3])
def test_a_lattice_of_12_by_100_is_exact(scale):
    upper, fields = lattice(12, 100, scale), np.random.default_rng(1).normal(0, scale, 1200)
    order = np.random.default_rng(2).permutation(1200)
    couplings = sparse.csr_array((upper + upper.T)[np.ix_(order, order)])
    found = Ising(couplings, fields[order], spins=(-1, 1)).log_partition()
    assert found == pytest.approx(by_transfer(upper, fields, 12), rel=1e-11)


@pytest.mark.parametrize("spins", [(0, 1), (-1, 1)])
@pytest.mark.parametrize("scale", [0.5, 300])
def test_the_tree_agrees_with_the_dense_sum(spins, scale):
    upper, fields = lattice(4, 7, scale), np.random.default_rng(1).normal(0, scale, 28)
    model = Ising(upper + upper.T, fields, spins=spins)
    dense = Ising(upper + upper.T + 1e-300 * (1 - np.eye(28)), fields, spins=spins)
    assert (model._tree is None, dense._tree is None) == (False, True)
    expected = dense.correlations()
    with ThreadPoolExecutor(1) as executor:
        assert model.log_partition(executor=executor) == pytest.approx(
            dense.log_partition(), rel=1e-11
        )
    assert_allclose(model.means(), dense.means(), atol=1e-9)
    assert_allclose(model.correlations(), expected, atol=1e-9)
    pairs = np.array([[1, 0], [5, 5], [27, 2], [2, 27]])
    assert_allclose(model.correlations(pairs), expected[*pairs.T], atol=1e-9)
    samples = model.sample(8000, 0).astype(float)
    assert_allclose(samples.T @ samples / 8000, expected, atol=0.05)


def test_an_exact_fit_on_a_large_lattice_matches_the_moments_of_its_data():
    upper = lattice(4, 20, 0.4)
    x = Ising(upper + upper.T, np.zeros(80), spins=(-1, 1)).sample(2000, 0)
    edges = np.argwhere(upper)
    fit = fit_ising(x, edges.tolist(), spins=(-1, 1))
    assert_allclose(fit.model.correlations(edges), x[:, edges].prod(axis=2).mean(axis=0), atol=1e-6)
    assert_allclose(fit.model.couplings, upper + upper.T, atol=0.15)


def test_a_wide_lattice_is_refused_and_sampled_by_chains():
    upper = lattice(32, 32, 0.3)
    model = Ising(upper + upper.T, np.zeros(1024), spins=(-1, 1))
    with pytest.raises(TooLargeError, match="estimate_log_partition"):
        model.log_partition()
    with pytest.warns(RuntimeWarning, match="larger n_steps"):
        assert model.sample(3, 0, n_steps=8).shape == (3, 1024)
