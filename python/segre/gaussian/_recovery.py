"""The coefficients of a mixed graph, solved from a covariance along half-treks."""

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.wording import listing
from segre.gaussian._data import Table
from segre.gaussian._matrices import spreads, standardised
from segre.graphs import MixedGraph
from segre.graphs._half_treks import half_trek_reach, solve

_SINGULAR = 1e-12


def recover_coefficients(covariance: ArrayLike, graph: MixedGraph) -> Floats:
    """The coefficients that give a covariance matrix, where the half-trek criterion finds them.

    ``[i, j]`` is the effect of node j on node i, in the order of ``graph.nodes``. From a sample's
    covariance the result is consistent, and `fit_graph` is more efficient.

    Examples
    --------
    >>> covariance = [[1, 1, 2], [1, 2, 4.5], [2, 4.5, 11]]
    >>> recover_coefficients(covariance, MixedGraph("z -> x -> y; x <-> y")).round(6)
    array([[0., 0., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """
    if not isinstance(graph, MixedGraph):
        raise InputError(f"graph has type {type(graph).__name__}; give a MixedGraph or a DAG")
    table = Table(covariance, is_covariance=True, argument="covariance")
    matrix, instruments = table.covariance(table.columns_for(graph.nodes)), solve(graph)
    if len(instruments) < sum(map(bool, graph._parents)):
        criterion = graph.half_trek_criterion()
        raise InputError(
            f"the half-trek criterion is {criterion.verdict} for this graph, and does not identify "
            f"the edges {listing(criterion.unidentified)}; remove an edge, or add an instrument"
        )
    coefficients, failed = solve_coefficients(standardised(matrix), graph, instruments)
    if failed:
        raise InputError(
            f"this covariance does not determine the effects on {graph.nodes[failed[0]]!r}: its "
            f"instruments {listing(graph._named(instruments[failed[0]]))} do not move its parents"
        )
    scale = spreads(matrix)
    return coefficients * (scale[:, None] / scale)


def solve_coefficients(
    correlation: Floats, graph: MixedGraph, instruments: dict[int, list[int]]
) -> tuple[Floats, list[int]]:
    """The coefficients, and the nodes whose equations were singular."""
    coefficients, failed = np.zeros_like(correlation), []
    for node, sources in instruments.items():
        parents, reach = graph._parents[node], half_trek_reach(graph, node)
        # An instrument that this node's error reaches is replaced by its own error.
        rows = correlation[sources]
        for row, source in zip(rows, sources, strict=True):
            if source in reach:
                above = graph._parents[source]
                row -= coefficients[source, above] @ correlation[above]
        if np.linalg.matrix_rank(rows[:, parents], tol=_SINGULAR) < len(parents):
            failed.append(node)
        else:
            coefficients[node, parents] = np.linalg.solve(rows[:, parents], rows[:, node])
    return coefficients, failed
