"""Hypothesis strategies for samples and symmetric tensors."""

import numpy as np
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from segre._core.arrays import Floats
from segre.tensor import SymmetricTensor
from segre.tensor._packing import packed_size
from segre.testing.strategies._arguments import between

# Eighths are exact in every float type, and keep sums of products well scaled.
EIGHTHS = st.integers(-16, 16).map(lambda eighths: eighths / 8)


def samples(
    *,
    min_samples: int = 1,
    max_samples: int = 30,
    min_variables: int = 1,
    max_variables: int = 4,
    elements: st.SearchStrategy[float] = EIGHTHS,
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
    elements: st.SearchStrategy[float] = EIGHTHS,
) -> st.SearchStrategy[SymmetricTensor]:
    """Packed symmetric tensors. Examples shrink towards few variables, a low order, and zeros."""

    dims, orders = between(min_dim, max_dim, "dim"), between(min_order, max_order, "order")

    @st.composite
    def symmetric(draw: st.DrawFn) -> SymmetricTensor:
        dim, order = draw(dims), draw(orders)
        packed = draw(
            arrays(np.float64, packed_size(dim, order), elements=elements, fill=st.nothing())
        )
        note(f"SymmetricTensor({packed.tolist()}, {dim}, {order})")
        return SymmetricTensor(packed, dim, order)

    return symmetric()
