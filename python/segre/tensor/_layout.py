"""Handing arrays of any layout to the kernels, without a copy where they hold float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from segre._core.arrays import Floats, allocate, as_floats
from segre._core.runtime import runtime
from segre._native import tensor as native

# Up to this many entries, NumPy finishes a copy in less time than it takes to call a kernel.
SMALL_COPY = 16384


def strided(array: NDArray[Any], name: str) -> tuple[Floats, int, Sequence[int], Sequence[int]]:
    """The memory that `array` spans, its origin there, its shape, and its strides in entries."""
    if array.dtype != np.float64 or not array.flags.aligned:
        # Converting in memory order leaves the reordering to the kernel.
        order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        array = as_floats(array.transpose(order), name).transpose(np.argsort(order))
    return span(array)


def span(array: NDArray[Any]) -> tuple[NDArray[Any], int, Sequence[int], Sequence[int]]:
    """As `strided`, for an aligned array that keeps its own type."""
    shape, strides = array.shape, [stride // array.itemsize for stride in array.strides]
    if array.flags.forc:
        return array.ravel(order="K"), 0, shape, strides
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    ascending = array[tuple(slice(None, None, -1 if reach < 0 else 1) for reach in reaches)]
    length = 1 + sum(map(abs, reaches))
    memory = as_strided(ascending, (length,), (array.itemsize,), writeable=False)
    return memory, -sum(reach for reach in reaches if reach < 0), shape, strides


def permuted(array: NDArray[Any], name: str, order: list[int], shape: Sequence[int]) -> Floats:
    """A new array of `shape` that holds the entries of ``array.transpose(order)``."""
    if array.size <= SMALL_COPY:
        return array.transpose(order).astype(np.float64, order="C").reshape(shape)
    out = allocate(shape, f"a rearranged copy of {name}", "sum out some axes first")
    native.permute(runtime(), strided(array, name), order, out.reshape(-1))
    return out
