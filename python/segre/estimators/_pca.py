"""Probabilistic principal components."""

from typing import Any, Self

import numpy as np

from segre._core.arguments import as_integer
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre.estimators._base import Density, dimension, varying_columns
from segre.gaussian import FactorModel, fit_probabilistic_pca


class ProbabilisticPCA(Density):
    """Factors with one noise variance for all features, by `segre.gaussian.fit_probabilistic_pca`.

    Parameters
    ----------
    n_components
        The number of factors. By default one fewer than the directions that the samples span,
        which is the most that leaves any noise.

    Attributes
    ----------
    components_, noise_variance_, mean_
        As in ``FactorAnalysis``: the covariance is ``components_.T @ components_`` with
        `noise_variance_` added to its diagonal.
    model_
        The `segre.gaussian.FactorModel`.
    """

    __module__ = "segre.estimators"

    def __init__(self, n_components: int | None = None) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any = None) -> Self:
        """Maximise the likelihood of the samples `X`. `y` is not used."""
        x = self._read(X, fitting=True, ensure_min_samples=3, ensure_min_features=2)
        varying = varying_columns(x)
        kept = x if varying.all() else x[:, varying]
        if (most := dimension(kept) - 1) < 1:
            raise InputError("the samples of X lie on a line; give two or more directions")
        wanted = most if self.n_components is None else self.n_components
        count = as_integer(wanted, "n_components", low=1, high=most)
        found = fit_probabilistic_pca(kept, count).model

        # The noise is the mean of the other eigenvalues, and each constant feature adds a zero.
        inner = float(found.noise_variances[0])
        self.noise_variance_ = inner * (kept.shape[1] - count) / (len(varying) - count)
        squares = np.square(found.loadings).sum(axis=0)
        growth = (inner - self.noise_variance_) / np.where(squares > 0, squares, 1)
        self.components_ = np.zeros((count, len(varying)))
        self.components_[:, varying] = (found.loadings * np.sqrt(1 + np.maximum(growth, 0))).T
        self.mean_: Floats = x.mean(axis=0)
        self.model_ = FactorModel(self.components_.T, self.noise_variance_, mean=self.mean_)
        return self

    def transform(self, X: Any) -> Floats:
        """The factors' expected values, given each sample."""
        x = self._read(X)
        return self.model_.scores(x)

    def inverse_transform(self, X: Any) -> Floats:
        """The features' expected values, given the factors `X`."""
        return self._read_components(X) @ self.components_ + self.mean_

    def score_samples(self, X: Any) -> Floats:
        """The log-density of each sample."""
        x = self._read(X)
        return np.asarray(self.model_.gaussian().log_likelihoods(x), np.float64)
