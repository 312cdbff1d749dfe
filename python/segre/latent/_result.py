"""The result of every fit in this package."""

import warnings
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from segre._core.arrays import Floats
from segre._core.results import FrozenArrays, InformationCriteria
from segre.discrete._ascent import Ascent

Model = TypeVar("Model", covariant=True)
_Fitted = TypeVar("_Fitted")

# A smaller move is rounding.
_EXACT = 1e-9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LatentFit(FrozenArrays, InformationCriteria, Generic[Model]):
    """A fitted model, and how it was found.

    Attributes
    ----------
    model, log_likelihood
        The model, and the total log-likelihood of the data.
    iterations, converged
        Of the best start: its iterations, and whether the last gained less than the tolerance.
    start
        Where the best began: ``"moments"``, ``"random"``, ``"given"``, or ``"counts"`` if nothing
        is hidden.
    history
        Its log-likelihood, with the log-prior of any pseudocount, at the start and after each
        iteration. It never falls.
    start_log_likelihoods, n_agreeing
        Where each start ended, in the order tried, and how many ended at the best.
    n_samples, n_parameters
        As `bic` counts them.
    deviance, degrees_of_freedom
        Against the full table of counts. ``None`` where there is no such table.
    clipped
        The greatest change that it took to make the moment estimate's rows probabilities.
    fallback
        Why there was no moment estimate to start from, or ``None``.
    n_short_documents
        For topics: how many documents had under three words, and were left out of the third moment.
    """

    __module__ = "segre.latent"

    model: Model
    log_likelihood: float
    iterations: int
    converged: bool
    start: str
    history: Floats
    start_log_likelihoods: Floats
    n_samples: float
    n_parameters: int
    n_agreeing: int = 1
    deviance: float | None = None
    degrees_of_freedom: int | None = None
    clipped: float = 0.0
    fallback: str | None = None
    n_short_documents: int | None = None

    @property
    def projected(self) -> bool:
        """Whether the moment estimate lay outside the simplex, and was projected onto it."""
        return self.clipped > _EXACT

    def __repr__(self) -> str:
        parts = [repr(self.model), f"log-likelihood {self.log_likelihood:.4f}"]
        if (n_starts := len(self.start_log_likelihoods)) > 1:
            parts.append(f"reached by {self.n_agreeing} of {n_starts} starts")
        parts += ["not converged"] * (not self.converged)
        parts += ["projected onto the simplex"] * (self.projected and not self.iterations)
        return f"<LatentFit of {', '.join(parts)}>"


def fit_of(model: _Fitted, ascent: Ascent, **fields: Any) -> LatentFit[_Fitted]:
    """Call this straight from the public function, to which a warning then points."""
    iterations = len(ascent.history) - 1
    if not ascent.converged:
        message = f"EM did not converge in {iterations} iterations; raise max_iterations"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    defaults: dict[str, Any] = {
        "log_likelihood": ascent.value,
        "start_log_likelihoods": np.array([ascent.value]),
    }
    return LatentFit(
        model=model,
        iterations=iterations,
        converged=ascent.converged,
        history=np.array(ascent.history),
        **defaults | fields,
    )


def recovery_of(
    model: _Fitted, probabilities: Floats, counts: Floats, n_parameters: int, clipped: float
) -> LatentFit[_Fitted]:
    """The result of a moment estimate from a table of `counts`."""
    seen = counts > 0
    value = float(counts[seen] @ np.log(probabilities[seen]))
    fields = {"n_samples": float(counts.sum()), "n_parameters": n_parameters, "clipped": clipped}
    return fit_of(model, Ascent(np.empty(0), [value], True, 0), start="moments", **fields)
