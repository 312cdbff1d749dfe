"""Split scores, subflattenings and Eriksson's tree from a dense tensor, by NumPy's SVD."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from scipy.linalg import hadamard, helmert

from segre._core.arrays import Floats
from segre.testing.reference._tensor import flatten


def relative_rank_distance(matrix: Floats, rank: int) -> float:
    """The norm of the singular values after the first `rank`, over that of all; NaN for zero."""
    if not matrix.any():
        return math.nan
    values = np.linalg.svd(matrix, compute_uv=False)
    return float(np.linalg.norm(values[rank:]) / np.linalg.norm(values))


def split_score(t: Floats, side: Iterable[int], rank: int = 4) -> float:
    """The distance of the flattening along `side` from `rank`, over its norm."""
    return relative_rank_distance(flatten(t, list(side)), rank)


def subflattening(t: Floats, rows: Iterable[int]) -> Floats:
    """Transform the whole flattening, and keep what has at most one non-constant character."""
    k, side = len(t), list(rows)
    characters = hadamard(k) if k & (k - 1) == 0 else helmert(k, full=True) * math.sqrt(k)

    def transform(n_taxa: int) -> Floats:
        kept = [0, *(c * k**place for place in reversed(range(n_taxa)) for c in range(1, k))]
        whole: Floats = np.ones((1, 1))
        for _ in range(n_taxa):
            whole = np.asarray(np.kron(whole, characters), np.float64)
        return whole[kept]

    frequencies = flatten(t / t.sum(), side)
    return transform(len(side)) @ frequencies @ transform(t.ndim - len(side)).T


def eriksson_splits(t: Floats, rank: int = 4) -> set[frozenset[int]]:
    """Each join's side without axis 0. A tie goes to the first pair."""
    taxa = frozenset(range(t.ndim))
    clusters, sides = [frozenset([taxon]) for taxon in taxa], set()
    while len(clusters) > 3:
        unions = (a | b for a, b in itertools.combinations(clusters, 2))
        best = min(unions, key=lambda union: split_score(t, union, rank))
        clusters = [cluster for cluster in clusters if not cluster <= best] + [best]
        sides.add(taxa - best if 0 in best else best)
    return sides
