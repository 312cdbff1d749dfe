"""The layout of a symmetric tensor: entries with ascending indices, in lexicographic order."""

import math
from functools import lru_cache

import numpy as np

from segre._core.arrays import Floats, Indices
from segre._core.runtime import require_memory, runtime
from segre._native import symmetric as native

# Beyond this, the number of ways to arrange the indices overflows a float.
MAX_ORDER = 170


def packed_size(dim: int, order: int) -> int:
    return math.comb(dim + order - 1, order)


def describe(dim: int, order: int) -> str:
    size = packed_size(dim, order)
    entries = f"{size:,}" if size < 10**18 else f"about 1e{math.log10(size):.0f}"
    return (
        f"a symmetric tensor of order {order} on {dim} variables, with {entries} distinct entries,"
    )


def packed_zeros(dim: int, order: int) -> Floats:
    size = packed_size(dim, order)
    require_memory(8 * size, describe(dim, order), "give a lower order or fewer variables")
    return np.zeros(size)


def ascending_indices(dim: int, order: int) -> Indices:
    size = packed_size(dim, order)
    require_memory(8 * size * order, f"the index of {describe(dim, order)}", "take a subset first")
    out = np.empty((size, order), np.int64)
    native.indices(runtime(), (dim, order), out.reshape(-1))
    return out


def positions(indices: Indices, dim: int) -> Indices:
    """Where the entries lie whose indices, in any order, run along the last axis."""
    order = indices.shape[-1]
    later = _entries_after(dim, order)[np.arange(order), np.sort(indices, axis=-1)]
    found: Indices = packed_size(dim, order) - 1 - later.sum(axis=-1)
    return found


@lru_cache(maxsize=16)
def _entries_after(dim: int, order: int) -> Indices:
    """``[axis, i]`` counts the entries that agree before `axis` and exceed ``i`` there."""
    rows = [np.arange(dim)]
    while len(rows) < order:
        rows.append(np.cumsum(rows[-1]))
    return np.array(rows, np.int64)[::-1, ::-1]
