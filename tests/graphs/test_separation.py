import json
import pickle
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segre import InputError, TooLargeError
from segre.graphs import DAG, EssentialGraph, MixedGraph, UndirectedGraph, pc_algorithm
from segre.testing.reference import _graphs as reference
from segre.testing.strategies import dags, mixed_graphs, undirected_graphs

ACYCLIC = st.one_of(
    dags(min_nodes=3, max_nodes=5),
    undirected_graphs(min_nodes=3, max_nodes=5),
    mixed_graphs(min_nodes=3, max_nodes=5, cycles=False),
)
ANY = ACYCLIC | mixed_graphs(min_nodes=3, max_nodes=5)


def triples(graph):
    """Every (a, b, given) of positions, with a's first before b's."""
    for roles in product(range(4), repeat=len(graph)):
        a, b, c = ([v for v, role in enumerate(roles) if role == part] for part in range(3))
        if a and b and a < b:
            yield a, b, c


def named(graph, *parts):
    return [[graph.nodes[v] for v in part] for part in parts]


def separations(graph):
    return {
        (a, b, c)
        for a, b in combinations(sorted(graph), 2)
        for size in range(len(graph))
        for c in combinations(sorted(set(graph) - {a, b}), size)
        if graph.is_separated(a, b, c)
    }


@settings(max_examples=30)
@given(dags(min_nodes=3, max_nodes=5) | undirected_graphs(min_nodes=3, max_nodes=5))
def test_separation_is_independence_in_a_generic_factorised_tensor(graph):
    tensor = reference.factorised_tensor(graph, 2, np.random.default_rng(0))
    for parts in triples(graph):
        is_independent = reference.dependence(tensor, *parts) < 1e-12
        assert graph.is_separated(*named(graph, *parts)) == is_independent


@settings(max_examples=30)
@given(mixed_graphs(min_nodes=3, max_nodes=5))
def test_m_separation_is_independence_in_a_generic_linear_model(graph):
    parameters = reference.linear_parameters(graph, np.random.default_rng(0))
    covariance = reference.linear_covariance(*parameters)
    for a, b, c in triples(graph):
        rank = np.linalg.matrix_rank(covariance[np.ix_(a + c, b + c)], tol=1e-11)
        assert graph.is_separated(*named(graph, a, b, c)) == (rank == len(c))


@given(ANY)
def test_global_statements_are_the_maximal_separations(graph):
    def implies(big, small):
        (a, b, c), (x, y, z) = map(lambda parts: [*map(set, parts)], (big, small))  # noqa: C417
        return ((x <= a and y <= b) or (x <= b and y <= a)) and c <= z <= a | b | c

    statements = graph.markov_statements("global")
    for parts in triples(graph):
        parts = named(graph, *parts)
        assert graph.is_separated(*parts) == any(implies(big, parts) for big in statements)
    assert not any(implies(s, t) or implies(t, s) for s, t in combinations(statements, 2))


@given(ACYCLIC)
def test_local_and_pairwise_statements_hold_and_cover_the_separable_pairs(graph):
    separable = {frozenset(found[:2]) for found in separations(graph)}
    for kind in ("local", "pairwise"):
        statements = graph.markov_statements(kind)
        assert all(graph.is_separated(*statement) for statement in statements)
        assert {frozenset(p) for s in statements for p in product(s.a, s.b)} == separable


def test_known_statements():
    square = UndirectedGraph("a -- b -- c -- d -- a")
    for kind in ("pairwise", "local", "global"):
        assert sorted(map(str, square.markov_statements(kind))) == [
            "a ⫫ c | {b d}",
            "b ⫫ d | {a c}",
        ]
    assert not square.is_chordal()
    chain = DAG("a -> b -> c -> d")
    assert str(chain.markov_statements("pairwise")) == "[c ⫫ a | b, d ⫫ a | {b c}, d ⫫ b | {a c}]"
    verma = MixedGraph("a -> b -> c -> d; a -> c; b <-> d")
    assert verma.markov_statements("global") == []
    assert UndirectedGraph().is_chordal()


@given(mixed_graphs(min_nodes=3, max_nodes=5))
def test_separation_is_that_of_the_moral_graph_of_the_ancestors(graph):
    a, b, *rest = graph.nodes
    for c in (rest[:size] for size in range(len(rest) + 1)):
        moral = graph.subgraph([a, b, *c, *graph.ancestors([a, b, *c])]).moral_graph()
        assert graph.is_separated(a, b, c) == moral.is_separated(a, b, c)


@given(mixed_graphs(min_nodes=4, max_nodes=7) | undirected_graphs(min_nodes=4, max_nodes=7))
def test_latent_projection_keeps_the_separations(graph):
    hidden = graph.nodes[:2]
    kept = {s for s in separations(graph) if not {*s[:2], *s[2]} & set(hidden)}
    assert separations(graph.latent_projection(hidden)) == kept


@settings(max_examples=25)
@given(mixed_graphs(min_nodes=4, max_nodes=5, cycles=False, bows=False))
def test_markov_equivalence_is_having_the_same_separations(graph):
    directed, bidirected = set(graph.directed_edges), set(graph.bidirected_edges)
    others = [UndirectedGraph(directed | bidirected, nodes=graph.nodes[::-1])]
    for edge in sorted(directed):
        rest = directed - {edge}
        others.append(MixedGraph(rest | {edge[::-1]}, bidirected, nodes=graph.nodes))
        others.append(MixedGraph(rest, bidirected | {edge}, nodes=graph.nodes))
    own = separations(graph)
    for other in others:
        assert graph.is_markov_equivalent(other) == (own == separations(other))


def test_a_discriminating_path_tells_graphs_apart():
    common = "a -> b; b -> d; "
    collider, chain = MixedGraph(common + "b <-> c <-> d"), MixedGraph(common + "b <-> c -> d")
    assert not collider.is_markov_equivalent(chain)


def test_essential_graphs_direct_what_their_class_agrees_on():
    classes = {}
    for dag in reference.all_dags(4):
        classes.setdefault(frozenset(separations(dag)), []).append(dag)
    for members in classes.values():
        (essential,) = {dag.essential_graph() for dag in members}
        assert set(essential.directed_edges) == set.intersection(*({*d.edges} for d in members))
        assert essential.dag() in members


def test_counts_of_markov_equivalence_classes(reference_data):
    census = json.loads((reference_data / "algebra.json").read_text())["census"]
    for n in range(1, 6):
        essential = [dag.essential_graph() for dag in reference.all_dags(n)]
        assert len(essential) == census["dags"]["values"][n - 1]
        assert len(set(essential)) == census["markov_equivalence_classes"]["values"][n - 1]


@given(dags(max_nodes=7))
def test_pc_with_an_oracle_finds_the_essential_graph(dag):
    found = pc_algorithm(dag.nodes, dag.is_separated)
    assert found == dag.essential_graph()
    assert not found.conflicts
    assert found.is_markov_equivalent(dag)


@given(st.permutations(range(7)), st.integers(0, 1000))
def test_pc_ignores_the_order_even_of_arbitrary_answers(order, seed):
    def test(a, b, c):
        return hash((seed, frozenset([a, b]), frozenset(c))) % 11 == 0

    first, second = pc_algorithm(range(7), test), pc_algorithm(order, test)
    assert first == second == EssentialGraph(first)
    assert {*map(frozenset, first.conflicts)} == {*map(frozenset, second.conflicts)}
    member = DAG(first.dag(strict=False))
    assert set(first.directed_edges) <= set(member.edges)
    assert member.cliques() == first.cliques()


def test_a_hidden_cause_shows_as_a_conflict():
    found = pc_algorithm(list("abcd"), MixedGraph("a -> b <-> c <- d").is_separated)
    assert pickle.loads(pickle.dumps(found)).conflicts == (("b", "c"),)
    with pytest.raises(InputError, match="strict=False"):
        found.dag()


def test_deep_graphs_need_no_recursion():
    chain = DAG(nx.path_graph(5000, nx.DiGraph))
    assert chain.is_separated(0, 4999, 2500)
    assert len(chain.essential_graph().dag().edges) == 4999


def test_refusals():
    dag = DAG("a -> b -> c")
    with pytest.raises(InputError, match="'a' is in two"):
        dag.is_separated("a", "c", ["a"])
    with pytest.raises(InputError, match="kind is 'all'"):
        dag.markov_statements("all")
    with pytest.raises(InputError, match="cycle"):
        MixedGraph("a -> b -> a").markov_statements("local")
    with pytest.raises(TooLargeError, match="12 nodes"):
        DAG(nodes=range(13)).markov_statements("global")
    with pytest.raises(InputError, match="only one of the graphs has 'c'"):
        dag.is_markov_equivalent(DAG("a -> b"))
    with pytest.raises(InputError, match="alpha is 5"):
        pc_algorithm(dag.nodes, dag.is_separated, alpha=5)
    with pytest.raises(InputError, match="test returned None"):
        pc_algorithm(dag.nodes, lambda *_: None)


def test_questions_about_long_chains_stay_local():
    edges = [*nx.path_graph(5000).edges]
    chain, path = DAG(edges), UndirectedGraph(edges)
    assert path.is_chordal()
    assert chain.is_markov_equivalent(path)
    assert not chain.is_markov_equivalent(MixedGraph(edges, [(4998, 4999)]))
    assert MixedGraph(edges, [(0, 1)]).half_trek_criterion().verdict == "infinite-to-one"
    with pytest.raises(TooLargeError, match="pairwise statements"):
        DAG(nodes=range(50_000)).markov_statements("pairwise")
