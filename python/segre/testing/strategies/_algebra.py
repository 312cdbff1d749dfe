"""Hypothesis strategies for parametrisations and their varieties."""

import math
from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st

from segre import algebra
from segre.graphs import DAG, MixedGraph, UndirectedGraph
from segre.testing.strategies._arguments import checked_count
from segre.testing.strategies._trees import trees

# Each term's coefficient and exponents.
_Terms = tuple[tuple[int, tuple[int, ...]], ...]


@dataclass(frozen=True)
class RationalMap:
    """A function of `n_parameters` numbers or symbols, which gives a list of quotients."""

    n_parameters: int
    quotients: tuple[tuple[_Terms, _Terms], ...]

    def __call__(self, *parameters: Any) -> list[Any]:
        def value(terms: _Terms) -> Any:
            return sum(c * math.prod(map(pow, parameters, powers)) for c, powers in terms)

        return [value(numerator) / value(denominator) for numerator, denominator in self.quotients]


@st.composite
def rational_maps(
    draw: st.DrawFn, *, max_parameters: int = 3, max_coordinates: int = 5
) -> RationalMap:
    """Sparse maps, with `.n_parameters`, that are defined wherever the parameters are positive.

    Coordinates may be zero, equal or monomial. Examples shrink towards constants.
    """
    checked_count(max_coordinates, "max_coordinates")
    n_parameters = draw(st.integers(1, checked_count(max_parameters, "max_parameters")))
    exponents = st.tuples(*[st.integers(0, 2)] * n_parameters)

    def polynomials(least: int) -> st.SearchStrategy[_Terms]:
        terms = st.tuples(st.integers(least, 3), exponents)
        return st.lists(terms, min_size=1, max_size=2).map(tuple)

    one = st.just(((1, (0,) * n_parameters),))
    quotient = st.tuples(polynomials(-3), st.one_of(one, polynomials(1)))
    n_coordinates = draw(st.integers(min(n_parameters + 2, max_coordinates), max_coordinates))
    return RationalMap(n_parameters, draw(st.tuples(*[quotient] * n_coordinates)))


@st.composite
def varieties(draw: st.DrawFn, *, max_variables: int = 4) -> algebra.Variety:
    """Varieties of small graphs, trees and mixtures. Examples shrink towards independence."""
    n = draw(st.integers(2, checked_count(max_variables, "max_variables", 2)))
    pairs = [(a, b) for b in range(n) for a in range(b)]
    edges = st.lists(st.sampled_from(pairs), unique=True)
    kind = draw(st.sampled_from(["secant", "undirected", "directed", "mixed", "tree"]))
    if kind == "secant":
        return algebra.secant([2] * n, draw(st.integers(1, 3)))
    if kind == "tree":
        tree = draw(trees(min_leaves=n, max_leaves=n))
        return algebra.group_based(tree, draw(st.sampled_from(["CFN", "JC", "K2P"])))
    hidden = draw(st.lists(st.integers(0, n - 1), max_size=1))
    if kind == "mixed":
        arrows = draw(st.lists(st.sampled_from(pairs + [(b, a) for a, b in pairs]), max_size=n))
        mixed = MixedGraph(arrows, draw(edges), nodes=range(n))
        return algebra.variety(mixed, family="gaussian", hidden=hidden)
    graph = (DAG if kind == "directed" else UndirectedGraph)(draw(edges), nodes=range(n))
    family = draw(st.sampled_from(["discrete", "gaussian"]))
    return algebra.variety(graph, family=family, hidden=hidden)
