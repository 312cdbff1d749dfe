"""The change of basis that makes all slices of a cumulant as diagonal as it can."""

import numpy as np

from segre._core.arrays import Floats, allocate
from segre._core.runtime import require_memory, runtime
from segre._native import moments as native
from segre.tensor import SymmetricTensor
from segre.tensor._packing import ascending_indices, packed_size

TOLERANCE, MAX_ITERATIONS = 1e-8, 1000
# An oblique step below 1 in norm is invertible.
_LONGEST_STEP = 0.5


def require_slices(dim: int, order: int, copies: int) -> None:
    n_bytes = 8 * copies * packed_size(dim, 2) * packed_size(dim, order - 2)
    remedy = "give fewer columns or a smaller n_sources, and x as (n_samples, n_channels)"
    require_memory(n_bytes, f"separating {dim} sources at order {order}", remedy)


def slices(tensor: SymmetricTensor) -> Floats:
    """A column for each distinct matrix slice, packed, and weighted to count all its copies."""
    pairs = ascending_indices(tensor.dim, 2)
    fixed = ascending_indices(tensor.dim, tensor.order - 2)
    out = allocate((len(pairs), len(fixed)), "the cumulant's slices", "give a smaller n_sources")
    step = max(1, 2**16 // len(fixed))
    for start in range(0, len(pairs), step):
        first, second = pairs[start : start + step].T[:, :, None]
        out[start : start + step] = tensor[(first, second, *fixed.T)]
    out[:, fixed[:, 0] != fixed[:, -1]] *= np.sqrt(2)
    return out


def orthogonal(stack: Floats, dim: int, tolerance: float, limit: int) -> tuple[Floats, int, bool]:
    """The rotation, the sweeps taken, and whether they converged. `stack` is rotated in place."""
    rotation = np.empty((dim, dim))
    outcome = native.diagonalize(
        runtime(), dim, stack.reshape(-1), tolerance, limit, rotation.reshape(-1)
    )
    return rotation, *outcome


def oblique(stack: Floats, dim: int, tolerance: float, limit: int) -> tuple[Floats, int, bool]:
    """As `orthogonal`, for any matrix with rows of length 1, by the FFDiag of Ziehe and others."""
    upper, basis = np.triu_indices(dim), np.eye(dim)
    matrices = allocate((stack.shape[1], dim, dim), "the dense slices", "give a smaller n_sources")
    matrices[:, upper[0], upper[1]] = matrices[:, upper[1], upper[0]] = stack.T
    for iteration in range(1, limit + 1):
        current = basis @ matrices @ basis.T
        diagonals = np.einsum("kii->ki", current)
        gram, pull = diagonals.T @ diagonals, np.einsum("kj,kij->ij", diagonals, current)
        sizes = np.diag(gram)
        determinant = np.outer(sizes, sizes) - gram**2
        solvable = determinant > 1e-12 * np.outer(sizes, sizes)
        step = np.zeros((dim, dim))
        np.divide(gram * pull.T - sizes[:, None] * pull, determinant, out=step, where=solvable)
        if np.abs(step).max() <= tolerance:
            return basis, iteration, True
        basis += min(1, _LONGEST_STEP / np.linalg.norm(step, np.inf)) * step @ basis
        basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    return basis, limit, False
