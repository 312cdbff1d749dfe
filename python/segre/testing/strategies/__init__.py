"""Hypothesis strategies for the objects of algebraic statistics.

Shapes, counts, trees, graphs, models, scales and condition numbers may be given as strategies. The
two ends of a range, such as `min_nodes` and `max_nodes`, are plain numbers. Impossible arguments
raise Hypothesis's ``InvalidArgument``.
"""

from segre._core import optional as _optional

_optional.require("hypothesis", "hypothesis", __name__)

# ruff: noqa: E402
from segre.testing.strategies._algebra import rational_maps, varieties
from segre.testing.strategies._boltzmann import ising_models, rbms
from segre.testing.strategies._covariances import covariances, graph_covariances
from segre.testing.strategies._decompositions import (
    cp_decompositions,
    factor_matrices,
    low_rank_tensors,
)
from segre.testing.strategies._graphical import bayesian_networks, markov_random_fields
from segre.testing.strategies._graphs import dags, mixed_graphs, undirected_graphs
from segre.testing.strategies._latent import hidden_markov_models, latent_class_models, topic_models
from segre.testing.strategies._markov import markov_models, stochastic_matrices
from segre.testing.strategies._moments import samples, symmetric_tensors
from segre.testing.strategies._sequences import alignments, evolved_alignments, state_arrays
from segre.testing.strategies._tensors import (
    axis_lists,
    distributions,
    layouts,
    tensor_shapes,
    tensors,
)
from segre.testing.strategies._trees import trees

__all__ = [
    "alignments",
    "axis_lists",
    "bayesian_networks",
    "covariances",
    "cp_decompositions",
    "dags",
    "distributions",
    "evolved_alignments",
    "factor_matrices",
    "graph_covariances",
    "hidden_markov_models",
    "ising_models",
    "latent_class_models",
    "layouts",
    "low_rank_tensors",
    "markov_models",
    "markov_random_fields",
    "mixed_graphs",
    "rational_maps",
    "rbms",
    "samples",
    "state_arrays",
    "stochastic_matrices",
    "symmetric_tensors",
    "tensor_shapes",
    "tensors",
    "topic_models",
    "trees",
    "undirected_graphs",
    "varieties",
]
