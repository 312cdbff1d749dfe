"""The robust tensor power method of Anandkumar, Ge, Hsu, Kakade and Telgarsky (2014)."""

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import RandomState, as_generator, as_integer
from segre._core.arrays import Floats
from segre._core.fitting import as_stopping, warn_unconverged
from segre._core.runtime import report
from segre.decompose._checks import (
    as_symmetric,
)
from segre.decompose._linear import rescaled, unit_columns
from segre.decompose._results import SymmetricDecomposition, compose
from segre.tensor._khatri_rao import row_products

# Convergence is quadratic, so this many steps tell good starts from bad ones.
_TRIAL_STEPS = 12
_ROUNDING = 1e-13
_N_STARTS, _TOLERANCE, _MAX_ITERATIONS = 16, 1e-10, 1000


def power_method(
    t: ArrayLike,
    rank: int | None = None,
    *,
    n_starts: int = _N_STARTS,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
    rng: RandomState = None,
) -> SymmetricDecomposition:
    """Decompose a symmetric tensor whose terms have orthogonal vectors, as after whitening.

    Each term is the best fixed point of ``v -> t(I, v, ..., v)`` from several starts, and is then
    subtracted. With noise the vectors are only nearly orthogonal. For vectors that are not
    orthogonal at all, use `symmetric_cp`.

    Parameters
    ----------
    t
        A `SymmetricTensor`, or a dense one, of order 2 or more.
    rank
        The number of terms: by default, and at most, the dimension. Terms beyond the tensor's own
        rank have weight zero.
    n_starts
        Random starts for each term.
    tolerance, max_iterations
        A term is done when a step moves its vector less than `tolerance`. Reaching the limit first
        gives a `RuntimeWarning`.
    rng
        For the starts.

    Examples
    --------
    >>> from segre.tensor import SymmetricTensor
    >>> power_method(SymmetricTensor.from_diagonal([1, -3, 2], 4), rng=0).weights.round(6)
    array([-3.,  2.,  1.])
    """
    found = power_terms(t, rank, n_starts, tolerance, max_iterations, rng=rng)
    if not found.converged:
        warn_unconverged("the power method", max_iterations)
    return found


def power_terms(
    t: ArrayLike,
    rank: int | None = None,
    n_starts: int = _N_STARTS,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
    *,
    rng: RandomState,
) -> SymmetricDecomposition:
    """`power_method` without its warning."""
    tensor = as_symmetric(t)
    dim = len(tensor)
    rank = dim if rank is None else as_integer(rank, "rank", low=1, high=dim)
    n_starts = as_integer(n_starts, "n_starts", low=1, high=10**4)
    tolerance, limit = as_stopping(tolerance, max_iterations)
    generator = as_generator(rng)
    if tensor.ndim == 2:
        return eigendecomposition(tensor, rank)

    rest, scale = rescaled(tensor)
    floor = _ROUNDING * np.linalg.norm(rest)
    weights, vectors, steps, converged = np.zeros(rank), np.zeros((dim, rank)), 0, True
    for term in range(rank):
        if np.linalg.norm(rest) <= floor:
            vectors[:, term:] = np.linalg.qr(vectors[:, :term], mode="complete").Q[:, term:rank]
            break
        trials = unit_columns(generator.normal(size=(dim, n_starts)))[0]
        for _ in range(_TRIAL_STEPS):
            trials = unit_columns(_images(rest, trials))[0]
        best = np.abs((_images(rest, trials) * trials).sum(axis=0)).argmax()
        weights[term], vector, taken, settled = _climb(rest, trials[:, [best]], tolerance, limit)
        vectors[:, [term]], steps, converged = vector, max(steps, taken), converged and settled
        rest = rest - compose(weights[[term]], [vector] * tensor.ndim)
        report("power method", term + 1, rank)
    return SymmetricDecomposition._of(tensor, weights * scale, vectors, steps, converged)


def eigendecomposition(matrix: Floats, rank: int) -> SymmetricDecomposition:
    values, vectors = np.linalg.eigh(matrix)
    kept = np.argsort(-np.abs(values), kind="stable")[:rank]
    return SymmetricDecomposition._of(matrix, values[kept], vectors[:, kept], 0, True)


def _images(t: Floats, vectors: Floats) -> Floats:
    """``t(I, v, ..., v)`` for each column `v`."""
    powers = row_products([vectors] * (t.ndim - 1), vectors.shape[1])
    return t.reshape(len(t), -1) @ powers


def _climb(
    t: Floats, vector: Floats, tolerance: float, limit: int
) -> tuple[float, Floats, int, bool]:
    """A fixed point's weight and vector, the steps taken, and whether they converged.

    Under noise plain steps can overshoot for ever. Adding a multiple of the vector itself, as Kolda
    and Mayo (2011) do, shortens them, so that multiple grows whenever a step turns back.
    """
    image, shift, previous = _images(t, vector), 0.0, np.zeros_like(vector)
    sign = -1.0 if np.vdot(image, vector) < 0 else 1.0
    for step in range(1, limit + 1):
        moved = unit_columns(sign * image + shift * vector)[0]
        change, vector, image = moved - vector, moved, _images(t, moved)
        if np.linalg.norm(change) <= max(tolerance, _ROUNDING):
            return float(np.vdot(image, vector)), vector, step, True
        if np.vdot(change, previous) < -0.5 * np.vdot(previous, previous):
            shift += 0.5 * float(np.linalg.norm(image))
        previous = change
    return float(np.vdot(image, vector)), vector, limit, False
