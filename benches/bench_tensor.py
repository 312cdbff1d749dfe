"""`segre.tensor` beside the fastest plain NumPy that we know."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from harness import Figure, memory_copy, memory_read, peak_fma, peer, race, require_agreement
from segre import tensor
from segre._core.arrays import Floats

FLATTENINGS = [
    ("4^12", (4,) * 12, [1, 2, 5, 7, 8, 11]),
    ("4^12, leading rows", (4,) * 12, [1, 3, 6]),
    ("2^24", (2,) * 24, list(range(1, 24, 2))),
    ("3^15", (3,) * 15, [1, 4, 5, 9, 12, 14]),
    ("20^5", (20,) * 5, [4, 1]),
    ("4001×3999, transposed", (4001, 3999), [1]),
]
MARGINALS = [
    ("4^12", (4,) * 12, [0, 3, 4, 9]),
    ("4^12, leading axes", (4,) * 12, [0, 1, 2, 3]),
    ("4^12, trailing axes", (4,) * 12, [8, 9, 10, 11]),
    ("2^24", (2,) * 24, list(range(0, 24, 2))),
    ("3^15", (3,) * 15, [1, 7, 13]),
    ("20^5", (20,) * 5, [1, 3]),
]
POWERS = [(4, 12), (2, 22), (20, 5)]


def numpy_flatten(t: Floats, rows: list[int]) -> Floats:
    columns = [axis for axis in range(t.ndim) if axis not in rows]
    return t.transpose(rows + columns).copy().reshape(math.prod(t.shape[a] for a in rows), -1)


def numpy_marginal(t: Floats, keep: list[int]) -> Floats:
    """Sum the leading axes first, by BLAS, so that every pass runs over contiguous memory."""
    for removed, axis in enumerate(a for a in range(t.ndim) if a not in keep):
        shape, at = t.shape, axis - removed
        blocks = t.reshape(math.prod(shape[:at]), shape[at], -1)
        t = (np.ones(shape[at]) @ blocks).reshape(shape[:at] + shape[at + 1 :])
    return t


def numpy_multilinear(t: Floats, matrices: list[Floats]) -> Floats:
    """One matrix product an axis, which also moves that axis last: no copies in between."""
    for matrix in matrices:
        t = t.reshape(matrix.shape[1], -1).T @ matrix.T
    return t.reshape([len(matrix) for matrix in matrices])


def bench_flatten() -> Iterator[Figure]:
    for name, shape, rows in FLATTENINGS:
        t = np.random.default_rng(0).random(shape)
        times, answers = race(partial(tensor.flatten, t, rows), partial(numpy_flatten, t, rows))
        require_agreement(*answers)
        yield Figure(f"flatten {name}", times[0], ("NumPy", times[1]), memory_copy(t))


def bench_marginal() -> Iterator[Figure]:
    for name, shape, keep in MARGINALS:
        t = np.random.default_rng(0).random(shape)
        summed = tuple(axis for axis in range(t.ndim) if axis not in keep)
        (ours, chain), answers = race(
            partial(tensor.marginal, t, keep), partial(numpy_marginal, t, keep)
        )
        require_agreement(*answers)
        theirs = min(chain, *race(partial(t.sum, summed), rounds=2)[0])
        yield Figure(f"marginal {name}", ours, ("NumPy", theirs), memory_read(t))


def multilinear_cases() -> Iterator[tuple[str, Floats, list[Floats], tuple[str, float]]]:
    rng = np.random.default_rng(0)
    for size, n_axes in POWERS:
        t, matrices = rng.random((size,) * n_axes), list(rng.random((n_axes, size, size)))
        yield f"multilinear {size}^{n_axes}", t, matrices, peak_fma(2 * t.size * size * n_axes)


def bench_multilinear() -> Iterator[Figure]:
    for name, t, matrices, limit in multilinear_cases():
        calls = [partial(apply, t, matrices) for apply in (tensor.multilinear, numpy_multilinear)]
        (ours, theirs), answers = race(*calls, rounds=3)
        require_agreement(*answers)
        yield Figure(name, ours, ("NumPy", theirs), limit)


def bench_multilinear_tensorly() -> Iterator[Figure]:
    multi_mode_dot = peer("tensorly").tenalg.multi_mode_dot
    for name, t, matrices, limit in multilinear_cases():
        calls = [partial(apply, t, matrices) for apply in (tensor.multilinear, multi_mode_dot)]
        (ours, theirs), answers = race(*calls, rounds=2)
        require_agreement(*answers)
        yield Figure(name, ours, ("TensorLy", theirs), limit)
