"""Hypothesis strategies for discrete graphical models."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from segre._core.arrays import Floats
from segre.discrete import BayesianNetwork, MarkovRandomField
from segre.graphs import DAG
from segre.testing.strategies._arguments import (
    SEEDS,
    Number,
    between,
    built,
    checked_count,
    drawn_number,
)


@st.composite
def markov_random_fields(
    draw: st.DrawFn,
    *,
    min_variables: int = 1,
    max_variables: int = 7,
    min_states: int = 1,
    max_states: int = 4,
    max_scope: int = 3,
    scale: Number = 1.0,
    zeros: Number = 0.0,
    generic: bool = False,
) -> MarkovRandomField:
    """Fields on variables 0, 1, ..., whose log tables are `scale` times numbers of about 1.

    About the share `zeros` of the entries are zero, but some joint state is always possible.
    Examples shrink towards few variables, states and factors, and constant tables. Those that are
    `generic` keep standard normal logs, and so have only the independences of their graph.
    """
    n_states = _state_counts(draw, min_variables, max_variables, min_states, max_states)
    spread, share = drawn_number(draw, scale, "scale"), drawn_number(draw, zeros, "zeros", 0, 1)
    widest = checked_count(max_scope, "max_scope", 0)
    scopes = st.lists(st.sampled_from(range(len(n_states))), max_size=widest, unique=True)
    has_fractions, rng = generic or draw(st.booleans()), np.random.default_rng(draw(SEEDS))
    possible, factors = rng.integers(n_states), []
    for _ in range(draw(st.integers(0, 3 * len(n_states)))):
        scope = draw(scopes)
        shape = tuple(n_states[variable] for variable in scope)
        halves = 0 if generic else _whole_table(draw, shape, -4, 4) / 2
        table = halves + has_fractions * rng.normal(0, 1 if generic else 0.1, shape)
        is_zero = np.array(rng.random(shape) < share)
        is_zero[tuple(possible[scope])] = False
        factors.append((scope, np.where(is_zero, -np.inf, spread * table)))
    return built(draw, MarkovRandomField, factors, states=dict(enumerate(n_states)), log=True)


@st.composite
def bayesian_networks(
    draw: st.DrawFn,
    *,
    min_variables: int = 1,
    max_variables: int = 7,
    min_states: int = 1,
    max_states: int = 4,
    max_parents: int = 3,
    zeros: Number = 0.0,
    generic: bool = False,
) -> BayesianNetwork:
    """Networks on variables 0, 1, ..., in no causal order.

    About the share `zeros` of the entries are zero. Examples shrink towards few variables, states
    and edges, and uniform rows. Those that are `generic` keep rows drawn uniformly from the
    simplex, and so have only the independences of their graph.
    """
    n_states = _state_counts(draw, min_variables, max_variables, min_states, max_states)
    most, share = (
        checked_count(max_parents, "max_parents", 0),
        drawn_number(draw, zeros, "zeros", 0, 1),
    )
    has_fractions, rng = generic or draw(st.booleans()), np.random.default_rng(draw(SEEDS))
    order = draw(st.permutations(range(len(n_states))))
    tables: dict[tuple[int, ...], Floats] = {}
    for step, node in enumerate(order):
        n_parents = draw(st.integers(0, min(step, most)))
        family = (*draw(st.permutations(order[:step]))[:n_parents], node)
        shape = tuple(n_states[variable] for variable in family)
        counts = 0 if generic else _whole_table(draw, shape, 1, 9)
        table = counts + has_fractions * rng.exponential(size=shape)
        is_largest = np.arange(shape[-1]) == table.argmax(axis=-1, keepdims=True)
        table[(rng.random(shape) < share) & ~is_largest] = 0
        tables[family] = table / table.sum(axis=-1, keepdims=True)
    edges = [(parent, family[-1]) for family in tables for parent in family[:-1]]
    return built(draw, BayesianNetwork, DAG(edges, nodes=range(len(n_states))), tables)


def _state_counts(
    draw: st.DrawFn, min_variables: int, max_variables: int, min_states: int, max_states: int
) -> list[int]:
    states = between(min_states, max_states, "states")
    return [draw(states) for _ in range(draw(between(min_variables, max_variables, "variables")))]


def _whole_table(draw: st.DrawFn, shape: tuple[int, ...], low: int, high: int) -> Floats:
    """Most entries of a large table are equal, since Hypothesis cannot draw them all."""
    return draw(arrays(np.float64, shape, elements=st.integers(low, high).map(float)))
