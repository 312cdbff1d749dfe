"""The operations of `segre.tensor`, one entry at a time. Axes count from 0 and are not checked."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from segre._core.arrays import Floats


def _states(sizes: Iterable[int]) -> list[tuple[int, ...]]:
    """The joint states in lexicographic order."""
    return list(itertools.product(*map(range, sizes)))


def flatten(t: Floats, rows: Sequence[int]) -> Floats:
    """One row for each joint state of `rows`, one column for each of the other axes."""
    columns = [axis for axis in range(t.ndim) if axis not in rows]
    row_states = _states(t.shape[axis] for axis in rows)
    column_states = _states(t.shape[axis] for axis in columns)
    matrix = np.empty((len(row_states), len(column_states)))
    for i, j in _states(matrix.shape):
        state = dict(zip([*rows, *columns], row_states[i] + column_states[j], strict=True))
        matrix[i, j] = t[tuple(state[axis] for axis in range(t.ndim))]
    return matrix


def marginal(t: Floats, keep: Sequence[int]) -> Floats:
    """Each entry added to the cell of its states on `keep`."""
    sums = np.zeros([t.shape[axis] for axis in keep])
    for index in _states(t.shape):
        sums[tuple(index[axis] for axis in keep)] += t[index]
    return sums


def condition(t: Floats, evidence: Mapping[int, int]) -> Floats:
    """P(rest, evidence) / P(evidence)."""
    joint = np.zeros(t.shape)
    for index in _states(t.shape):
        if all(index[axis] == state for axis, state in evidence.items()):
            joint[index] = t[index]
    rest = [axis for axis in range(t.ndim) if axis not in evidence]
    return np.asarray(marginal(joint, rest) / math.fsum(joint.ravel()))


def outer(*tensors: Floats) -> Floats:
    """One entry for each choice of an entry from every factor."""
    product = np.empty([size for t in tensors for size in t.shape])
    for indices in itertools.product(*(_states(t.shape) for t in tensors)):
        entries = (float(t[index]) for t, index in zip(tensors, indices, strict=True))
        product[tuple(itertools.chain(*indices))] = math.prod(entries)
    return product


def hadamard(*tensors: Floats) -> Floats:
    """The product of the entries at each index."""
    product = np.empty(tensors[0].shape)
    for index in _states(product.shape):
        product[index] = math.prod(float(t[index]) for t in tensors)
    return product


def multilinear(t: Floats, matrices: Sequence[Floats | None]) -> Floats:
    """The image of each basis tensor is the outer product of the matrices' columns."""
    full = [np.eye(n) if a is None else a for a, n in zip(matrices, t.shape, strict=True)]
    image = np.zeros([len(matrix) for matrix in full])
    for index in _states(t.shape):
        image += t[index] * outer(*(a[:, i] for a, i in zip(full, index, strict=True)))
    return image


def rank_distance(matrix: Floats, rank: int) -> float:
    """The norm of the difference from the truncated SVD."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    nearest = left[:, :rank] * values[:rank] @ right[:rank]
    return math.hypot(*(matrix - nearest).ravel())


def is_rank_one(t: Floats, *, rtol: float = 1e-9) -> bool:
    """Whether every axis's flattening is within the tolerance of rank one.

    The two tests agree unless the distance is within a factor of ``sqrt(t.ndim)`` of the tolerance.
    """
    allowed = rtol * math.hypot(*t.ravel())
    return all(rank_distance(flatten(t, [axis]), 1) <= allowed for axis in range(t.ndim))
