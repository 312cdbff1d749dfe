"""Independent component analysis."""

from typing import Any, Self

import numpy as np

from segre._core.arguments import as_integer, as_number
from segre._core.arrays import Floats
from segre.estimators._base import Transformer, dimension, varying_columns
from segre.ica import jade


class JADE(Transformer):
    """Independent components of unit variance, by `segre.ica.jade`. It uses no randomness.

    Parameters
    ----------
    n_components
        The number of sources. By default, as many as the directions that the samples span.
    tol, max_iter
        The search stops when no rotation of a sweep exceeds `tol` radians, or after `max_iter`.

    Attributes
    ----------
    components_, mixing_, mean_
        As in ``FastICA``: the sources are ``(X - mean_) @ components_.T``. A constant feature has
        zeros in both matrices.
    kurtosis_
        Each source's excess kurtosis, in descending order.
    n_iter_, converged_
        Of the search.
    """

    __module__ = "segre.estimators"

    def __init__(
        self, n_components: int | None = None, *, tol: float = 1e-8, max_iter: int = 1000
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the sources of the samples `X`. `y` is not used."""
        x = self._read(X, fitting=True, ensure_min_samples=2)
        varying = varying_columns(x)
        kept = x if varying.all() else x[:, varying]
        most = dimension(kept)
        wanted = most if self.n_components is None else self.n_components
        count = as_integer(wanted, "n_components", low=1, high=most)
        found = jade(
            kept,
            count,
            tolerance=as_number(self.tol, "tol", positive=True),
            max_iterations=as_integer(self.max_iter, "max_iter", low=1),
        )
        self.components_ = np.zeros((count, len(varying)))
        self.mixing_: Floats = np.zeros((len(varying), count))
        self.mean_: Floats = x[0].copy()
        self.components_[:, varying], self.mixing_[varying] = found.unmixing, found.mixing
        self.mean_[varying] = found.mean
        self.kurtosis_ = found.cumulants
        self.n_iter_, self.converged_ = max(found.iterations, 1), found.converged
        return self

    def transform(self, X: Any) -> Floats:
        """The sources, as ``(n_samples, n_components)``."""
        x: Floats = self._read(X)
        return (x - self.mean_) @ self.components_.T

    def inverse_transform(self, X: Any) -> Floats:
        """The features that the sources `X` make."""
        return self._read_components(X) @ self.mixing_.T + self.mean_
