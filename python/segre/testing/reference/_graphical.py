"""Products of tables by brute force, on the whole joint table."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from segre._core.arrays import Floats
from segre.discrete import FactorizedDistribution


def log_weights(
    model: FactorizedDistribution, evidence: Mapping[Hashable, int] | None = None
) -> Floats:
    """The logarithm of the product at each joint state, and -inf against `evidence`'s positions."""
    grid = dict(zip(model.variables, np.indices(tuple(model.n_states.values())), strict=True))
    total = np.zeros(tuple(model.n_states.values()))
    for scope, table in model.log_factors:
        total += table[tuple(grid[name] for name in scope)]
    for name, state in (evidence or {}).items():
        total[grid[name] != state] = -np.inf
    return total


def log_partition(
    model: FactorizedDistribution, evidence: Mapping[Hashable, int] | None = None
) -> float:
    return float(np.logaddexp.reduce(log_weights(model, evidence), axis=None))


def marginal(
    model: FactorizedDistribution,
    variables: Sequence[Hashable],
    evidence: Mapping[Hashable, int] | None = None,
) -> Floats:
    joint = np.exp(log_weights(model, evidence) - log_partition(model, evidence))
    return _margin(joint, [model.variables.index(name) for name in variables])


def proportional_fit(counts: Floats, facets: Sequence[Sequence[int]], n_cycles: int) -> Floats:
    """The fitted table of a hierarchical model."""
    fitted = np.full(counts.shape, counts.sum() / counts.size)
    for facet in list(facets) * n_cycles:
        others = tuple(axis for axis in range(counts.ndim) if axis not in facet)
        wanted, found = (table.sum(axis=others, keepdims=True) for table in (counts, fitted))
        fitted *= np.divide(wanted, found, out=np.zeros_like(found), where=found > 0)
    return fitted


def dependence(slices: Floats) -> tuple[float, float, int]:
    """G², X² and the degrees of freedom of independence within each of a stack of tables."""
    ratio, pearson, freedom = 0.0, 0.0, 0
    for whole in slices:
        table = whole[whole.any(axis=1)][:, whole.any(axis=0)]
        if table.size:
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
            ratio += 2 * (table * np.log(np.where(table > 0, table / expected, 1))).sum()
            pearson += ((table - expected) ** 2 / expected).sum()
            freedom += (table.shape[0] - 1) * (table.shape[1] - 1)
    return ratio, pearson, freedom


def _margin(table: Floats, keep: Sequence[int]) -> Floats:
    leading = np.moveaxis(table, keep, range(len(keep)))
    return np.asarray(leading.sum(axis=tuple(range(len(keep), table.ndim))))
