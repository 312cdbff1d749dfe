"""Hypothesis strategies for covariance matrices."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from segre._core.arrays import Floats
from segre.graphs import MixedGraph, UndirectedGraph
from segre.testing.reference import linear_covariance
from segre.testing.strategies._arguments import Number, between, drawn, drawn_condition
from segre.testing.strategies._graphs import dags
from segre.testing.strategies._moments import EIGHTHS
from segre.testing.strategies._tensors import tensors

_Graph = MixedGraph | UndirectedGraph
_EDGE_WEIGHTS = st.sampled_from([sign * n / 8 for n in (4, 2, 6, 3, 5, 7) for sign in (1, -1)])


@st.composite
def covariances(
    draw: st.DrawFn,
    *,
    min_variables: int = 1,
    max_variables: int = 6,
    max_condition: Number = 100.0,
) -> Floats:
    """Positive definite matrices, with no eigenvalue below 1/4.

    The condition number is at most `max_condition`. Examples shrink towards few variables that are
    independent.
    """
    bound = drawn_condition(draw, max_condition)
    n = draw(between(min_variables, max_variables, "variables"))
    root, ridge = draw(tensors((n, n), elements=EIGHTHS)), np.eye(n) / 4
    while np.linalg.cond(root @ root.T + ridge) > bound:
        ridge *= 2
    return np.asarray(root @ root.T + ridge)


@st.composite
def graph_covariances(
    draw: st.DrawFn,
    graph: _Graph | st.SearchStrategy[_Graph] | None = None,
    *,
    max_condition: Number = 100.0,
) -> Floats:
    """Covariances of the Gaussian model of `graph`, by default one of `dags`.

    Rows follow ``graph.nodes``. Each edge has a nonzero weight, in eighths, and all are halved
    until the condition number is at most `max_condition`. Paths may cancel, so a covariance can
    have more independences than its graph. Examples shrink towards equal, positive weights.
    """
    bound = drawn_condition(draw, max_condition)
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
            if np.linalg.cond(matrix) <= bound:
                return np.asarray((matrix + matrix.T) / 2)
        arrows, links = arrows / 2, links / 2
