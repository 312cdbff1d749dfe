"""Quartet FM (Reaz, Bayzid and Rahman 2014) in NumPy: the assembly that ours must match.

It halves the taxa by Fiduccia–Mattheyses passes on satisfied minus violated quartets, and recurses
with a dummy taxon standing for the other half.
"""

import numpy as np
from numpy.typing import NDArray

from segre._core.arrays import Floats, Indices

Sides = NDArray[np.bool_]


def quartet_fm(
    clades: list[frozenset[str]], pairs: Indices, weights: Floats
) -> set[frozenset[str]]:
    """The splits for topologies ab|cd given as rows a, b, c, d of indices into `clades`."""
    if len(clades) < 4 or not len(pairs):
        return set()
    sides = _improve(_first_sides(len(clades), pairs, weights), pairs, weights)
    splits = set()
    for half in (sides, ~sides):
        kept = [clade for clade, inside in zip(clades, half, strict=True) if inside]
        dummy = frozenset().union(*clades).difference(*kept)
        renumbered = np.where(half, half.cumsum() - 1, len(kept))
        deferred = half[pairs].sum(axis=1) >= 3
        splits |= {dummy} | quartet_fm(
            [*kept, dummy], renumbered[pairs[deferred]], weights[deferred]
        )
    return splits


def _first_sides(n: int, pairs: Indices, weights: Floats) -> Sides:
    """Each quartet in turn, heaviest first, places those of its taxa that are still free."""
    sides: dict[int, bool] = {}
    for quartet in pairs[np.argsort(-weights, kind="stable")].tolist():
        placed = [sides[taxon] ^ (i > 1) for i, taxon in enumerate(quartet) if taxon in sides]
        for i, taxon in enumerate(quartet):
            sides.setdefault(taxon, (placed or [False])[0] ^ (i > 1))
    return np.array([sides.get(taxon, taxon % 2 == 0) for taxon in range(n)])


def _improve(sides: Sides, pairs: Indices, weights: Floats) -> Sides:
    def score(trial: Sides) -> float:
        if not 2 <= trial.sum() <= len(trial) - 2:
            return -np.inf
        four = trial[pairs]
        return float(
            weights @ ((four.sum(axis=1) == 2) * np.where(four[:, 0] == four[:, 1], 1, -1))
        )

    flips = np.eye(len(sides), dtype=bool)
    while True:
        free, path = list(range(len(sides))), [sides]
        while free:
            taxon = max(free, key=lambda taxon: score(path[-1] ^ flips[taxon]))
            free.remove(taxon)
            path.append(path[-1] ^ flips[taxon])
        best = max(path, key=score)
        if score(best) <= score(sides) + 1e-9:
            return sides
        sides = best
