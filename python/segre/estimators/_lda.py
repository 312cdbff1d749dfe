"""Latent Dirichlet allocation."""

from typing import Any, Literal, Self

from scipy import sparse
from sklearn.utils.validation import check_non_negative

from segre._core.arguments import as_integer, as_number
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre.estimators._base import Density, Seed, as_rng
from segre.latent import fit_lda


class SpectralLDA(Density):
    """Topics by the method of moments, refined by variational EM: `segre.latent.fit_lda`.

    Parameters
    ----------
    n_components
        The number of topics.
    rounding
        How fractions become counts: ``"up"``, which keeps every word that occurs, or
        ``"nearest"``. With ``None`` they are refused.
    concentration, pseudocount, refine
        As for `fit_lda`.
    n_init, tol, max_iter, random_state
        Its `n_starts`, `tolerance`, `max_iterations` and `rng`.

    Attributes
    ----------
    components_
        ``P[topic, word]``, whose rows sum to 1.
    model_, result_
        The `segre.latent.TopicModel`, and the `LatentFit` that holds it.
    n_iter_, converged_
        Of the best start.
    """

    __module__ = "segre.estimators"

    def __init__(
        self,
        n_components: int = 2,
        *,
        rounding: Literal["up", "nearest"] | None = "up",
        concentration: float | None = None,
        pseudocount: float = 0.01,
        refine: bool = True,
        n_init: int | None = None,
        tol: float = 3e-4,
        max_iter: int = 200,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.rounding = rounding
        self.concentration = concentration
        self.pseudocount = pseudocount
        self.refine = refine
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the topics of `X`, which counts each word in each document. `y` is not used."""
        self.result_ = fit_lda(
            self._counts(X, fitting=True, ensure_min_features=2),
            as_integer(self.n_components, "n_components", low=1),
            concentration=self.concentration,
            pseudocount=self.pseudocount,
            refine=self.refine,
            n_starts=None if self.n_init is None else as_integer(self.n_init, "n_init", low=1),
            tolerance=as_number(self.tol, "tol"),
            max_iterations=as_integer(self.max_iter, "max_iter", low=1),
            rng=as_rng(self.random_state),
        )
        self.model_ = self.result_.model
        self.components_ = self.model_.topics
        self.n_iter_, self.converged_ = len(self.result_.history) - 1, self.result_.converged
        return self

    def transform(self, X: Any) -> Floats:
        """Each topic's expected share of each document."""
        counts = self._counts(X)
        return self.model_.posteriors(counts)

    def score_samples(self, X: Any) -> Floats:
        """The variational lower bound on each document's log-probability."""
        counts = self._counts(X)
        return self.model_.log_likelihoods(counts)

    def _counts(self, x: Any, **checks: Any) -> Any:
        if self.rounding not in ("up", "nearest", None):
            raise InputError(f"rounding is {self.rounding!r}; give 'up', 'nearest' or None")
        values = self._read(x, accept_sparse="csr", **checks)
        check_non_negative(values, type(self).__name__)
        if self.rounding is None:
            return values
        counts = sparse.csr_array(values, copy=True)
        counts.sum_duplicates()
        return counts.ceil() if self.rounding == "up" else counts.rint()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
