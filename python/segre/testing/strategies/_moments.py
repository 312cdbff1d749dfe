"""Hypothesis strategies for samples and symmetric tensors."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from segre._core.arrays import Floats
from segre.tensor import SymmetricTensor
from segre.tensor._packing import packed_size
from segre.testing.strategies._arguments import between

# Eighths are exact in every float type, and keep sums of products well scaled.
_EIGHTHS = st.integers(-16, 16).map(lambda eighths: eighths / 8)


def samples(
    *,
    min_samples: int = 1,
    max_samples: int = 30,
    min_variables: int = 1,
    max_variables: int = 4,
    elements: st.SearchStrategy[float] = _EIGHTHS,
) -> st.SearchStrategy[Floats]:
    """Arrays of ``(n_samples, n_variables)``, by default of eighths from -2 to 2.

    Examples shrink towards few samples and variables, and zeros.
    """
    shapes = st.tuples(
        between(min_samples, max_samples, "samples"),
        between(min_variables, max_variables, "variables"),
    )
    return arrays(np.float64, shapes, elements=elements, fill=st.nothing())


def symmetric_tensors(
    *,
    min_dim: int = 1,
    max_dim: int = 4,
    min_order: int = 1,
    max_order: int = 5,
    elements: st.SearchStrategy[float] = _EIGHTHS,
) -> st.SearchStrategy[SymmetricTensor]:
    """Packed symmetric tensors. Examples shrink towards few variables, a low order, and zeros."""

    def of_shape(shape: tuple[int, int]) -> st.SearchStrategy[SymmetricTensor]:
        entries = arrays(np.float64, packed_size(*shape), elements=elements, fill=st.nothing())
        return entries.map(lambda packed: SymmetricTensor(packed, *shape))

    dims, orders = between(min_dim, max_dim, "dim"), between(min_order, max_order, "order")
    return st.tuples(dims, orders).flatmap(of_shape)
