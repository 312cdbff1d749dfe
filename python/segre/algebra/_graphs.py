"""Varieties of graphs and trees, and the arguments that describe their nodes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from segre._core.arguments import as_integer, as_list, is_iterable
from segre._core.errors import InputError
from segre.algebra import _covariances, _tables, _trees
from segre.algebra._coordinates import as_states
from segre.algebra._variety import Variety
from segre.discrete._nodes import Nodes
from segre.graphs import DAG, MixedGraph, Tree, UndirectedGraph

States = int | Iterable[int] | Mapping[Any, int] | None
AnyGraph = UndirectedGraph | MixedGraph


def as_graph(graph: Any) -> AnyGraph:
    if hasattr(graph, "is_multigraph"):
        return MixedGraph(graph) if graph.is_directed() else UndirectedGraph(graph)
    if not isinstance(graph, UndirectedGraph | MixedGraph):
        remedy = "give an UndirectedGraph, a DAG or a MixedGraph"
        raise InputError(f"graph has type {type(graph).__name__}; {remedy}")
    return graph


def as_family(family: object, allowed: Sequence[str]) -> str:
    for name in allowed:
        if isinstance(family, str) and family.lower().replace(" ", "_") == name.lower():
            return name
    raise InputError(f"family is {family!r}; use one of {', '.join(map(repr, allowed))}")


def states_of(nodes: Sequence[Hashable], states: States, default: int) -> tuple[int, ...]:
    """One number for all nodes, a number for each in order, or a mapping from each node."""
    if isinstance(states, Mapping):
        known = set(nodes)
        if unknown := [node for node in states if node not in known]:
            raise InputError(f"states has {unknown[0]!r}, which is not a node; use {list(nodes)}")
        if absent := [node for node in nodes if node not in states]:
            raise InputError(f"states lacks the node {absent[0]!r}; give a number for each node")
        return tuple(as_integer(states[node], f"states[{node!r}]", low=1) for node in nodes)
    if not is_iterable(states):
        return (as_integer(default if states is None else states, "states", low=1),) * len(nodes)
    if len(listed := as_states(states)) != len(nodes):
        remedy = f"give one for each of the {len(nodes)} nodes, hidden ones too"
        raise InputError(f"states has {len(listed)} entries; {remedy}")
    return listed


def observed_positions(graph: AnyGraph, hidden: Any) -> list[int]:
    observed = sorted(set(range(len(graph))).difference(graph._positions(hidden)))
    if not observed:
        raise InputError("no node is observed; give a graph with a node that is not hidden")
    return observed


def refuse_gaussian_states(states: States) -> None:
    if states is not None:
        raise InputError(f"states is {states!r}, and Gaussian nodes have none; leave it out")


def edge_positions(graph: AnyGraph, groups: Iterable[Iterable[Hashable]]) -> list[Any]:
    return [tuple(map(graph._position, group)) for group in groups]


def of_graph(graph: AnyGraph, family: object, states: States, hidden: Any) -> Variety:
    family = as_family(family, ["discrete", "gaussian", "ising"])
    nodes, observed = graph.nodes, observed_positions(graph, hidden)
    positions = partial(edge_positions, graph)
    if family == "gaussian":
        refuse_gaussian_states(states)
        if isinstance(graph, UndirectedGraph):
            return _covariances.concentration_model(nodes, positions(graph.edges), observed)
        edges = positions(graph.directed_edges), positions(graph.bidirected_edges)
        return _covariances.structural_equations(nodes, *edges, observed)
    counts = states_of(nodes, states, 2)
    if isinstance(graph, UndirectedGraph):
        if family == "ising":
            facets = positions([*graph.edges, *([v] for v in nodes if not graph.neighbors(v))])
            return _tables.log_linear("a pairwise model", nodes, facets, counts, observed)
        facets = positions(graph.cliques())
        return _tables.log_linear("an undirected graph", nodes, facets, counts, observed)
    if family == "ising":
        raise InputError("family is 'ising', and the graph is directed; give an UndirectedGraph")
    if graph.bidirected_edges:
        a, b = graph.bidirected_edges[0]
        remedy = "replace it by a hidden parent of both, with its own states"
        raise InputError(f"the edge {a} <-> {b} has no discrete parametrisation; {remedy}")
    parents = positions(map(DAG(graph.directed_edges, nodes=nodes).parents, nodes))
    return _tables.bayesian_network("a discrete DAG", nodes, parents, counts, observed)


def of_tree(tree: Tree, family: object, states: States, hidden: Any) -> Variety:
    family = as_family(family, ["discrete", "markov", "general_markov", "gaussian", *_trees.GROUPS])
    if as_list(hidden):
        raise InputError(f"hidden is {hidden!r}; leave it out, for a tree hides its inner nodes")
    if family == "gaussian":
        refuse_gaussian_states(states)
        nodes = Nodes(tree)
        edges = [(parent, node) for node, parent in enumerate(nodes.parents) if parent >= 0]
        return _covariances.structural_equations(nodes.labels, edges, [], nodes.leaves)
    if family not in _trees.GROUPS:
        return _trees.general_markov(tree, states_of(Nodes(tree).labels, states, 4))
    if states is not None and states != (needed := len(_trees.GROUPS[family])):
        raise InputError(f"states is {states!r}, and {family} has {needed}; leave it out")
    return _trees.group_based(tree, family)
