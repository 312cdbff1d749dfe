"""Hypothesis strategies for the objects of algebraic statistics."""

from segre.testing.strategies.tensors import (
    axis_lists,
    distributions,
    layouts,
    tensor_shapes,
    tensors,
)

__all__ = ["axis_lists", "distributions", "layouts", "tensor_shapes", "tensors"]
