"""The linear map that gives samples the identity as their covariance."""

from collections.abc import Sequence

import numpy as np

from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.labels import Names, column_label
from segre.moments._estimates import cumulant

# An eigenvalue of the correlations below this share of the largest is rounding, or nearly so.
_SINGULAR = 1e-13
_MOST_NAMED = 6


def standardize(
    values: Floats, names: Names, columns: Sequence[int] | None = None
) -> tuple[Floats, Floats, Floats]:
    """New samples of mean 0 and variance 1, with the means and the standard deviations."""
    require_more_samples(len(values), 2)
    mean = cumulant(values, 1).packed
    centred = values - mean
    low, high = centred.min(axis=0), centred.max(axis=0)
    if (constant := low == high).any():
        column = (columns or range(len(mean)))[int(constant.argmax())]
        raise InputError(f"{column_label(column, names)} of x is constant; drop it")
    # Dividing by the range first keeps the squares from overflowing or vanishing.
    centred /= high - low
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    centred /= spread
    return centred, mean, spread * (high - low)


def inverse_root(correlation: Floats, columns: Sequence[int], names: Names, remedy: str) -> Floats:
    """The symmetric whitening matrix of standardised `columns`, unless they are collinear."""
    variances, axes = np.linalg.eigh(correlation)
    if numerical_rank(variances) < len(variances):
        loadings = np.abs(axes[:, 0])
        involved = np.flatnonzero(loadings > 1e-4 * loadings.max())
        labels = [column_label(columns[index], names) for index in involved[:_MOST_NAMED]]
        more = " and others" * (len(involved) > _MOST_NAMED)
        raise InputError(f"{', '.join(labels)}{more} of x are collinear; {remedy}")
    root: Floats = (axes / np.sqrt(variances)) @ axes.T
    return root


def numerical_rank(variances: Floats) -> int:
    return int((variances > _SINGULAR * variances.max()).sum())


def require_more_samples(n_samples: int, needed: int) -> None:
    if n_samples < needed:
        raise InputError(
            f"x has {n_samples} samples; give at least {needed}, as (n_samples, n_variables)"
        )


def whitened(standard: Floats, columns: Sequence[int], names: Names) -> Floats:
    """These standardised columns with their correlations removed."""
    require_more_samples(len(standard), len(columns) + 2)
    chosen = standard[:, columns]
    return chosen @ inverse_root(cumulant(chosen, 2).to_dense(), columns, names, "drop one")
