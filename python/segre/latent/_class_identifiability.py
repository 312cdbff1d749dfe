"""Whether a latent class model's parameters are unique, and how many of them count."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from segre._core.arrays import Floats
from segre.decompose import uniqueness
from segre.decompose._grouping import three_groups
from segre.discrete._identifiability import (
    RANK_TOLERANCE,
    Identifiability,
    by_rank,
    too_many_parameters,
)
from segre.latent._simplex import normalised
from segre.tensor._jacobian import LARGEST_JACOBIAN, jacobian_rank

# EM leaves parameters about this far from their limit, so closer ones may be equal.
_RESOLUTION = 1e-7


def n_parameters(sizes: Sequence[int], k: int) -> int:
    return k * (1 + sum(sizes) - len(sizes)) - 1


def identifiability(weights: Floats, profiles: Sequence[Floats]) -> Identifiability:
    sizes, k = [profile.shape[1] for profile in profiles], len(weights)
    n_free, n_cells = n_parameters(sizes, k), math.prod(sizes)
    if k == 1:
        return Identifiability("identifiable", "there is one class")
    if weights.min() < _RESOLUTION**2:
        return Identifiability("not identifiable", f"class {weights.argmin()} is empty")
    if n_free >= n_cells:
        return too_many_parameters(n_free, n_cells)
    certificate = uniqueness((weights, [profile.T for profile in profiles]), rtol=_RESOLUTION)
    if certificate:
        return Identifiability("identifiable", certificate.reason)
    if (rank := jacobian_rank(_tangents(profiles), (n_free, n_cells), _RESOLUTION)) is None:
        is_refuted = certificate.verdict == "not unique"
        return Identifiability(
            "not identifiable" if is_refuted else "undecided", certificate.reason
        )
    return by_rank(rank, n_free)


def dimension(sizes: Sequence[int], k: int) -> int:
    """Of the set of tables with `k` classes; its expected value if that is too costly to test."""
    # Along each axis a table lies in a subspace, whose choice is counted apart from the core.
    n_cells = math.prod(sizes)
    ranks = [min(k, size, n_cells // size) for size in sizes]
    subspaces = sum(rank * (size - rank) for rank, size in zip(ranks, sizes, strict=True))
    return subspaces + _core_dimension([rank for rank in ranks if rank > 1], k)


def _core_dimension(sizes: Sequence[int], k: int) -> int:
    expected = min(n_parameters(sizes, k), math.prod(sizes) - 1)
    if len(sizes) < 3 or expected * math.prod(sizes) > LARGEST_JACOBIAN:
        return expected
    states = (math.prod(sizes[at] for at in group) for group in three_groups(sizes, k))
    if sum(min(k, count) for count in states) >= 2 * k + 2:
        return expected
    rng = np.random.default_rng(0)
    tangents = _tangents(normalised(rng.gamma(0.7, size=(k, size))) for size in sizes)
    found = jacobian_rank(tangents, (n_parameters(sizes, k), math.prod(sizes)), RANK_TOLERANCE)
    return expected if found is None else found


def _tangents(profiles: Iterable[Floats]) -> Iterator[Floats]:
    """By Terracini's lemma the tangent space is the sum of the classes' own.

    This closed form is far cheaper than the differences that a general tree needs.
    """
    for rows in zip(*profiles, strict=True):
        for free in range(len(rows)):
            product: Floats = np.ones((1, 1))
            for at, row in enumerate(rows):
                product = np.kron(product, np.eye(len(row)) if at == free else row)
            yield product
