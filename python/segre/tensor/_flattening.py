"""Tensors as matrices, and back."""

import math
import sys
from collections.abc import Iterable
from typing import SupportsIndex

from numpy.typing import ArrayLike

from segre._core.arguments import as_integer
from segre._core.arrays import MAX_AXES, Floats, as_real
from segre._core.errors import InputError
from segre.tensor._axes import Axes, as_axes, as_list, other_axes
from segre.tensor._layout import permuted


def flatten(t: ArrayLike, rows: Axes) -> Floats:
    """The matrix whose rows are the joint states of the axes `rows`.

    Parameters
    ----------
    t
        A tensor.
    rows
        An axis, or several in the order wanted. The other axes, ascending, index the columns.
        On each side the last axis varies fastest.

    Examples
    --------
    >>> flatten([[[0, 1], [2, 3]], [[4, 5], [6, 7]]], [1])
    array([[0., 1., 4., 5.],
           [2., 3., 6., 7.]])
    """
    tensor = as_real(t, "t")
    row_axes = as_axes(rows, "rows", tensor.ndim)
    column_axes = other_axes(row_axes, tensor.ndim)
    shape = _matrix_shape(tensor.shape, row_axes, column_axes)
    return permuted(tensor, "t", row_axes + column_axes, shape)


def unflatten(matrix: ArrayLike, shape: Iterable[SupportsIndex], rows: Axes) -> Floats:
    """The tensor `t` of this `shape` for which ``flatten(t, rows)`` is `matrix`.

    Examples
    --------
    >>> unflatten([[0, 1, 4, 5], [2, 3, 6, 7]], (2, 2, 2), [1]).ravel()
    array([0., 1., 2., 3., 4., 5., 6., 7.])
    """
    array = as_real(matrix, "matrix")
    sizes = tuple(as_integer(size, "a size in shape", low=0) for size in as_list(shape))
    if len(sizes) > MAX_AXES:
        raise InputError(f"shape has {len(sizes)} axes; give at most {MAX_AXES}, as NumPy needs")
    if 8 * math.prod(filter(None, sizes)) > sys.maxsize:
        raise InputError(f"shape is {sizes}, more than NumPy can index; give smaller sizes")
    row_axes = as_axes(rows, "rows", len(sizes))
    column_axes = other_axes(row_axes, len(sizes))
    expected = _matrix_shape(sizes, row_axes, column_axes)
    if array.shape != expected:
        raise InputError(
            f"matrix has shape {array.shape}, but a tensor of shape {sizes} with rows {row_axes} "
            f"flattens to {expected}; give the shape and rows that made the matrix"
        )
    order = row_axes + column_axes
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return permuted(array.reshape([sizes[axis] for axis in order]), "matrix", inverse, sizes)


def _matrix_shape(shape: tuple[int, ...], rows: list[int], columns: list[int]) -> tuple[int, int]:
    return math.prod(map(shape.__getitem__, rows)), math.prod(map(shape.__getitem__, columns))
