"""Hypothesis strategies for the objects of algebraic statistics."""

from segre.testing.strategies.markov import markov_models, stochastic_matrices
from segre.testing.strategies.tensors import (
    axis_lists,
    distributions,
    layouts,
    tensor_shapes,
    tensors,
)
from segre.testing.strategies.trees import trees

__all__ = [
    "axis_lists",
    "distributions",
    "layouts",
    "markov_models",
    "stochastic_matrices",
    "tensor_shapes",
    "tensors",
    "trees",
]
