"""The distance between mixings that differ by more than the order and scale of their sources."""

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arrays import as_floats
from segre._core.errors import InputError


def amari_distance(unmixing: ArrayLike, mixing: ArrayLike) -> float:
    """How far ``unmixing @ mixing`` is from a scaled permutation: 0 for one, and at most 1.

    Each row and each column of the product's absolute values is summed and divided by its
    largest entry. The distance is the mean excess over 1, divided by ``n_sources - 1``.
    Away from 0 it depends on the sources' scales, so compare at unit variance.

    Examples
    --------
    >>> amari_distance([[0, 2], [-1, 0]], np.eye(2)), amari_distance(np.ones((2, 2)), np.eye(2))
    (0.0, 1.0)
    """
    left = as_floats(unmixing, "unmixing", finite=True)
    right = as_floats(mixing, "mixing", finite=True)
    if left.ndim != 2 or left.size == 0 or right.shape != left.shape[::-1]:
        raise InputError(
            f"unmixing has shape {left.shape} and mixing {right.shape}; give "
            "(n_sources, n_channels) and (n_channels, n_sources)"
        )
    gains = np.abs(left @ right)
    if not (gains.any(axis=0).all() and gains.any(axis=1).all()):
        raise InputError("unmixing @ mixing has a zero row or column; give matrices of full rank")
    excess = [gains.sum(axis) / gains.max(axis) - 1 for axis in (0, 1)]
    return float(np.mean(excess)) / max(len(gains) - 1, 1)
