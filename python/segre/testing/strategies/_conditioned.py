"""Hypothesis strategies for readable arrays with a known structure and a bounded condition."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from segre._core.arrays import Floats
from segre.graphs import MixedGraph, UndirectedGraph
from segre.tensor import khatri_rao
from segre.testing.reference import linear_covariance
from segre.testing.strategies._arguments import Count, Shape, drawn, drawn_count
from segre.testing.strategies._graphs import dags
from segre.testing.strategies._tensors import tensor_shapes, tensors

_Graph = MixedGraph | UndirectedGraph
_EDGE_WEIGHTS = st.sampled_from([sign * n / 8 for n in (4, 2, 6, 3, 5, 7) for sign in (1, -1)])


@st.composite
def low_rank_tensors(
    draw: st.DrawFn,
    shape: Shape | st.SearchStrategy[Shape] | None = None,
    rank: Count | None = None,
    *,
    max_condition: float = 10.0,
    nonnegative: bool = False,
) -> Floats:
    """Tensors of whole numbers whose rank is exactly `rank`. They need not be generic.

    The rank is at most the second largest size; by default there are 3 or 4 axes of sizes 2 to 4.
    On each axis of `rank` states or more, the factor's condition number is at most `max_condition`.
    Examples shrink towards small diagonal tensors. For generic ones, see `cp_decompositions`.
    """
    _check_condition(max_condition)
    default = tensor_shapes(min_axes=3, max_axes=4, min_size=2, max_size=4)
    sizes: Shape = drawn(draw, default if shape is None else shape)
    if len(sizes) < 2 or min(sizes) < 1:
        raise InvalidArgument(f"shape is {sizes}; give two or more axes, none empty")
    most = sorted(sizes)[-2]
    count = drawn_count(draw, st.integers(1, most) if rank is None else rank, "rank")
    if count > most:
        raise InvalidArgument(f"rank is {count}; give at most {most} for the shape {sizes}")
    entries = st.integers(0 if nonnegative else -3, 3).map(float)

    def factor(size: int) -> Floats:
        noise = draw(tensors((size, count), elements=entries))
        diagonal = np.eye(size)[:, np.arange(count) % size]
        while True:
            matrix: Floats = noise + diagonal
            is_conditioned = size < count or np.linalg.cond(matrix) <= max_condition
            if is_conditioned and matrix.any(axis=0).all():
                return matrix
            diagonal *= 2

    return np.asarray(khatri_rao(map(factor, sizes)).sum(axis=1).reshape(sizes))


@st.composite
def graph_covariances(
    draw: st.DrawFn,
    graph: _Graph | st.SearchStrategy[_Graph] | None = None,
    *,
    max_condition: float = 100.0,
) -> Floats:
    """Covariances of the Gaussian model of `graph`, by default one of `dags`.

    Rows follow ``graph.nodes``. Each edge has a nonzero weight, in eighths, and all are halved
    until the condition number is at most `max_condition`. Paths may cancel, so a covariance can
    have more independences than its graph. Examples shrink towards equal, positive weights.
    """
    _check_condition(max_condition)
    chosen: object = drawn(draw, dags() if graph is None else graph)
    if not isinstance(chosen, _Graph) or not chosen.nodes:
        remedy = "give a DAG, MixedGraph or UndirectedGraph with at least one node"
        raise InvalidArgument(f"graph is {chosen!r}; {remedy}")
    identity, index = np.eye(len(chosen.nodes)), chosen.nodes.index
    arrows, links = np.zeros((2, *identity.shape))
    is_mixed = isinstance(chosen, MixedGraph)
    pairs = (
        (chosen.directed_edges, chosen.bidirected_edges)
        if isinstance(chosen, MixedGraph)
        else ((), chosen.edges)
    )
    for weights, edges in zip((arrows, links), pairs, strict=True):
        for a, b in edges:
            weights[index(b), index(a)] = draw(_EDGE_WEIGHTS)
    while True:
        # The errors' covariance, or the precision matrix of an undirected graph.
        inner = identity + links + links.T
        if min(np.linalg.eigvalsh(inner)[0], np.linalg.norm(identity - arrows, -2)) > 1e-6:
            matrix = linear_covariance(arrows, inner) if is_mixed else np.linalg.inv(inner)
            if np.linalg.cond(matrix) <= max_condition:
                return np.asarray((matrix + matrix.T) / 2)
        arrows, links = arrows / 2, links / 2


def _check_condition(max_condition: float) -> None:
    # Nearer to 1, entries would have to be too large to stay exact.
    if not 1.1 <= max_condition < math.inf:
        raise InvalidArgument(f"max_condition is {max_condition}; give a number of at least 1.1")
