import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segre import InputError
from segre.decompose import (
    CPDecomposition,
    flattening_ranks,
    fooling_set,
    has_nonnegative_rank_at_most_two,
    rank_bounds,
    real_rank_2x2x2,
)
from segre.tensor import multilinear, outer
from segre.testing.reference._decompositions import is_supermodular
from segre.testing.strategies import tensor_shapes, tensors

W = np.array([[[0, 1], [1, 0]], [[1, 0], [0, 0]]])
ROTATION = np.array([[[1, 0], [0, 1]], [[0, -1], [1, 0]]])
CYCLE = np.eye(4) + np.roll(np.eye(4), 1, axis=1)


def terms(shape, rank, seed, values=None):
    rng = np.random.default_rng(seed)
    draw = rng.normal if values is None else lambda size: rng.choice(values, size)
    return CPDecomposition(None, [draw(size=(size, rank)) for size in shape]).tensor()


def test_square_flattenings_see_past_the_sides():
    assert flattening_ranks(terms((3, 3, 3, 3), 7, 0))[0, 2] == 7
    assert max(flattening_ranks(terms((2,) * 10, 9, 0)).values()) == 9


@pytest.mark.parametrize(
    ("t", "expected"),
    [
        (np.zeros((2, 3, 4)), (0, "flattening", 0, "flattening")),
        (CYCLE, (3, "flattening", 3, "flattening")),
        (W, (3, "hyperdeterminant", 3, "hyperdeterminant")),
        (terms((5, 5, 5), 4, 0), (4, "flattening", 4, "fit")),
        (terms((4, 4, 4), 5, 0), (4, "flattening", 5, "fit")),
        (terms((2, 3, 9), 8, 0), (6, "flattening", 6, "fibres")),
        # Two diverging terms come as near as one likes, but do not count.
        (multilinear(W, [np.tri(3, 2)] * 3), (2, "flattening", 3, "fit")),
    ],
)
def test_bounds_say_what_they_rest_on(t, expected):
    found = rank_bounds(t, rtol=1e-7, rng=0)
    assert (found.lower, found.lower_source, found.upper, found.upper_source) == expected
    if found.upper_source == "fit":
        np.testing.assert_allclose(found.decomposition.tensor(), t, atol=1e-7)


def test_nonnegative_bounds():
    assert rank_bounds(CYCLE, nonnegative=True).rank == 4
    assert rank_bounds(W, nonnegative=True).lower_source == "supermodularity"
    assert rank_bounds(terms((4, 4, 4), 2, 0, [1, 2, 5]), nonnegative=True).rank == 2
    assert rank_bounds(terms((6, 7), 3, 0, [0, 1, 2, 5]), nonnegative=True, rng=0).rank == 3
    with pytest.raises(InputError, match=r"t\[1, 0, 1\] is -1"):
        rank_bounds(ROTATION, nonnegative=True)


@given(st.integers(0, 999))
def test_real_rank_is_the_same_in_any_basis(seed):
    rng = np.random.default_rng(seed)
    turns = [np.linalg.qr(rng.normal(size=(2, 2))).Q * rng.uniform(0.2, 5, 2) for _ in range(3)]
    two = outer([1, 0], [1, 0], [1, 0]) + outer([0, 1], [0, 1], [0, 1])
    forms = [0 * W, np.ones((2, 2, 2)), outer([1, 2], np.eye(2)), two, W, ROTATION]
    assert [real_rank_2x2x2(multilinear(t, turns)) for t in forms] == [0, 1, 2, 2, 3, 3]


@given(tensor_shapes(min_axes=2, max_axes=7, max_size=4), st.integers(0, 999))
def test_two_classes_pass(shape, seed):
    assert has_nonnegative_rank_at_most_two(terms(shape, 2, seed, [0, 0.1, 0.3, 1, 7]))


@settings(max_examples=150)
@given(st.sampled_from([(2, 2, 2), (2, 3, 2), (2, 2, 2, 2)]), st.integers(0, 9999))
def test_rank_two_test_follows_the_theorem(shape, seed):
    rng = np.random.default_rng(seed)
    first, second = (terms(shape, 1, rng, [0, 1, 2, 3, 4]) for _ in range(2))
    # The greatest multiple that leaves the difference nonnegative makes zeros.
    most = np.min(first[second > 0] / second[second > 0], initial=9)
    choices = [first - most * second, first - most * second / 2, rng.integers(3, size=shape)]
    t = np.maximum(choices[seed % 3], 0.0)
    expected = max(flattening_ranks(t).values()) <= 2 and is_supermodular(t, 1e-8)
    assert has_nonnegative_rank_at_most_two(t) == expected


def test_a_tree_is_not_two_classes():
    edge = np.array([[0.9, 0.1], [0.2, 0.8]])
    assert not has_nonnegative_rank_at_most_two(np.einsum("xy,xa,xb,yc,yd->abcd", *[edge] * 5))


@given(tensors(tensor_shapes(min_axes=2, max_entries=12), elements=st.sampled_from([0.0, 1.0])))
def test_fooling_sets_are_valid_and_largest(t):
    def fools(entries):
        pairs = itertools.combinations(entries, 2)
        return not any(t[np.ix_(*zip(a, b, strict=True))].all() for a, b in pairs)

    found = fooling_set(t)
    assert t[tuple(found.T)].all()
    assert fools(found)
    assert not any(map(fools, itertools.combinations(np.argwhere(t), len(found) + 1)))


def test_fooling_sets_of_large_matrices():
    assert len(fooling_set(np.eye(200))) == 200
    assert len(fooling_set(np.tri(30))) == 30


@pytest.mark.parametrize("rtol", [1e-9, 1e-4])
def test_faint_entries_are_not_taken_for_zeros(rtol):
    decay = np.array([0.3, 0.1, 0.03]) ** np.arange(30)[:, None]
    t = CPDecomposition(None, [decay, decay]).tensor()
    assert rank_bounds(t, nonnegative=True, rtol=rtol, max_rank=0).lower <= 3


def test_noise_neither_hides_nor_swells_a_fooling_set():
    assert rank_bounds(CYCLE + 1e-14, nonnegative=True, max_rank=0).lower == 4
    t = np.diag([1, 1, 1, 1e-13, 1e-13])
    assert rank_bounds(t, nonnegative=True, max_rank=0).lower == 3


def test_a_slight_hyperdeterminant_leaves_two_terms_possible():
    t = W + 1e-11 * outer([0, 1], [0, 1], [0, 1])
    assert rank_bounds(t, max_rank=0).lower == 2
    assert rank_bounds(t, rtol=0).rank == 2
    assert rank_bounds(W[:, None], max_rank=0).rank == 3
