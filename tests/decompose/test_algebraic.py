import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segre import InputError, TooLargeError
from segre.decompose import (
    CPDecomposition,
    jennrich,
    kruskal_rank,
    match_factors,
    power_method,
    uniqueness,
)
from segre.testing.strategies import cp_decompositions, factor_matrices


def gaussian_terms(shape, rank, seed=0):
    rng = np.random.default_rng(seed)
    return CPDecomposition(None, [rng.normal(size=(size, rank)) for size in shape])


@given(cp_decompositions() | cp_decompositions(generic=True))
def test_jennrich_gives_back_exact_terms(truth):
    found = jennrich(truth.tensor(), truth.rank, rng=0)
    assert match_factors(truth, found).score > 1 - 1e-9
    np.testing.assert_allclose(found.weights, truth.normalized().weights, rtol=1e-6)


@pytest.mark.parametrize(("shape", "rank"), [((2,) * 9, 7), ((3, 3, 3, 3, 2), 9), ((2, 8, 8), 8)])
def test_jennrich_joins_axes_to_pass_their_length(shape, rank):
    truth = gaussian_terms(shape, rank)
    assert match_factors(truth, jennrich(truth.tensor(), rank, rng=0)).score > 1 - 1e-8


def test_jennrich_withstands_noise_for_every_seed():
    truth = gaussian_terms((12, 12, 12), 10)
    t = truth.tensor() + 0.1 * np.random.default_rng(1).normal(size=truth.shape)
    assert min(match_factors(truth, jennrich(t, 10, rng=seed)).score for seed in range(10)) > 0.99


@pytest.mark.parametrize(("shape", "own", "asked"), [((3, 3, 3), 4, 4), ((5, 5, 5), 2, 3)])
def test_jennrich_names_the_rank_that_it_supports(shape, own, asked):
    with pytest.raises(InputError, match=f"up to rank {asked - 1}"):
        jennrich(gaussian_terms(shape, own).tensor(), asked)


@given(st.integers(1, 5), st.integers(2, 5), st.integers(0, 99))
def test_power_method_gives_back_orthogonal_terms(rank, order, seed):
    rng = np.random.default_rng(seed)
    vectors = np.linalg.qr(rng.normal(size=(5, rank))).Q
    weights = rng.uniform(1, 3, rank) * rng.choice([-1, 1], rank)
    t = CPDecomposition(weights, [vectors] * order).tensor()
    found = power_method(t, rng=seed)
    assert match_factors(vectors, found.vectors[:, :rank]).score > 1 - 1e-9
    np.testing.assert_allclose(found.tensor(), t, atol=1e-8)
    np.testing.assert_allclose(found.vectors.T @ found.vectors, np.eye(5), atol=1e-6)


def test_power_method_converges_on_noise_and_refuses_asymmetry():
    noise = np.random.default_rng(0).normal(size=(6, 40))
    assert power_method(CPDecomposition(None, [noise] * 3).tensor(), rng=0).converged
    with pytest.raises(InputError, match="not symmetric"):
        power_method(np.arange(8).reshape(2, 2, 2))


@given(cp_decompositions() | cp_decompositions(generic=True), st.randoms())
def test_matching_undoes_order_and_scale(truth, random):
    order = random.sample(range(truth.rank), truth.rank)
    moved = [factor[:, order] * random.choice([-3, 0.5]) for factor in truth.factors]
    match = match_factors(tuple(truth), moved)
    for factor, wanted, scales in zip(moved, truth.factors, match.scales, strict=True):
        np.testing.assert_allclose(factor[:, match.order] * scales, wanted, atol=1e-12)


@given(st.booleans().flatmap(lambda sign: factor_matrices(4, 6, nonnegative=sign)))
def test_strategy_keeps_its_condition_number(matrix):
    assert np.linalg.cond(matrix) < 10.001


def test_kruskal_rank():
    (matrix,) = gaussian_terms((4,), 7).factors
    extra = [0 * matrix[:, 0], -2 * matrix[:, 0], matrix[:, :2].sum(1), matrix[:, :3].sum(1)]
    assert [kruskal_rank(np.c_[matrix, column]) for column in extra] == [0, 1, 2, 3]
    assert kruskal_rank(matrix * np.logspace(-200, 200, 7)) == 4
    with pytest.raises(TooLargeError, match="at least 2"):
        kruskal_rank(gaussian_terms((20,), 200).factors[0])


@pytest.mark.parametrize(
    ("shape", "rank", "verdict", "reason"),
    [
        ((4, 4, 4), 5, "unique", "sum to 12"),
        ((2,) * 7, 6, "unique", "joined"),
        ((4, 4, 9), 9, "unique", "minors"),
        ((3, 3, 3), 4, "undecided", "too small"),
        ((5, 5), 2, "not unique", "mix"),
        ((2, 2, 9), 5, "not unique", "dependent"),
        ((5, 5), 1, "unique", "one term"),
    ],
)
def test_uniqueness(shape, rank, verdict, reason):
    found = uniqueness(gaussian_terms(shape, rank))
    assert (found.verdict, bool(found)) == (verdict, verdict == "unique")
    assert reason in found.reason


def test_decompositions_are_immutable_and_leave_their_input_alone():
    factor = np.eye(2)
    weights, factors = pickle.loads(pickle.dumps(CPDecomposition([1, 2], [factor] * 3)))
    assert factor.flags.writeable
    assert not any(array.flags.writeable for array in (weights, *factors))


def test_rounding_proves_nothing():
    parallel = [[1, 3], [2, 6], [3, 9]]
    assert kruskal_rank(parallel, rtol=0) == 1
    assert uniqueness([parallel] * 3, rtol=0).verdict == "not unique"
    with pytest.raises(InputError, match="rtol is 1; give a share below 1"):
        uniqueness([np.eye(2)] * 3, rtol=1)


def test_a_near_defect_disproves_nothing():
    factors = [[[1, 1], [0, 1e-4]], np.eye(2), np.eye(2)]
    assert uniqueness(factors).verdict == "unique"
    assert uniqueness(factors, rtol=1e-2).verdict == "undecided"
