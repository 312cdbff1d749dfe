"""Laws of CP and Tucker decompositions."""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from segre._core.arguments import RandomState, as_integer
from segre._core.arrays import Floats
from segre.testing.laws._search import Function, Law, check
from segre.testing.laws._source import Formula, einsum
from segre.testing.laws._trial import Trial, Violation, as_answer, require
from segre.testing.strategies._arguments import Shape

# Well inside the range in which alternating least squares makes steady progress.
_MAX_CONDITION = 3


def check_decomposition(
    function: Function,
    *,
    nonnegative: bool = False,
    max_axes: int = 4,
    max_examples: int = 50,
    rtol: float = 1e-3,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check ``function(t, rank)``, a CP decomposition ``(weights, factors)``.

    Each factor has shape ``(size, rank)``, and `weights` may be None for ones. The tensors have
    exactly this rank, from 1 to 3, and factors with independent columns and a condition number of
    at most 3. So the decomposition is unique (Kruskal), and easy to find. The laws are
    ``exact_recovery`` and ``scale``. Errors are relative to the tensor's largest entry.

    Parameters
    ----------
    nonnegative
        Give tensors with nonnegative factors, and add the law ``nonnegativity``.
    max_axes
        The most axes, from 3 to 5.
    """
    most = as_integer(max_axes, "max_axes", low=3, high=5)

    def case(trial: Trial, scale: float = 1) -> tuple[Formula, int]:
        rank, n_axes, generator = trial.integer(1, 3), trial.integer(3, most), trial.generator()
        sizes = [max(rank, 2) + trial.integer(0, 2) for _ in range(n_axes)]
        factors = [_factor(generator, size, rank, nonnegative) for size in sizes]
        t = einsum(_cp_subscripts(n_axes), *factors)
        return (t if scale == 1 else Formula(scale * t.value, f"{scale:g} * {t.code}")), rank

    def ask(trial: Trial, t: Formula, rank: int) -> list[Floats]:
        weights, factors = _unpacked(trial.call(t, rank), t.value.shape, [rank] * t.value.ndim)
        weights = np.ones(rank) if weights is None else as_answer(weights, (rank,), "weights")
        return [weights, *factors]

    def recovers(trial: Trial, t: Formula, rank: int) -> None:
        rebuilt = np.einsum("z," + _cp_subscripts(t.value.ndim), *ask(trial, t, rank))
        trial.equal(rebuilt, t.value, "the sum of the terms", scale=0)

    def exact_recovery(trial: Trial) -> None:
        """A tensor of rank r is the sum of the r weighted outer products found."""
        recovers(trial, *case(trial))

    def scale(trial: Trial) -> None:
        """A tensor's units do not matter: a small or large multiple is recovered as well."""
        recovers(trial, *case(trial, trial.choice(1e-6, 1e6, 1e-12, 1e12)))

    def nonnegativity(trial: Trial) -> None:
        """No weight and no entry of a factor is negative."""
        least = min(part.min() for part in ask(trial, *case(trial)))
        require(least >= 0, f"the answer has {least}")

    laws: list[Law] = [exact_recovery, scale, *[nonnegativity] * bool(nonnegative)]
    check(function, laws, max_examples, rtol, skip, rng)


def check_tucker(
    function: Function,
    *,
    max_examples: int = 50,
    rtol: float = 1e-6,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check ``function(t, ranks)``, a Tucker decomposition ``(core, factors)`` of three axes.

    Each factor has shape ``(size, rank)``. The laws are ``orthonormality``, ``projection`` and
    ``quasi_optimality``, which includes exact recovery at the tensor's own ranks.
    """

    def ask(trial: Trial) -> tuple[Floats, Floats, list[Floats]]:
        ranks = list(trial.choice((1, 1, 1), (2, 2, 2), (1, 2, 2), (2, 3, 2), (3, 2, 3)))
        shape = tuple(max(rank + trial.integer(0, 2), 2) for rank in ranks)
        generator = trial.generator()
        factors = [_factor(generator, *sizes, False) for sizes in zip(shape, ranks, strict=True)]
        t = np.einsum("abc,ia,jb,kc", generator.integers(1, 10, ranks), *factors)
        t += trial.choice(0, 1) * generator.integers(-9, 10, shape)
        core, factors = _unpacked(trial.call(t, ranks), shape, ranks)
        return t, as_answer(core, tuple(ranks), "the core"), factors

    def orthonormality(trial: Trial) -> None:
        """Each factor has orthonormal columns."""
        for axis, factor in enumerate(ask(trial)[2]):
            gram = factor.T @ factor
            trial.equal(gram, np.eye(len(gram)), f"the Gram matrix of factor {axis}")

    def projection(trial: Trial) -> None:
        """The core is the tensor with each factor's transpose applied to its axis."""
        t, core, factors = ask(trial)
        trial.equal(core, np.einsum("ijk,ia,jb,kc", t, *factors), "the core")

    def quasi_optimality(trial: Trial) -> None:
        """The squared error is at most the sum, over the axes, of the squared singular values
        beyond the rank (De Lathauwer, De Moor and Vandewalle)."""
        t, core, factors = ask(trial)
        unfoldings = (
            np.moveaxis(t, axis, 0).reshape(size, -1) for axis, size in enumerate(t.shape)
        )
        spectra = (np.linalg.svd(unfolding, compute_uv=False) for unfolding in unfoldings)
        tails = [values[rank:] for values, rank in zip(spectra, core.shape, strict=True)]
        bound = np.linalg.norm(np.concatenate(tails))
        error = np.linalg.norm(t - np.einsum("abc,ia,jb,kc", core, *factors))
        holds = error <= bound + trial.rtol * np.linalg.norm(t)
        require(holds, f"the error is {error:.6g}, above the bound {bound:.6g}")

    laws: list[Law] = [orthonormality, projection, quasi_optimality]
    check(function, laws, max_examples, rtol, skip, rng)


def _cp_subscripts(n_axes: int) -> str:
    axes = "ijklm"[:n_axes]
    return ",".join(f"{axis}z" for axis in axes) + f"->{axes}"


def _factor(generator: np.random.Generator, size: int, rank: int, nonnegative: bool) -> Floats:
    """Small nonzero integers, with a bounded condition number."""
    while True:
        if nonnegative:
            factor = generator.integers(1, 4, (size, rank)) + 6 * np.eye(size, rank)
        else:
            factor = generator.integers(1, 10, (size, rank)) * generator.choice(
                [-1.0, 1.0], (size, rank)
            )
        if np.linalg.cond(factor) <= _MAX_CONDITION:
            return np.asarray(factor)


def _unpacked(answer: Any, shape: Shape, ranks: Sequence[int]) -> tuple[Any, list[Floats]]:
    try:
        first, (*factors,) = answer
    except (TypeError, ValueError):
        wanted = "a pair of weights or a core, and factors"
        raise Violation(f"the answer is {reprlib.repr(answer)}, not {wanted}") from None
    require(len(factors) == len(shape), f"there are {len(factors)} factors, not {len(shape)}")
    return first, [
        as_answer(factor, (shape[axis], ranks[axis]), f"factor {axis}")
        for axis, factor in enumerate(factors)
    ]
