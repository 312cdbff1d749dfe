"""Generic distributions of a graph, and independence in them. Axes follow ``graph.nodes``."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from segre._core.arrays import Floats
from segre.graphs import DAG, MixedGraph, UndirectedGraph


def all_dags(n_nodes: int) -> Iterator[DAG]:
    """Every DAG on the nodes 0, 1, ..., each once."""

    def edge_lists(
        left: set[int], layer: set[int], done: set[int]
    ) -> Iterator[list[tuple[int, int]]]:
        """Layer by layer: a node has a parent in the last layer, and any in earlier ones."""
        if not left:
            yield []
        choices = [above for above in _subsets(done) if layer & above or not done]
        for new in filter(None, _subsets(left)):
            rests = list(edge_lists(left - new, new, done | new))
            for parents in product(choices, repeat=len(new)):
                edges = [(p, node) for node, above in zip(new, parents, strict=True) for p in above]
                yield from (edges + rest for rest in rests)

    for edges in edge_lists(set(range(n_nodes)), set(), set()):
        yield DAG(edges, nodes=range(n_nodes))


def _subsets(items: set[int]) -> list[set[int]]:
    return [set(some) for size in range(len(items) + 1) for some in combinations(items, size)]


def factorised_tensor(
    graph: DAG | UndirectedGraph, n_states: int, rng: np.random.Generator
) -> Floats:
    """A product of random tables: one for each clique, or for each node given its parents."""
    tensor = np.ones((n_states,) * len(graph.nodes))

    def table(scope: Sequence[object]) -> Floats:
        return rng.uniform(0.02, 1, [n_states if node in scope else 1 for node in graph.nodes]) ** 2

    if isinstance(graph, DAG):
        for axis, node in enumerate(graph.nodes):
            weights = table([node, *graph.parents(node)])
            tensor *= weights / weights.sum(axis, keepdims=True)
    else:
        for clique in graph.cliques():
            tensor *= table(clique)
    tensor /= tensor.sum()
    return tensor


def dependence(tensor: Floats, a: Sequence[int], b: Sequence[int], given: Sequence[int]) -> float:
    """The largest ``|p(a, b, c) p(c) / (p(a, c) p(b, c)) - 1|``, which is 0 for independence."""
    others = tuple(set(range(tensor.ndim)) - {*a, *b, *given})
    joint = tensor.sum(others, keepdims=True)
    with_b, with_a = joint.sum(tuple(a), keepdims=True), joint.sum(tuple(b), keepdims=True)
    return float(np.abs(joint * with_a.sum(tuple(a), keepdims=True) / (with_a * with_b) - 1).max())


def linear_parameters(graph: MixedGraph, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Random coefficients (``[i, j]`` for the edge j -> i) and an error covariance."""
    n, index = len(graph.nodes), graph.nodes.index
    coefficients, errors = np.zeros((n, n)), np.zeros((n, n))
    for parent, child in graph.directed_edges:
        coefficients[index(child), index(parent)] = rng.uniform(0.4, 1) * rng.choice([-1, 1])
    coefficients /= max(1, 1.5 * np.abs(np.linalg.eigvals(coefficients)).max())
    for a, b in graph.bidirected_edges:
        errors[index(a), index(b)] = rng.uniform(0.4, 1) * rng.choice([-1, 1])
    errors += errors.T
    return coefficients, errors + np.diag(np.abs(errors).sum(axis=1) + rng.uniform(0.3, 1, n))


def linear_covariance(coefficients: Floats, error_covariance: Floats) -> Floats:
    """The covariance of the solution of ``x = coefficients @ x + error``."""
    effects = np.linalg.inv(np.eye(len(error_covariance)) - coefficients)
    return np.asarray(effects @ error_covariance @ effects.T, np.float64)
