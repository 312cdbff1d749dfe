"""Tests of independence and of Gaussianity, from the cumulants that each makes zero."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import (
    RandomState,
    as_generator,
    as_integer,
    as_list,
    as_repeats,
    check_choice,
)
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.fitting import chi_squared_tail
from segre._core.labels import column_label, variable_index
from segre._core.rounds import repeat
from segre._core.stored import Stored
from segre.moments._estimates import estimate_cumulants
from segre.moments._samples import Samples
from segre.moments._sums import require_room
from segre.moments._whitening import standardize, whitened
from segre.tensor._packing import ascending_indices, packed_size

MAX_TEST_ORDER = 8
_LEAST_PILOTS = 20
# Statistics that differ by rounding alone are ties, which count against significance.
_TIE = 1e-10


@dataclass(frozen=True)
class Significance(Stored):
    """The outcome of a test. A small `pvalue` is evidence against the `null` hypothesis."""

    __module__ = "segre.moments"

    null: str
    statistic: float
    pvalue: float
    #: The simulated or permuted data sets behind `pvalue`; 0 for an asymptotic one.
    n_resamples: int


def independence_test(
    x: ArrayLike,
    groups: Iterable[Iterable[int | str] | int | str] | None = None,
    *,
    order: int = 4,
    n_resamples: int = 999,
    rng: RandomState = None,
) -> Significance:
    """Test that groups of variables are mutually independent, by their cross cumulants.

    Each group is whitened, and each entry of order 2 to `order` that spans groups is divided by
    its spread under permutation. The statistic sums their squares, each order's over the root of
    their number. Permuting each group's rows makes the p-value exact for independent samples of
    any distribution. Dependence that shows only above `order` goes unseen.

    Parameters
    ----------
    groups
        Disjoint lists of columns, by position or name. By default each column is a group.
    """
    order = as_integer(order, "order", low=2, high=MAX_TEST_ORDER)
    samples, generator, orders = Samples(x), as_generator(rng), range(2, order + 1)
    members = _as_groups(groups, samples)
    group_of = np.repeat(np.arange(len(members)), [len(group) for group in members])
    require_room(len(group_of), orders, copies=2 * order + 3)
    n_resamples = as_repeats(n_resamples, "n_resamples")
    values = samples.loaded()
    used = [column for group in members for column in group]
    standard = np.empty_like(values)
    standard[:, used] = standardize(values[:, used], samples.names, used)[0]
    parts = [whitened(standard, group, samples.names) for group in members]

    spans = {}
    for r in orders:
        groups_at = group_of[ascending_indices(len(group_of), r)]
        spans[r] = groups_at[:, 0] != groups_at[:, -1]

    def squares(*, permuted: bool) -> Floats:
        others = map(generator.permutation, parts[1:]) if permuted else parts[1:]
        found = estimate_cumulants(Samples(np.hstack([parts[0], *others])), orders)
        return np.concatenate([found[r].packed[spans[r]] ** 2 for r in orders])

    # Permutations of their own set the scales, which thus favour no arrangement in the ranking.
    n_pilots = max(n_resamples // 5, _LEAST_PILOTS)
    counts = [span.sum() for span in spans.values()]
    variances = np.zeros(sum(counts))

    def pilot() -> None:
        variances[:] += squares(permuted=True) / n_pilots

    repeat("scaling cumulants", n_pilots, pilot)
    weights = np.repeat(np.power(counts, -0.5), counts) / np.maximum(variances, np.finfo(float).eps)
    null = repeat("permuting", n_resamples, lambda: (weights * squares(permuted=True)).sum())
    return _ranked("independence", np.array([(weights * squares(permuted=False)).sum(), *null]))


def gaussianity_test(
    x: ArrayLike,
    *,
    order: int = 4,
    method: Literal["simulation", "asymptotic"] = "simulation",
    n_resamples: int = 999,
    rng: RandomState = None,
) -> Significance:
    """Test that the variables are jointly Gaussian, by their cumulants from order 3 to `order`.

    The statistic sums ``n / r!`` times the squared norm of the whitened data's cumulant of each
    order r; for one variable and order 4 it is Jarque and Bera's. No affine map changes it, so
    simulating standard Gaussians gives an exact p-value. The ``"asymptotic"`` method compares
    it with chi-squared instead, which is instant but needs thousands of samples.
    """
    order = as_integer(order, "order", low=3, high=MAX_TEST_ORDER)
    check_choice(method, "method", ("simulation", "asymptotic"))
    samples, generator, orders = Samples(x), as_generator(rng), range(3, order + 1)
    n_resamples = as_repeats(n_resamples, "n_resamples")
    require_room(samples.dim, orders, copies=4)

    def statistic(standard: Floats) -> float:
        white = Samples(whitened(standard, range(samples.dim), samples.names))
        found = estimate_cumulants(white, orders).items()
        return len(standard) * sum(k.inner(k) / math.factorial(r) for r, k in found)

    values = samples.loaded()
    observed = statistic(standardize(values, samples.names)[0])
    if method == "asymptotic":
        pvalue = chi_squared_tail(observed, sum(packed_size(samples.dim, r) for r in orders))
        return Significance("Gaussianity", observed, pvalue, 0)
    null = repeat("simulating", n_resamples, lambda: statistic(generator.normal(size=values.shape)))
    return _ranked("Gaussianity", np.array([observed, *null]))


def _ranked(null: str, statistics: Floats) -> Significance:
    """The share of the statistics that reach the first, which is the observed one."""
    pvalue = np.mean(statistics >= statistics[0] - _TIE * (1 + statistics[0]))
    return Significance(null, float(statistics[0]), float(pvalue), len(statistics) - 1)


def _as_groups(groups: object, samples: Samples) -> list[list[int]]:
    given = range(samples.dim) if groups is None else as_list(groups)
    members = [
        [variable_index(key, samples.names, samples.dim, "groups") for key in as_list(group)]
        for group in given
    ]
    if len(members) < 2 or not all(members):
        raise InputError(f"the groups are {members}; give two or more, none of them empty")
    used = [column for group in members for column in group]
    if repeated := [column for column in used if used.count(column) > 1]:
        raise InputError(
            f"groups has {column_label(repeated[0], samples.names)} twice; give it once"
        )
    return members
