"""Bayesian networks and Markov chains."""

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import as_integer
from segre._core.arrays import Floats, as_nonnegative
from segre._core.errors import InputError
from segre._core.runtime import require_memory
from segre._native import graphical as native
from segre.discrete._factorized import FactorizedDistribution
from segre.discrete._factors import pack
from segre.discrete._variables import States, Variable, Variables, as_labels, as_states
from segre.graphs import DAG

# What Python and the junction tree keep for each step of a chain, beside its table.
_BYTES_PER_STEP = 1000


class BayesianNetwork(FactorizedDistribution):
    """The product of each variable's distribution given its parents in a DAG.

    Parameters
    ----------
    graph
        A `DAG`, or its text or edges. The variables are in the order of its nodes.
    tables
        ``{node: table}``, with an axis for each of ``graph.parents(node)`` and a last one, which
        sums to 1, for the node. A key ``(parent, ..., node)`` gives the axes in its own order.
        Rounded rows, such as 0.33, 0.33, 0.33, are rescaled.
    states
        For any of the variables, the names of its states. Or a list of those, one for each node.

    Examples
    --------
    >>> tables = {"rain": [0.8, 0.2], "wet": [[0.9, 0.1], [0.1, 0.9]]}
    >>> lawn = BayesianNetwork("rain -> wet", tables, states={"wet": ["no", "yes"]})
    >>> lawn.marginals({"wet": "yes"})["rain"].round(3).tolist()
    [0.308, 0.692]
    """

    __module__ = "segre.discrete"

    def __init__(
        self, graph: Any, tables: Mapping[Any, ArrayLike], *, states: States | None = None
    ) -> None:
        dag = DAG(graph)
        nodes, known = Variables(dag.nodes, [()] * len(dag)), as_states(states, dag.nodes)
        packed, scopes, values = pack(_families(dag, nodes, tables), known, False, "tables")
        variables = Variables(dag.nodes, (packed.labels[packed.index[node]] for node in dag))
        scopes = [tuple(nodes.index[name] for name in packed.named(scope)) for scope in scopes]
        start = 0
        for scope in scopes:
            table = values[start : (start := start + math.prod(variables.shape(scope)))]
            if wrong := native.normalize_rows(table, variables.n_states[scope[-1]]):
                parents = np.unravel_index(wrong[0], variables.shape(scope[:-1]))
                given = variables.describe(zip(scope, map(int, parents), strict=False))
                raise InputError(
                    f"the table of {dag.nodes[scope[-1]]!r} sums to {wrong[1]:.6g}"
                    f"{' given ' * bool(given)}{given}; make its last axis sum to 1"
                )
        self._set(variables, scopes, values, order=topological_positions(dag))

    @cached_property
    def graph(self) -> DAG:
        edges = ((parent, scope[-1]) for scope in self.scopes for parent in scope[:-1])
        return DAG(edges, nodes=self.variables)

    @property
    def tables(self) -> dict[Variable, Floats]:
        """Each node's table, with axes for ``graph.parents(node)`` and then the node."""
        return {
            name: table.transpose(*np.argsort(scope[:-1]), -1)
            for name, scope, table in zip(
                self.variables, self._scopes, self._split(self._values), strict=True
            )
        }

    @property
    def n_parameters(self) -> int:
        """The number of free probabilities in the tables."""
        shapes = map(self._variables.shape, self._scopes)
        return sum(math.prod(shape[:-1]) * (shape[-1] - 1) for shape in shapes)


def topological_positions(dag: DAG) -> list[int]:
    index = {node: position for position, node in enumerate(dag.nodes)}
    return [index[node] for node in dag.topological_order()]


def _families(
    dag: DAG, nodes: Variables, tables: Mapping[Any, ArrayLike]
) -> list[tuple[list[Variable], ArrayLike]]:
    """For each node in order, the variables of its table, and the table."""
    if not isinstance(tables, Mapping):
        raise InputError(f"tables has type {type(tables).__name__}; give {{node: table}}")
    found: dict[Variable, tuple[list[Variable], ArrayLike]] = {}
    for key, table in tables.items():
        *parents, node = nodes.named(nodes.positions(key, "tables")) or (None,)
        if node in found or node not in dag:
            raise InputError(f"tables has the key {key!r} to spare; give one table for each node")
        if parents and set(parents) != set(dag.parents(node)):
            family = (*dag.parents(node), node)
            raise InputError(f"tables has the key {key!r}; give the parents and the node, {family}")
        found[node] = [*(parents or dag.parents(node)), node], table
    if absent := [node for node in dag if node not in found]:
        raise InputError(f"tables has no table for {absent[0]!r}; give one for each node")
    return [found[node] for node in dag]


def chain_scopes(length: int, n_states: int) -> list[tuple[int, ...]]:
    n_bytes = length * (24 * n_states**2 + _BYTES_PER_STEP)
    require_memory(n_bytes, f"a chain of length {length}", "use a shorter one")
    return [(0,), *pairwise(range(length))]


class MarkovChain(BayesianNetwork):
    """A sequence of variables 0, 1, ..., each of which depends on the one before it.

    Parameters
    ----------
    initial
        The distribution of the first variable.
    transitions
        One row-stochastic matrix, ``M[now, next]``, or a stack with one for each step.
    length
        The number of variables. A stack of matrices needs none.
    states
        The names of the states, which all the variables share.

    Examples
    --------
    >>> weather = MarkovChain([1, 0], [[0.9, 0.1], [0.5, 0.5]], 3, states=["dry", "wet"])
    >>> weather.marginals({2: "wet"})[1].round(3).tolist()
    [0.643, 0.357]
    """

    __module__ = "segre.discrete"

    def __init__(
        self,
        initial: ArrayLike,
        transitions: ArrayLike,
        length: int | None = None,
        *,
        states: Iterable[Hashable] | None = None,
    ) -> None:
        first, steps = (
            as_nonnegative(initial, "initial").copy(),
            as_nonnegative(transitions, "transitions").copy(),
        )
        k = first.size
        if first.ndim != 1 or not k or steps.ndim > 3 or steps.shape[-2:] != (k, k):
            shapes = f"initial has shape {first.shape} and transitions {steps.shape}"
            raise InputError(f"{shapes}; give (k,), and (k, k) or (length - 1, k, k)")
        if steps.ndim == 3 and length not in (None, len(steps) + 1):
            raise InputError(f"length is {length}, with {len(steps)} matrices; leave it out")
        length = as_integer(len(steps) + 1 if steps.ndim == 3 else length, "length", low=1)
        labels = as_labels(k if states is None else states, "states")
        if len(labels) != k:
            raise InputError(f"states has length {len(labels)}; name each of the {k} states")
        if wrong := native.normalize_rows(first, k):
            raise InputError(f"initial sums to {wrong[1]:.6g}; make it sum to 1")
        if wrong := native.normalize_rows(steps.reshape(-1), k):
            place = ", ".join(map(str, np.unravel_index(wrong[0], steps.shape[:-1])))
            raise InputError(f"transitions[{place}] sums to {wrong[1]:.6g}; make each row sum to 1")
        scopes = chain_scopes(length, k)
        values = np.concatenate([first, np.broadcast_to(steps, (length - 1, k, k))], axis=None)
        self._set(Variables(range(length), [labels] * length), scopes, values, order=range(length))

    @property
    def initial(self) -> Floats:
        return self._values[: self._variables.n_states[0]]

    @property
    def transitions(self) -> Floats:
        """The ``(length - 1, k, k)`` matrices of the steps."""
        k = len(self.initial)
        return self._values[k:].reshape(-1, k, k)

    @property
    def n_parameters(self) -> int:
        """The number of free probabilities, with one matrix if all the steps have the same."""
        k, steps = len(self.initial), self.transitions
        return (k - 1) * (1 + k * (len(steps[:1]) if (steps == steps[:1]).all() else len(steps)))

    def stationary_distribution(self) -> Floats:
        """The one distribution that a step leaves unchanged, if all the steps have one matrix."""
        from scipy.sparse.csgraph import connected_components  # Slow to import.

        steps = self.transitions
        if not len(steps) or (steps != steps[0]).any():
            raise InputError("the chain has no single matrix; give it one, and a length above 1")
        classes = connected_components(steps[0] > 0, connection="strong")[1]
        source, target = (classes[ends] for ends in np.nonzero(steps[0]))
        closed = np.setdiff1d(classes, source[source != target])
        if len(closed) > 1:
            raise InputError(
                f"the chain has {len(closed)} closed classes of states, each with a stationary "
                "distribution of its own; ask for a late marginal instead"
            )
        # Grassmann, Taksar and Heyman's elimination never subtracts, so it keeps every digit.
        members = np.flatnonzero(classes == closed[0])
        matrix, weights = steps[0][np.ix_(members, members)], np.zeros(len(classes))
        for last in range(len(members) - 1, 0, -1):
            matrix[:last, last] /= matrix[last, :last].sum()
            matrix[:last, :last] += np.outer(matrix[:last, last], matrix[last, :last])
        weights[members[0]] = 1
        for last in range(1, len(members)):
            weights[members[last]] = weights[members[:last]] @ matrix[:last, last]
            weights /= weights.sum()
        return weights
