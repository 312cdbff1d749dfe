"""Hypothesis strategies for discrete graphical models."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from segre._core.arrays import Floats
from segre.discrete import BayesianNetwork, MarkovRandomField
from segre.graphs import DAG
from segre.testing.strategies._arguments import between

_SEEDS = st.integers(0, 2**32 - 1)


def markov_random_fields(
    *,
    min_variables: int = 1,
    max_variables: int = 7,
    min_states: int = 1,
    max_states: int = 4,
    max_scope: int = 3,
    scale: float = 1.0,
    zeros: float = 0.0,
) -> st.SearchStrategy[MarkovRandomField]:
    """Fields on variables 0, 1, ..., whose log tables are normal with deviation `scale`.

    About the share `zeros` of the entries are zero, but some joint state is always possible.
    Examples shrink towards few variables, states and factors; the tables stay generic.
    """
    sizes = _state_counts(min_variables, max_variables, min_states, max_states, max_scope, zeros)

    @st.composite
    def fields(draw: st.DrawFn) -> MarkovRandomField:
        n_states, rng = draw(sizes), np.random.default_rng(draw(_SEEDS))
        scope = st.lists(st.sampled_from(range(len(n_states))), max_size=max_scope, unique=True)
        n_factors, possible, factors = (
            draw(st.integers(0, 3 * len(n_states))),
            rng.integers(n_states),
            [],
        )
        for variables in (draw(scope) for _ in range(n_factors)):
            table = rng.normal(0, scale, [n_states[variable] for variable in variables])
            is_zero = np.array(rng.random(table.shape) < zeros)
            is_zero[tuple(possible[variables])] = False
            factors.append((variables, np.where(is_zero, -np.inf, table)))
        return MarkovRandomField(factors, states=dict(enumerate(n_states)), log=True)

    return fields()


def bayesian_networks(
    *,
    min_variables: int = 1,
    max_variables: int = 7,
    min_states: int = 1,
    max_states: int = 4,
    max_parents: int = 3,
    zeros: float = 0.0,
) -> st.SearchStrategy[BayesianNetwork]:
    """Networks on variables 0, 1, ..., in no causal order, with rows uniform on the simplex.

    About the share `zeros` of the entries are zero. Examples shrink towards few variables, states
    and edges; the tables stay generic.
    """
    sizes = _state_counts(min_variables, max_variables, min_states, max_states, max_parents, zeros)

    @st.composite
    def networks(draw: st.DrawFn) -> BayesianNetwork:
        n_states, rng = draw(sizes), np.random.default_rng(draw(_SEEDS))
        order = draw(st.permutations(range(len(n_states))))
        tables: dict[tuple[int, ...], Floats] = {}
        for step, node in enumerate(order):
            n_parents = draw(st.integers(0, min(step, max_parents)))
            family = (*draw(st.permutations(order[:step]))[:n_parents], node)
            table = rng.exponential(size=[n_states[variable] for variable in family])
            table[(rng.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
            tables[family] = table / table.sum(axis=-1, keepdims=True)
        edges = [(parent, family[-1]) for family in tables for parent in family[:-1]]
        return BayesianNetwork(DAG(edges, nodes=range(len(n_states))), tables)

    return networks()


def _state_counts(
    min_variables: int,
    max_variables: int,
    min_states: int,
    max_states: int,
    most: int,
    zeros: float,
) -> st.SearchStrategy[list[int]]:
    if most < 0 or not 0 <= zeros <= 1:
        raise InvalidArgument("give a scope or parents of at least 0, and zeros from 0 to 1")
    states = between(min_states, max_states, "states")
    lengths = between(min_variables, max_variables, "variables")
    return lengths.flatmap(lambda length: st.lists(states, min_size=length, max_size=length))
