"""Conditional independence of discrete variables: exactly, statistically, and to learn a graph."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import as_number, check_choice
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.fitting import chi_squared_tail
from segre._core.runtime import runtime
from segre._native import graphical as native
from segre.discrete._factorized import FactorizedDistribution
from segre.discrete._fitting import total_weight
from segre.discrete._samples import Data, Samples, as_table, column_names, is_frame, select
from segre.discrete._variables import Variables
from segre.graphs import EssentialGraph, IndependenceTest, pc_algorithm
from segre.tensor import marginal, rank_distance

Statistic: TypeAlias = Literal["deviance", "pearson"]
_Sets: TypeAlias = Sequence[Sequence[int]]

_SIDES = ("index", "columns")


def is_independent(
    t: ArrayLike | FactorizedDistribution, a: Any, b: Any, given: Any = (), *, rtol: float = 1e-9
) -> bool:
    """Whether `a` is independent of `b` given `given`, exactly.

    That is so if, for each state of `given`, the table of `a` by `b` has rank at most one.

    Parameters
    ----------
    t
        A tensor of probabilities, which need not sum to 1, or a model.
    a, b, given
        Each an axis or several; for a model, its variables. The rest are summed out.
    rtol
        How far each table may be from rank one, relative to its own Frobenius norm.

    Examples
    --------
    >>> parity = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> is_independent(parity, 0, 1), is_independent(parity, 0, 1, given=2)
    (True, False)
    """
    rtol = as_number(rtol, "rtol")
    if isinstance(t, FactorizedDistribution):
        variables = t._variables
        first, second, rest = _disjoint(variables, a, b, given)
        table = t.tensor(list(variables.named([*rest, *first, *second])))
    else:
        variables = _axes(whole := as_table(t, "t"))
        first, second, rest = _disjoint(variables, a, b, given)
        table = marginal(whole, [*rest, *first, *second])
    slices = table.reshape(-1, *(math.prod(variables.shape(side)) for side in (first, second)))
    peaks = slices.max(axis=(1, 2))
    slices = slices[peaks > 0] / peaks[peaks > 0, None, None]
    return bool((rank_distance(slices, 1) <= rtol * np.linalg.norm(slices, axis=(1, 2))).all())


def independence_test(
    counts: Any,
    a: Any,
    b: Any,
    given: Any = (),
    *,
    statistic: Statistic = "deviance",
    weights: ArrayLike | None = None,
) -> IndependenceTest:
    """Test whether `a` is independent of `b` given `given`, by the chi-squared approximation.

    The degrees of freedom count only the rows and columns of each slice that are not empty. With
    none left the data say nothing, and the p-value is 1.

    Parameters
    ----------
    counts
        A contingency table, whose variables are its axes; `count_table` makes one from an array of
        samples. Or samples in a data frame or ``{variable: column}``, of which those that miss one
        of these variables are left out.
    a, b, given
        Each a variable or several.
    statistic
        ``"deviance"`` for the likelihood ratio G², or ``"pearson"`` for X².
    weights
        How many times each row of a data frame counts.

    Examples
    --------
    >>> test = independence_test([[30, 10], [20, 40]], 0, 1)
    >>> round(test.statistic, 3), test.degrees_of_freedom, test.pvalue < 1e-4
    (17.261, 1, True)
    """
    if is_frame(counts):
        variables = Variables(names := column_names(counts), [()] * len(names))
        # A cross-tabulation names both its axes, and its columns may well be 0 and 1.
        is_crossed = all(getattr(getattr(counts, side, None), "name", None) for side in _SIDES)
        if all(type(axis) is int and (is_crossed or axis not in names) for axis in (a, b)):
            remedy = "name its columns by strings, or for a table of counts give its .to_numpy()"
            raise InputError(f"counts is a data frame, whose rows are samples; {remedy}")
        sets = _disjoint(variables, a, b, given)
        used = [variable for members in sets for variable in members]
        samples = select(counts, list(variables.named(used)), None, weights)
    else:
        if weights is not None:
            raise InputError("counts is a table, which has no rows to weigh; leave weights out")
        variables = _axes(table := as_table(counts, "counts"))
        sets = _disjoint(variables, a, b, given)
        used = [variable for members in sets for variable in members]
        table = marginal(table, used)
        kept = Variables(used, map(range, table.shape))
        samples = Samples(kept, np.argwhere(table).astype(np.int32), table[table > 0])
    return _Tester(samples, statistic)([[used.index(v) for v in members] for members in sets])


def learn_essential_graph(
    x: Data,
    *,
    alpha: float = 0.05,
    max_given: int | None = None,
    statistic: Statistic = "deviance",
    weights: ArrayLike | None = None,
) -> EssentialGraph:
    """Learn the essential graph of a DAG from samples, by the order-independent PC algorithm.

    Parameters
    ----------
    x, weights
        As for `fit_bayesian_network`. Each column is a node, and an array's are named 0, 1, ...
    alpha, max_given
        As for `segre.graphs.pc_algorithm`.
    statistic
        As for `independence_test`.
    """
    samples = select(x, None, None, weights)
    tester, index = _Tester(samples, statistic), samples.variables.index

    def test(a: Any, b: Any, given: tuple[Any, ...]) -> IndependenceTest:
        return tester([[index[a]], [index[b]], [index[name] for name in given]])

    return pc_algorithm(samples.variables.names, test, alpha=alpha, max_given=max_given)


class _Tester:
    def __init__(self, samples: Samples, statistic: Statistic) -> None:
        check_choice(statistic, "statistic", ("deviance", "pearson"))
        total_weight(samples)
        self._statistic, self._runtime = statistic, runtime()
        self._data = samples.rows.T.ravel(), samples.variables.n_states, samples.weights

    def __call__(self, sets: _Sets) -> IndependenceTest:
        ratio, pearson, freedom = native.dependence(self._runtime, *self._data, sets)
        statistic = ratio if self._statistic == "deviance" else pearson
        return IndependenceTest(statistic, freedom, chi_squared_tail(statistic, freedom))


def _axes(table: Floats) -> Variables:
    variables = Variables(range(table.ndim), map(range, table.shape))
    variables.index.update({axis - table.ndim: axis for axis in range(table.ndim)})
    return variables


def _disjoint(variables: Variables, a: Any, b: Any, given: Any) -> _Sets:
    sets = [variables.positions(*pair) for pair in [(a, "a"), (b, "b"), (given, "given")]]
    first, second, rest = map(set, sets)
    if shared := first & second | rest & (first | second):
        name = variables.names[min(shared)]
        raise InputError(f"{name!r} is in two of a, b and given; put it in one")
    if not first or not second:
        raise InputError(f"a is {a!r} and b is {b!r}; give at least one variable in each")
    return sets
