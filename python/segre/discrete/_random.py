"""Numbers of states, and random parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from segre._core.arguments import as_integer
from segre._core.arrays import Indices
from segre._core.errors import InputError
from segre._core.runtime import require_memory
from segre.discrete._nodes import Nodes
from segre.discrete._parameters import Parameters

StateCounts: TypeAlias = int | Mapping[Any, int]


def as_state_counts(nodes: Nodes, wanted: list[int], counts: StateCounts, name: str) -> Indices:
    """The number of states of each `wanted` node."""
    if not isinstance(counts, Mapping):
        return np.full(len(wanted), as_integer(counts, name, low=1, high=2**24))
    given = dict(zip(nodes.find(list(counts), name), counts.values(), strict=True))
    if different := given.keys() ^ set(wanted):
        node = min(different)
        fault = "has no use for" if node in given else "lacks"
        kind = "leaf" if wanted is nodes.leaves else "inner node"
        raise InputError(f"{name} {fault} {nodes.labels[node]!r}; give a number for each {kind}")
    return np.array([as_integer(given[node], name, low=1, high=2**24) for node in wanted], np.int64)


def node_states(nodes: Nodes, leaf_states: Indices, hidden_states: StateCounts | None) -> Indices:
    """The number of states of every node. By default an inner node has the fewest of any leaf."""
    hidden = int(leaf_states.min()) if hidden_states is None else hidden_states
    n_states = np.empty(len(nodes), np.int64)
    n_states[nodes.leaves] = leaf_states
    n_states[nodes.inner] = as_state_counts(nodes, nodes.inner, hidden, "hidden_states")
    return n_states


def random_parameters(
    nodes: Nodes,
    leaf_states: Indices,
    hidden_states: StateCounts | None,
    diagonals: Sequence[float],
    rng: "np.random.Generator",
) -> Parameters:
    """One equally likely class for each share of the identity in `diagonals`."""
    n_states, parents = node_states(nodes, leaf_states, hidden_states), nodes.tree.parents
    shapes = np.column_stack([np.append(1, n_states[parents[1:]]), n_states])
    n_entries = int(shapes.prod(axis=1, dtype=np.float64).sum())
    require_memory(5 * 8 * n_entries * len(diagonals), "this model", "use fewer states")
    draws = rng.exponential(size=(len(diagonals), n_entries))
    weights = np.full(len(diagonals), 1 / len(diagonals))
    drawn = Parameters(parents, np.arange(len(nodes)), shapes, draws, weights)

    # A matrix with more rows than columns repeats the identity.
    lengths, heights = drawn.row_lengths, shapes[:, 0]
    rows = np.arange(len(lengths)) - np.repeat(np.cumsum(heights) - heights, heights)
    identity = np.zeros(n_entries)
    identity[np.cumsum(lengths) - lengths + rows % lengths] = 1
    identity[: n_states[0]] = 1 / n_states[0]
    share = np.array(diagonals)[:, None]
    return replace(drawn, tables=share * identity + (1 - share) * draws / drawn.row_sums(draws))
