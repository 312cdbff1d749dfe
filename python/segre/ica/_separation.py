"""Separating sources by making a cumulant diagonal."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import as_integer, check_flags
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.fitting import as_stopping, warn_unconverged
from segre._core.warn import warn
from segre.ica._diagonalize import (
    MAX_ITERATIONS,
    TOLERANCE,
    oblique,
    orthogonal,
    require_slices,
    slices,
)
from segre.ica._whitening import Components, as_source_count, whiten_samples
from segre.moments import cumulant
from segre.moments._samples import Samples

# Standard errors from zero.
_CLEARLY_NONZERO = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Components):
    """Separated sources, by descending cumulant.

    At order 3 each source is skewed to the right; at order 4 its largest loading is positive.
    """

    __module__ = "segre.ica"

    #: The order of the cumulant that was made diagonal.
    order: int
    #: Each source's own cumulant: its skewness at order 3, its excess kurtosis at order 4.
    cumulants: Floats
    #: The sources whose cumulant is no larger than the search would find in Gaussian noise.
    near_gaussian: tuple[int, ...]
    iterations: int
    converged: bool

    @property
    def identifiable(self) -> bool:
        """False if two sources are too close to Gaussian, and so are arbitrary mixtures."""
        return len(self.near_gaussian) < 2


def jade(
    x: ArrayLike,
    n_sources: int | None = None,
    *,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> Separation:
    """Cardoso and Souloumiac's JADE: `cumulant_ica` at order 4. It uses no randomness."""
    return _reported(_separate(Samples(x), 4, n_sources, True, tolerance, max_iterations))


def cumulant_ica(
    x: ArrayLike,
    n_sources: int | None = None,
    *,
    order: int = 4,
    uncorrelated: bool = True,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> Separation:
    """Find sources whose cumulant of order 3 or 4 is diagonal, by diagonalising its slices jointly.

    The sources need not be independent. At most one may have a zero cumulant of this order;
    otherwise this warns, as it does if it fails to converge.

    Parameters
    ----------
    x
        Samples by channels.
    n_sources
        Fewer sources than channels are sought among the leading principal components.
    order
        3 for skewed sources, 4 for heavy or light tails.
    uncorrelated
        Whether the sources' covariance is diagonal too. If not, as under Gaussian noise, the
        cumulant alone decides, which takes more samples, and no source's may be zero.
    tolerance, max_iterations
        The search stops when no step of a sweep exceeds `tolerance`, in radians.
    """
    check_flags(uncorrelated=uncorrelated)
    order = as_integer(order, "order", low=3, high=4)
    return _reported(
        _separate(Samples(x), order, n_sources, uncorrelated, tolerance, max_iterations)
    )


def _separate(
    samples: Samples,
    order: int,
    n_sources: int | None,
    uncorrelated: bool,
    tolerance: float,
    max_iterations: int,
) -> Separation:
    tolerance, limit = as_stopping(tolerance, max_iterations)
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance is {tolerance!r}; give a number between 0 and 1")
    count = as_source_count(n_sources, samples.dim)
    require_slices(count, order, copies=2 if uncorrelated else 8)

    white = whiten_samples(samples, count)
    stack = slices(cumulant(white.sources, order))
    basis, iterations, converged = orthogonal(stack, count, tolerance, limit)
    if not uncorrelated:
        correction, iterations, converged = oblique(stack, count, tolerance, limit)
        basis = correction @ basis

    sources, mixing = basis @ white.sources.T, white.mixing @ np.linalg.inv(basis)
    own, errors = np.array([_cumulant_and_error(source, order) for source in sources]).T
    deciding = own if order == 3 else mixing[np.abs(mixing).argmax(axis=0), np.arange(count)]
    signs = np.where(deciding < 0, -1.0, 1.0)
    own = own * signs**order
    ranked = np.argsort(-own, kind="stable")
    basis = (basis * signs[:, None])[ranked]
    return Separation(
        mixing=(mixing * signs)[:, ranked],
        unmixing=basis @ white.unmixing,
        mean=white.mean,
        sources=white.sources @ basis.T,
        names=white.names,
        order=order,
        cumulants=own[ranked],
        near_gaussian=_near_gaussian((abs(own) / errors)[ranked]),
        iterations=iterations,
        converged=converged,
    )


def _cumulant_and_error(source: Floats, order: int) -> tuple[float, float]:
    """A standardised source's cumulant, and its standard error if the true one were zero."""
    squares, variance = source * source, float(math.factorial(order))
    if order == 4:
        return float(np.mean(squares * squares)) - 3, math.sqrt(variance / len(source))
    # A symmetric source with heavy tails has a far noisier skewness than a Gaussian.
    hermite = source * (squares - 3)
    return float(hermite.mean()), math.sqrt(max(variance, float(hermite.var())) / len(source))


def _near_gaussian(scores: Floats) -> tuple[int, ...]:
    """The largest set of sources whose cumulants, in standard errors, could all be noise.

    Turning k Gaussian sources to their best advantage gives scores of up to about 2 sqrt(k).
    """
    weakest, counts = np.argsort(scores), np.arange(1, len(scores) + 1)
    plausible = scores[weakest] < np.maximum(_CLEARLY_NONZERO, 1 + 2 * np.sqrt(counts))
    return tuple(sorted(weakest[: counts[plausible].max(initial=0)].tolist()))


def _reported(result: Separation) -> Separation:
    if not result.identifiable:
        warn(
            f"sources {list(result.near_gaussian)} are too close to Gaussian at order "
            f"{result.order} to be separated from each other; try more samples, fewer sources, "
            f"or order {7 - result.order}",
            RuntimeWarning,
        )
    if not result.converged:
        warn_unconverged("the separation", result.iterations)
    return result
