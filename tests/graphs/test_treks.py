import json
import math
from collections import Counter
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segre import InputError, TooLargeError
from segre.graphs import DAG, MixedGraph
from segre.testing.reference import _graphs as reference
from segre.testing.strategies import mixed_graphs


@given(mixed_graphs(min_nodes=4, max_nodes=7), st.data())
def test_trek_separation_gives_the_rank_of_the_covariance_block(graph, data):
    parameters = reference.linear_parameters(graph, np.random.default_rng(0))
    covariance = reference.linear_covariance(*parameters)
    for _ in range(3):
        sides = st.lists(st.sampled_from(range(len(graph))), min_size=2, unique=True)
        rows, columns = data.draw(sides), data.draw(sides)
        a, b = ([graph.nodes[v] for v in side] for side in (rows, columns))
        rank = np.linalg.matrix_rank(covariance[np.ix_(rows, columns)], tol=1e-11)
        left, right = graph.trek_separator(a, b)
        assert graph.trek_rank(a, b) == len(left) + len(right) == rank
        assert graph.is_trek_separated(a, b, left, right)
        assert not left or not graph.is_trek_separated(a, b, left[1:], right)
        assert not right or not graph.is_trek_separated(a, b, left, right[1:])


@given(mixed_graphs(max_nodes=5, cycles=False))
def test_the_trek_rule(graph):
    coefficients, errors = reference.linear_parameters(graph, np.random.default_rng(0))

    def weight(trek):
        left, right = ([graph.nodes.index(node) for node in side] for side in trek)
        steps = [*pairwise(left), *pairwise(right)]
        return errors[left[0], right[0]] * math.prod(coefficients[b, a] for a, b in steps)

    sums = [[sum(map(weight, graph.treks(a, b))) for b in graph] for a in graph]
    np.testing.assert_allclose(sums, reference.linear_covariance(coefficients, errors), atol=1e-12)


def test_endless_treks_are_refused():
    graph = MixedGraph("a -> b -> c -> b; a -> d")
    assert str(graph.treks("a", "d")) == "[a -> d]"
    with pytest.raises(InputError, match="b -> c -> b is a cycle"):
        graph.treks("a", "c")
    with pytest.raises(TooLargeError, match="treks"):
        DAG(combinations(range(60), 2)).treks(58, 59)


def unlabelled_mixed_graphs(n):
    """One of each isomorphism class with no more edges than pairs of nodes."""
    slots = [("->", *pair) for pair in permutations(range(n), 2)]
    slots += [("<->", *pair) for pair in combinations(range(n), 2)]
    masks = np.arange(1 << len(slots))
    masks = masks[np.bitwise_count(masks) <= math.comb(n, 2)]
    bits, least = masks[:, None] >> np.arange(len(slots)) & 1, masks
    for order in permutations(range(n)):
        moved = [(k, *(list if k == "->" else sorted)([order[a], order[b]])) for k, a, b in slots]
        least = np.minimum(least, bits @ [1 << slots.index(slot) for slot in moved])
    for row in bits[least == masks]:
        edges = [slot for slot, bit in zip(slots, row, strict=True) if bit]
        yield MixedGraph(";".join(f"{a} {kind} {b}" for kind, a, b in edges), nodes=range(n))


@pytest.mark.parametrize("n", [3, 4])
def test_half_trek_census(n, reference_data):
    rows = json.loads((reference_data / "algebra.json").read_text())["census"]["half_trek"]["rows"]
    graphs = unlabelled_mixed_graphs(n)
    found = Counter((not g.is_acyclic(), g.half_trek_criterion().verdict) for g in graphs)
    for row in (row for row in rows if row["n"] == n):
        counts = [
            found[row["cyclic"], s] for s in ("identifiable", "infinite-to-one", "inconclusive")
        ]
        assert (*counts[:2], sum(counts)) == (row["htc_id"], row["htc_inf"], row["total"])


def test_the_criterion_names_instruments_and_what_is_left():
    assert dict(MixedGraph("z -> x -> y; x <-> y").half_trek_criterion().instruments)["y"] == ("z",)
    bow = MixedGraph("x -> y -> w; x <-> y").half_trek_criterion()
    assert (bool(bow), bow.verdict, bow.unidentified) == (False, "infinite-to-one", (("x", "y"),))
    assert MixedGraph().half_trek_criterion()
