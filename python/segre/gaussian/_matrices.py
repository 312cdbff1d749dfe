"""Covariance matrices: checks that name the cause, and the algebra that all fits share."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack

from segre._core.arrays import Floats, as_floats
from segre._core.errors import InputError
from segre._core.wording import listing

# A variable with no more than this share of its variance left is a function of the others.
EXPLAINED = 1e-12
# With singular data, a residual variance that falls below this share is on its way to zero.
VANISHING = 1e-6
# What single precision, or a file's six digits, leave of a symmetric matrix's symmetry.
_ASYMMETRY = 1e-5
_NEGATIVE = 1e-9


def block(matrix: Floats, rows: Any, columns: Any = None) -> Floats:
    part: Floats = matrix.take(rows, axis=0).take(rows if columns is None else columns, axis=1)
    return part


def rescaled(covariance: Floats, scale: Floats) -> Floats:
    """The covariance of the variables times `scale`."""
    return covariance * np.outer(scale, scale)


def spreads(covariance: Floats) -> Floats:
    """The standard deviations, with 1 for a constant, so that one may divide by them."""
    variances = np.diagonal(covariance)
    return np.sqrt(np.where(variances > 0, variances, 1))


def standardised(covariance: Floats) -> Floats:
    return rescaled(covariance, 1 / spreads(covariance))


def symmetric(matrix: NDArray[Any]) -> Floats:
    return np.asarray(matrix / 2 + matrix.T / 2, np.float64)


def inverse(matrix: Floats) -> tuple[Floats, float] | None:
    """The inverse and the log-determinant of a symmetric matrix, if it is positive definite."""
    root, failure = lapack.dpotrf(matrix.T, lower=True)
    if failure or not np.isfinite(log_determinant := 2 * np.log(np.diagonal(root)).sum()):
        return None
    lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
    whole = np.add(lower, lower.T, order="C")
    np.fill_diagonal(whole, np.diagonal(lower))
    return whole, float(log_determinant)


def pivoted_root(correlation: Floats, tolerance: float = EXPLAINED) -> tuple[Floats, NDArray[Any]]:
    """A Cholesky factor with as many columns as the rank, and the variables of its rows."""
    root, order, rank, _ = lapack.dpstrf(correlation.T, tol=tolerance, lower=True)
    return np.tril(root[:, :rank]), order - 1


def collinear(correlation: Floats, tolerance: float = EXPLAINED) -> list[int]:
    """Some variables of which one is a linear function of the others; none if there are none."""
    root, order = pivoted_root(correlation, tolerance)
    if (rank := root.shape[1]) == len(correlation):
        return []
    weights = np.linalg.solve(root[:rank].T, root[rank])
    return sorted([int(order[rank]), *order[:rank][np.abs(weights) > 1e-6].tolist()])


def is_semidefinite(covariance: Floats) -> bool:
    lifted = standardised(covariance) + _NEGATIVE * np.eye(len(covariance))
    return not lapack.dpotrf(lifted)[1]


def as_square(values: ArrayLike, argument: str) -> Floats:
    matrix = as_floats(values, argument, finite=True)
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise InputError(f"{argument} has shape {matrix.shape}; give a square matrix")
    return matrix


def as_covariance(
    matrix: Floats, argument: str, names: Sequence[Hashable], *, singular: bool = False
) -> Floats:
    """A symmetric copy of a positive definite matrix, or of a semidefinite one if `singular`."""
    variances, problem = np.diagonal(matrix), f"{argument} is not positive definite"
    if (wrong := variances < 0 if singular else variances <= 0).any():
        at = int(wrong.argmax())
        raise InputError(f"{problem}: the variance of {names[at]!r} is {variances[at]:g}")
    correlation = standardised(matrix)
    if (wrong := np.abs(correlation - correlation.T) > _ASYMMETRY).any():
        i, j = divmod(int(wrong.argmax()), len(matrix))
        raise InputError(
            f"{argument} is not symmetric: it has {matrix[i, j]:g} and {matrix[j, i]:g} for "
            f"{names[i]!r} and {names[j]!r}; fill both triangles alike"
        )
    matrix, correlation = symmetric(matrix), symmetric(correlation)
    if not is_semidefinite(matrix):
        raise InputError(f"{problem}: {_impossible(correlation, names)}")
    if not singular and (tied := collinear(correlation)):
        among = listing([names[at] for at in tied])
        raise InputError(f"{problem}: one of {among} is a linear function of the rest; remove it")
    return matrix


def _impossible(correlation: Floats, names: Sequence[Hashable]) -> str:
    i, j = divmod(int(np.abs(np.triu(correlation, 1)).argmax()), len(correlation))
    if abs(correlation[i, j]) > 1:
        return f"{names[i]!r} and {names[j]!r} would have correlation {correlation[i, j]:.7g}"
    values, vectors = np.linalg.eigh(correlation)
    weights = np.abs(vectors[:, 0])
    among = listing([names[at] for at in np.flatnonzero(weights > weights.max() / 4).tolist()])
    return (
        f"its correlations have the eigenvalue {values[0]:.3g}, mostly along {among}; "
        "compute all entries from the same rows, and round them less"
    )
