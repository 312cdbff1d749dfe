"""Extreme scales, other kinds of argument, and bad input."""

import re

import numpy as np
import pytest
import scipy.linalg

from segre import InputError, TooLargeError, tensor
from segre._core.runtime import runtime
from segre._native import tensor as native

T = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1.0, 1e200, 1.4e307])
def test_rank_distance_at_any_scale(scale):
    matrix = scipy.linalg.block_diag(np.full((2, 2), 12.0), 4, 3) * scale
    assert tensor.rank_distance(matrix, 1) / scale == pytest.approx(5)


def test_each_matrix_of_a_stack_has_its_own_scale():
    stack = np.multiply.outer([1e-300, 0, 1e300], np.diag([2.0, 1.0]))
    np.testing.assert_allclose(tensor.rank_distance(stack, 1), [1e-300, 0, 1e300])


def test_rank_distance_sees_what_a_gram_matrix_loses():
    rotation = scipy.linalg.hadamard(4) / 2
    matrix = rotation @ np.diag([1, 1, 1e-12, 0]) @ rotation
    assert tensor.rank_distance(matrix, 2) / 1e-12 == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("shape", [(2, 2), (9, 2), (2, 9), (3, 4, 2, 5), (30, 2, 2)])
def test_rtol_is_the_relative_distance_to_a_product(shape):
    t = np.zeros(shape)
    t.flat[0], t.flat[-1] = 1e50, 1e38
    assert tensor.is_rank_one(t, rtol=1.01e-12)
    assert not tensor.is_rank_one(t, rtol=0.99e-12)


def test_condition_on_weights_whose_total_overflows():
    assert tensor.condition([1e308, 1e308], {}).tolist() == [0.5, 0.5]


def test_small_integers_do_not_wrap(route):
    counts = np.full((2, 2), 200, np.uint8)
    assert tensor.marginal(counts, []) == 800
    assert tensor.hadamard(counts, counts)[0, 0] == tensor.outer(counts, counts).max() == 40_000


@pytest.mark.parametrize("axes", [(0, 2), {2, 0}, range(0, 3, 2), np.array([0, -1])])
def test_axes_come_in_any_collection(axes):
    assert np.array_equal(tensor.marginal(T, axes), T.sum(axis=1))


def test_one_axis_needs_no_list():
    assert np.array_equal(tensor.flatten(T, np.int8(0)), T.reshape(2, 12))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tensor.flatten(T, [3]), "an axis in rows is 3; give a whole number from -3 to 2"),
        (lambda: tensor.flatten(T, [0, -3]), "rows names axis 0 twice"),
        (lambda: tensor.flatten(T, [True, False]), "an axis in rows is True"),
        (lambda: tensor.flatten(T, None), "an axis in rows is None"),
        (lambda: tensor.flatten(T * 1j, [0]), "t has dtype complex128"),
        (lambda: tensor.flatten([[1], [2, 3]], [0]), "t is not a rectangular array"),
        (lambda: tensor.marginal(T, [1.0]), "an axis in keep is 1.0"),
        (lambda: tensor.marginal(T, "01"), "an axis in keep is '01'"),
        (lambda: tensor.marginal(1.0, [0]), "keep is [0], but the tensor has no axes"),
        (lambda: tensor.unflatten(np.ones((12, 2)), T.shape, [0]), "flattens to (2, 12)"),
        (lambda: tensor.unflatten(np.ones((2, 2)), (2, -1), [0]), "a size in shape is -1"),
        (lambda: tensor.unflatten([[1]], (1,) * 65, [0]), "shape has 65 axes"),
        (lambda: tensor.unflatten([[]], (0, 2**70), []), "more than NumPy can index"),
        (lambda: tensor.condition(T, [0]), "evidence is [0]; give a mapping"),
        (lambda: tensor.condition(T, {1: 3}), "the state of axis 1 is 3"),
        (lambda: tensor.condition(T, {1: -1}), "the state of axis 1 is -1"),
        (lambda: tensor.condition(T, {2: 0, -1: 0}), "evidence names axis 2 twice"),
        (lambda: tensor.condition(T, {0: 0, 1: 0, 2: 0}), "has probability zero"),
        (lambda: tensor.condition(17 - T, {1: 2}), "t[1, 2, 0] is -3.0"),
        (lambda: tensor.condition([1, np.nan], {}), "t[1] is nan"),
        (lambda: tensor.condition([1, np.inf], {}), "t[1] is inf"),
        (lambda: tensor.condition([], {}), "t has shape (0,)"),
        (lambda: tensor.outer([1], "a"), "tensors[1] has dtype"),
        (lambda: tensor.outer(*[[1]] * 65), "has 65 axes"),
        (lambda: tensor.hadamard(), "give at least one tensor"),
        (lambda: tensor.hadamard(T, T[0]), "tensors[1] has shape (3, 4)"),
        (lambda: tensor.multilinear(T, [None]), "matrices has length 1"),
        (lambda: tensor.multilinear(T, {0: np.eye(2)}), "matrices is of type dict"),
        (lambda: tensor.multilinear(T, [None, np.ones((3, 2)), None]), "(new size, 3)"),
        (lambda: tensor.multilinear(T, [np.ones(2), None, None]), "matrices[0] has shape (2,)"),
        (lambda: tensor.rank_distance([1, 2], 1), "matrix has shape (2,)"),
        (lambda: tensor.rank_distance(T, -1), "rank is -1"),
        (lambda: tensor.rank_distance([[1, np.inf]], 0), "matrix[0, 1] is inf"),
        (lambda: tensor.is_rank_one([np.nan]), "t[0] is nan"),
        (lambda: tensor.is_rank_one(T, rtol=-1), "rtol is -1"),
        (lambda: tensor.is_rank_one(T, rtol="a"), "rtol is 'a'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda huge: tensor.flatten(huge, [0]),
        lambda huge: tensor.unflatten(huge.reshape(4, -1), huge.shape, [1]),
        lambda huge: tensor.marginal(huge, range(24)),
        lambda huge: tensor.condition(huge, {0: 0}),
        lambda huge: tensor.hadamard(huge, huge),
        lambda huge: tensor.rank_distance(huge, 1),
        lambda huge: tensor.is_rank_one(huge),
        lambda huge: tensor.outer(*[np.ones(4)] * huge.ndim),
        lambda huge: tensor.multilinear(np.ones((1,) * huge.ndim), [np.ones((4, 1))] * huge.ndim),
    ],
)
def test_a_result_too_large_is_refused(call):
    with pytest.raises(TooLargeError, match=r"needs [\d.]+ [TP]B"):
        call(np.broadcast_to(1.0, (4,) * 25))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: native.permute(runtime(), (x, 0, [2, 3], [4, 1]), [1, 0], np.empty(6)),
        lambda x: native.permute(runtime(), (x, 0, [2, 3], [3, 1]), [1, 1], np.empty(9)),
        lambda x: native.marginal(runtime(), (x, 0, [2, 3], [3, 1]), [1], np.empty(2)),
        lambda x: native.marginal(runtime(), (x[::2], 0, [3], [1]), [], np.empty(1)),
        lambda x: native.mode_products(runtime(), x, 2, [np.eye(2)], 1, np.empty(4)),
        lambda x: native.mode_products(runtime(), x, 2, [np.eye(3)], 1, np.empty(4)),
    ],
)
def test_the_kernels_check_their_own_arguments(call):
    with pytest.raises(InputError):
        call(np.ones(6))
