"""What the fits of graphical models share: the result, EM, and the saturated model."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from segre._core.arguments import as_integer, as_number
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.results import FrozenArrays, InformationCriteria
from segre._core.runtime import progress, report, require_memory, runtime
from segre._native import graphical as native
from segre.discrete._factorized import FactorizedDistribution, Scopes
from segre.discrete._samples import Samples
from segre.discrete._variables import Variables

_Model = TypeVar("_Model", bound=FactorizedDistribution)

# With missing values, the saturated model needs an EM of its own on the whole table.
MOST_SATURATED_CELLS = 4096
# EM never leaves a zero, so an extrapolated entry stops here.
_FLOOR = 1e-30
# EM holds about this many copies of the tables.
_N_COPIES = 16


@dataclass(frozen=True, eq=False)
class GraphicalFit(FrozenArrays, InformationCriteria, Generic[_Model]):
    """A fitted Bayesian network, Markov chain, Markov random field or hierarchical model.

    Attributes
    ----------
    model, log_likelihood
        The fitted model, and the total log-probability of the samples under it.
    iterations, converged
        Of EM or of proportional fitting. Counting takes none.
    n_samples
        The total weight of the samples. For a Markov chain, each state shown is one.
    n_parameters
        The free parameters. With hidden variables the model's dimension may be lower.
    deviance
        G²: twice the log-likelihood by which the saturated model of the observed variables does
        better. It is NaN if values are missing from a table of more than 4,096 cells.
    degrees_of_freedom
        The saturated model's parameters less `n_parameters`, with no allowance for empty cells.
    """

    __module__ = "segre.discrete"

    model: _Model
    log_likelihood: float
    iterations: int
    converged: bool
    n_samples: float
    n_parameters: int
    deviance: float
    degrees_of_freedom: int = field(repr=False)

    @property
    def pvalue(self) -> float:
        """Of the deviance, by the chi-squared approximation, which needs well-filled cells."""
        is_testable = 0 <= self.degrees_of_freedom < 1e300
        return chi_squared_tail(self.deviance, self.degrees_of_freedom) if is_testable else math.nan


def chi_squared_tail(statistic: float, degrees_of_freedom: int) -> float:
    from scipy.special import chdtrc  # Slow to import.

    return float(chdtrc(float(degrees_of_freedom), statistic)) if degrees_of_freedom else 1.0


class Stopping(NamedTuple):
    tolerance: float
    max_iterations: int


def as_stopping(tolerance: float, max_iterations: int) -> Stopping:
    limit = as_integer(max_iterations, "max_iterations", low=1, high=2**62)
    return Stopping(as_number(tolerance, "tolerance"), limit)


class Ascent(NamedTuple):
    values: Floats
    objective: float
    iterations: int
    converged: bool


class _Step(NamedTuple):
    values: Floats
    objective: float
    improved: Floats


# From tables, their objective for each sample and better tables.
Update = Callable[[Floats], tuple[float, Floats]]


def best_ascent(
    update: Update,
    normalized: Callable[[Floats], Floats],
    starts: Iterable[Floats],
    stopping: Stopping,
) -> Ascent:
    """EM from each start, with Varadhan and Roland's squared extrapolation."""

    def step(values: Floats) -> _Step:
        with progress(None):
            return _Step(values, *update(values))

    def iterate(first: _Step) -> _Step:
        second = step(first.improved)
        origin, middle, end = np.sqrt([first.values, second.values, second.improved])
        slope, bend = middle - origin, end - 2 * middle + origin
        stride = math.sqrt(slope @ slope / max(bend @ bend, _FLOOR))
        for shrunk in (stride, (stride + 1) / 4, (stride + 5) / 16):
            if shrunk > 1:
                leap = np.square(origin + 2 * shrunk * slope + shrunk**2 * bend)
                leap = np.where(second.improved > 0, np.maximum(leap, _FLOOR), 0)
                settled = step(step(normalized(leap)).improved)
                if settled.objective >= second.objective:
                    return settled
        return step(second.improved)

    def climb(start: Floats) -> Ascent:
        current = step(start)
        if current.objective == -math.inf:
            raise InputError("the start gives a row of x no probability; give one without zeros")
        for done in range(1, stopping.max_iterations + 1):
            following = iterate(current)
            gain = following.objective - current.objective
            current = following if gain > 0 else current
            if gain <= stopping.tolerance:
                return Ascent(current.values, current.objective, done, True)
            report("EM", done, stopping.max_iterations)
        return Ascent(current.values, current.objective, stopping.max_iterations, False)

    return max(map(climb, starts), key=lambda ascent: ascent.objective)


def table_sizes(variables: Variables, scopes: Scopes) -> list[int]:
    sizes = [math.prod(variables.shape(scope)) for scope in scopes]
    largest = variables.named(scopes[sizes.index(max(sizes))])
    what = f"fitting the tables, of which the largest is that of {largest!r:.200},"
    require_memory(8 * _N_COPIES * sum(sizes), what, "use fewer states or edges")
    return sizes


def total_weight(samples: Samples) -> float:
    if not (total := float(samples.weights.sum())):
        raise InputError("x has no rows, or only rows of weight 0; give at least one")
    return total


def is_hidden(samples: Samples) -> NDArray[np.bool]:
    """For each variable, whether no row shows it."""
    return np.asarray(~(samples.rows >= 0).any(axis=0, where=samples.weights[:, None] > 0))


def saturated(samples: Samples) -> tuple[float, int]:
    """The best log-likelihood of any distribution of the observed variables, and its cells."""
    shown, used = np.flatnonzero(~is_hidden(samples)), samples.weights > 0
    shape, weights = samples.variables.shape(shown.tolist()), samples.weights[used]
    rows = np.ascontiguousarray(samples.rows[np.ix_(used, shown)])
    # Powers, because a running product of a million variables would take quadratic time.
    n_cells: int = math.prod(k**count for k, count in Counter(shape).items())
    if not len(shown):
        return 0.0, 1
    if rows.min() >= 0:
        if n_cells < 2**62 and len(shape) < 32:
            keys = np.ravel_multi_index(tuple(rows.T), shape)
        else:
            keys = rows.view(np.dtype((np.void, rows.strides[0]))).reshape(-1)
        return own_log_likelihood(np.bincount(np.unique_inverse(keys)[1], weights)), n_cells
    if n_cells > MOST_SATURATED_CELLS:
        return math.nan, n_cells

    def model_of(values: Floats) -> native.Model:
        return native.Model(shape, [range(len(shape))], values, False, None)

    uniform, total = np.full(n_cells, 1 / n_cells), float(weights.sum())
    cases = native.Cases(runtime(), model_of(uniform), rows.reshape(-1), weights / total)

    def update(values: Floats) -> tuple[float, Floats]:
        counts = np.empty(n_cells)
        return cases.expect(runtime(), model_of(values), counts), counts

    best = best_ascent(update, lambda table: table / table.sum(), [uniform], Stopping(1e-10, 1000))
    return total * best.objective, n_cells


def own_log_likelihood(counts: NDArray[Any]) -> float:
    """Of counts under their own frequencies."""
    positive = counts[counts > 0]
    return float(positive @ (np.log(positive) - math.log(positive.sum())))


def result(
    model: _Model,
    ascent: Ascent,
    n_samples: float,
    best: tuple[float, int],
    method: str,
) -> GraphicalFit[_Model]:
    """`ascent.objective` is the total log-likelihood, and `best` what `saturated` gives."""
    if not ascent.converged:
        message = f"{method} did not converge in {ascent.iterations} iterations"
        warnings.warn(f"{message}; raise max_iterations", RuntimeWarning, stacklevel=3)
    n_parameters = model.n_parameters
    deviance = float(np.maximum(2 * (best[0] - ascent.objective), 0))
    return GraphicalFit(
        model, *ascent[1:], n_samples, n_parameters, deviance, best[1] - 1 - n_parameters
    )
