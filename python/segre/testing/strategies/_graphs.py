"""Hypothesis strategies for graphs."""

from collections.abc import Callable
from itertools import combinations, compress, permutations
from typing import TypeVar

from hypothesis import strategies as st

from segre.graphs import DAG, MixedGraph, UndirectedGraph
from segre.testing.strategies._arguments import between

_T = TypeVar("_T")
_Pairs = list[tuple[str, str]]


def undirected_graphs(
    *, min_nodes: int = 1, max_nodes: int = 6
) -> st.SearchStrategy[UndirectedGraph]:
    """Graphs on nodes ``"x0"``, ``"x1"``, .... Examples shrink towards few nodes and edges."""

    def on(nodes: list[str]) -> st.SearchStrategy[UndirectedGraph]:
        return st.builds(UndirectedGraph, _some([*combinations(nodes, 2)]), nodes=st.just(nodes))

    return _with_nodes(min_nodes, max_nodes, on)


def dags(*, min_nodes: int = 1, max_nodes: int = 6) -> st.SearchStrategy[DAG]:
    """DAGs on nodes ``"x0"``, ``"x1"``, ..., which need not be a topological order.

    Examples shrink towards few nodes and edges, which point from earlier nodes to later.
    """

    def on(nodes: list[str]) -> st.SearchStrategy[DAG]:
        return st.builds(DAG, _acyclic_edges(nodes), nodes=st.just(nodes))

    return _with_nodes(min_nodes, max_nodes, on)


def mixed_graphs(
    *, min_nodes: int = 1, max_nodes: int = 6, cycles: bool = True, bows: bool = True
) -> st.SearchStrategy[MixedGraph]:
    """Mixed graphs on nodes ``"x0"``, ``"x1"``, .... Examples shrink towards few nodes and edges.

    Without `bows`, no two nodes have both a directed and a bidirected edge.
    """

    def on(nodes: list[str]) -> st.SearchStrategy[MixedGraph]:
        def build(directed: _Pairs, bidirected: _Pairs) -> MixedGraph:
            taken = set() if bows else {*directed, *((b, a) for a, b in directed)}
            return MixedGraph(directed, set(bidirected) - taken, nodes=nodes)

        directed = _acyclic_edges(nodes)
        if cycles:
            directed |= _some([*permutations(nodes, 2)], one_in=4)
        return st.builds(build, directed, _some([*combinations(nodes, 2)], one_in=4))

    return _with_nodes(min_nodes, max_nodes, on)


def _with_nodes(
    low: int, high: int, on: Callable[[list[str]], st.SearchStrategy[_T]]
) -> st.SearchStrategy[_T]:
    return between(low, high, "nodes").flatmap(lambda n: on([f"x{node}" for node in range(n)]))


def _some(pairs: _Pairs, one_in: int = 2) -> st.SearchStrategy[_Pairs]:
    is_kept = st.integers(1, one_in).map(lambda drawn: drawn == one_in)
    flags = st.lists(is_kept, min_size=len(pairs), max_size=len(pairs))
    return flags.map(lambda kept: list(compress(pairs, kept)))


def _acyclic_edges(nodes: list[str]) -> st.SearchStrategy[_Pairs]:
    return st.permutations(nodes).flatmap(lambda order: _some([*combinations(order, 2)]))
