"""The products and fits of CP models and Gaussian mixtures, entry by entry."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from segre._core.arrays import Floats


def mttkrp(t: Floats, factors: Sequence[Floats], axis: int) -> Floats:
    """Add each entry, times the other factors' rows at its indices, to its own row."""
    out = np.zeros_like(factors[axis])
    for index in np.ndindex(t.shape):
        rows = [factors[other][at] for other, at in enumerate(index) if other != axis]
        out[index[axis]] += t[index] * math.prod(rows)
    return out


def alternating_sweep(t: Floats, factors: Sequence[Floats], mask: Floats) -> list[Floats]:
    """Replace each row of each factor in turn by its least-squares fit to the observed entries."""
    new = [factor.copy() for factor in factors]
    for axis, size in enumerate(t.shape):
        for row in range(size):
            seen = [index for index in np.ndindex(t.shape) if index[axis] == row and mask[index]]
            design = [
                math.prod(new[other][at] for other, at in enumerate(index) if other != axis)
                for index in seen
            ]
            new[axis][row] = np.linalg.lstsq(design, [t[index] for index in seen])[0]
    return new


def is_supermodular(t: Floats, slack: float = 1e-12) -> bool:
    """Whether, for some order of each axis, ``t[i] t[j] <= t[min(i, j)] t[max(i, j)]`` always."""
    pairs = list(itertools.combinations(np.ndindex(t.shape), 2))
    for orders in itertools.product(*(itertools.permutations(range(size)) for size in t.shape)):
        p = t[np.ix_(*orders)]
        if all(
            p[i] * p[j] <= p[tuple(map(min, i, j))] * p[tuple(map(max, i, j))] + slack
            for i, j in pairs
        ):
            return True
    return False


def mixture_step(
    x: Floats, counts: Floats, weights: Floats, means: Floats, variances: Floats
) -> tuple[float, Floats, Floats, Floats]:
    """The log-likelihood of spherical Gaussians, and their parameters after one EM step."""
    dim = x.shape[1]
    squares = ((x[:, None] - means) ** 2).sum(axis=2)
    joint = np.log(weights) - dim / 2 * np.log(2 * math.pi * variances) - squares / (2 * variances)
    logs = np.logaddexp.reduce(joint, axis=1)
    shares = counts[:, None] * np.exp(joint - logs[:, None])
    totals = shares.sum(axis=0)
    centres = shares.T @ x / totals[:, None]
    spreads = (shares * ((x[:, None] - centres) ** 2).sum(axis=2)).sum(axis=0) / (dim * totals)
    return float(counts @ logs), totals / totals.sum(), centres, spreads
