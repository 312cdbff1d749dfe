"""Paralinear distances, from each pair's table and its determinant."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arrays import Floats


def paralinear(states: ArrayLike, n_states: int = 4) -> Floats:
    """Between the rows of an ``(n_taxa, n_sites)`` array, where −1 is missing.

    A pair whose table has no positive determinant gets NaN.
    """
    rows = np.asarray(states)
    matrix = np.zeros((len(rows), len(rows)))
    for first, second in itertools.permutations(range(len(rows)), 2):
        table = np.zeros((n_states, n_states))
        for a, b in zip(rows[first], rows[second], strict=True):
            if a >= 0 and b >= 0:
                table[a, b] += 1
        margins = table.sum(axis=0).prod() * table.sum(axis=1).prod()
        ratio = np.linalg.det(table) / np.sqrt(margins) if margins else 0
        matrix[first, second] = -np.log(ratio) / n_states if ratio > 0 else np.nan
    return matrix
