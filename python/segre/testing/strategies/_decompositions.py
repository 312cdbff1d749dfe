"""Hypothesis strategies for tensors of a known rank."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from segre._core.arrays import Floats
from segre.decompose import CPDecomposition


def factor_matrices(
    n_rows: int, rank: int, *, max_condition: float = 10.0, nonnegative: bool = False
) -> st.SearchStrategy[Floats]:
    """Matrices of shape ``(n_rows, rank)`` in general position, with bounded condition number.

    The condition number is the largest singular value over the last of ``min(n_rows, rank)``.
    Examples shrink towards the best conditioned.
    """
    if min(n_rows, rank) < 1 or not max_condition >= 1:
        raise InvalidArgument(
            f"n_rows is {n_rows}, rank is {rank} and max_condition is {max_condition}; "
            "give at least 1 for each"
        )

    def build(seed: int, share: float) -> Floats:
        rng, condition = np.random.default_rng(seed), max_condition**share
        if nonnegative:
            return _nonnegative(rng, n_rows, rank, condition)
        left, values, right = np.linalg.svd(rng.normal(size=(n_rows, rank)), full_matrices=False)
        return np.asarray(left * np.geomspace(1, 1 / condition, len(values)) @ right)

    return st.builds(build, st.integers(0, 2**32 - 1), st.floats(0.25, 1))


def _nonnegative(rng: np.random.Generator, n_rows: int, rank: int, condition: float) -> Floats:
    """Orthogonal rows or columns of disjoint support, with as much overlap as the bound allows."""
    few, many = sorted((n_rows, rank))
    blocks = np.eye(few)[rng.permutation(many) % few] * rng.uniform(0.5, 1, (many, 1))
    blocks /= np.linalg.norm(blocks, axis=0)
    overlap = rng.uniform(size=blocks.shape)
    while np.linalg.cond(blocks + overlap) > condition * (1 + 1e-12):
        overlap /= 2
    return blocks + overlap if n_rows >= rank else (blocks + overlap).T


@st.composite
def cp_decompositions(
    draw: st.DrawFn,
    shape: tuple[int, ...] | st.SearchStrategy[tuple[int, ...]] | None = None,
    rank: int | st.SearchStrategy[int] | None = None,
    *,
    max_condition: float = 10.0,
    nonnegative: bool = False,
) -> CPDecomposition:
    """Sums of `rank` terms with weights from 1 to 2 and `factor_matrices`; see ``.tensor()``.

    By default there are 3 or 4 axes of sizes 2 to 6, and the rank is at most the second largest
    size. It is then the tensor's rank, and almost surely the decomposition is unique. Examples
    shrink towards few, short axes and rank 1.
    """
    if shape is None:
        shape = st.lists(st.integers(2, 6), min_size=3, max_size=4).map(tuple)
    sizes = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    if len(sizes) < 2:
        raise InvalidArgument(f"shape is {sizes}; give two or more axes")
    if rank is None:
        rank = st.integers(1, sorted(sizes)[-2])
    count = draw(rank) if isinstance(rank, st.SearchStrategy) else rank
    factors = tuple(
        draw(factor_matrices(size, count, max_condition=max_condition, nonnegative=nonnegative))
        for size in sizes
    )
    weights = draw(st.lists(st.floats(1, 2), min_size=count, max_size=count))
    return CPDecomposition(np.array(weights), factors)
