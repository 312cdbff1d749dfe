import inspect
import itertools
import random

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from segre.graphs import DAG
from segre.tensor import flatten
from segre.testing import reference, strategies

few = settings(max_examples=settings().max_examples // 2)


def smallest(strategy, condition=lambda _: True):
    quick = settings(phases=[Phase.generate, Phase.shrink], max_examples=200)
    return find(strategy, condition, settings=quick, random=random.Random(0))


@few
@given(st.integers(1, 3), st.booleans(), st.data())
def test_low_rank_tensors_have_their_rank(rank, nonnegative, data):
    shapes = st.sampled_from([(3, 4), (3, 2, 3), (4, 3, 1, 3)])
    t = data.draw(strategies.low_rank_tensors(shapes, rank, nonnegative=nonnegative))
    assert max(np.linalg.matrix_rank(flatten(t, [axis])) for axis in range(t.ndim)) == rank
    assert np.array_equal(t, t.round())
    assert t.min() >= 0 or not nonnegative


@few
@given(strategies.low_rank_tensors((4, 3), 3, max_condition=1.5))
def test_a_matrix_is_conditioned_as_its_two_factors_allow(matrix):
    assert np.linalg.cond(matrix) <= 1.5**2 + 1e-9


@few
@given(
    strategies.mixed_graphs(max_nodes=4, cycles=False) | strategies.undirected_graphs(max_nodes=4),
    st.sampled_from([1.1, 5, 1000]),
    st.data(),
)
def test_covariances_keep_their_graph_and_their_condition(graph, bound, data):
    covariance = data.draw(strategies.graph_covariances(graph, max_condition=bound))
    values = np.linalg.eigvalsh(covariance)
    assert 0 < values[-1] <= bound * values[0] * (1 + 1e-9)
    nodes = graph.nodes
    for a, b, *rest in itertools.permutations(range(len(nodes))) if len(nodes) > 1 else []:
        for size in range(len(rest) + 1):
            if graph.is_separated(nodes[a], nodes[b], [nodes[c] for c in rest[:size]]):
                found = reference.partial_correlation(covariance, a, b, rest[:size])
                assert found == pytest.approx(0, abs=1e-9)


@few
@given(strategies.graph_covariances(strategies.mixed_graphs(), max_condition=20))
def test_cycles_are_conditioned_too(covariance):
    assert np.linalg.cond(covariance) <= 20 + 1e-9


@few
@given(
    strategies.stochastic_matrices(st.integers(2, 5), well_conditioned=True),
    strategies.distributions((2, 3), positive=True),
    strategies.covariances(max_variables=4),
)
def test_stated_bounds_hold(matrix, p, covariance):
    assert np.linalg.norm(np.linalg.inv(matrix), np.inf) <= 5 + 1e-9
    assert p.max() <= 1000 * p.min() * (1 + 1e-9)
    assert np.linalg.eigvalsh(covariance)[0] >= 0.25 - 1e-9


@few
@given(st.integers(1, 4), st.integers(1, 5), st.sampled_from([1.1, 3, 100]), st.data())
def test_factors_and_covariances_keep_their_condition(n_rows, rank, bound, data):
    flags = {"nonnegative": data.draw(st.booleans()), "generic": data.draw(st.booleans())}
    options = {"max_condition": st.just(bound), **flags}
    factor = data.draw(strategies.factor_matrices(st.just(n_rows), rank, **options))
    assert factor.shape == (n_rows, rank)
    assert factor.min() >= 0 or not flags["nonnegative"]
    for pair in itertools.combinations(factor.T, 2):
        assert np.linalg.matrix_rank(pair) == min(n_rows, 2)
    for matrix in (factor, data.draw(strategies.covariances(max_condition=bound))):
        assert np.linalg.cond(matrix) <= bound * (1 + 1e-9)


def test_entries_shrink_too():
    terms = smallest(strategies.cp_decompositions((2, 2, 2), 2), lambda cp: cp.tensor().min() < 0)
    assert set(np.abs(terms.factors).flat) == {0, 1}
    network = smallest(strategies.bayesian_networks(min_states=2, generic=False))
    assert network.tensor().tolist() == [0.5, 0.5]
    fields = strategies.markov_random_fields(max_variables=2, generic=False)
    [(_, logs)] = smallest(fields, lambda field: np.ptp(field.tensor()) > 0.2).log_factors
    assert sorted(np.abs(logs)) == [0, 0.5]


def test_a_failure_shows_the_parameters():
    @settings(phases=[Phase.generate, Phase.shrink])
    @given(strategies.rbms())
    def uncoupled(rbm):
        assert not rbm.weights.any()

    with pytest.raises(AssertionError) as caught:
        uncoupled()
    assert "RBM(array([[0.125]]), array([0.]), array([0.]))" in "".join(caught.value.__notes__)


@pytest.mark.parametrize("name", strategies.__all__)
@pytest.mark.parametrize("wrong", [-1, np.nan, "x"])
def test_every_argument_is_checked(name, wrong):
    strategy = getattr(strategies, name)
    parameters = inspect.signature(strategy).parameters
    needed = {key: 2 for key, p in parameters.items() if p.default is p.empty}
    for key, parameter in parameters.items():
        if not isinstance(parameter.default, bool):
            with pytest.raises(InvalidArgument, match=key):
                smallest(strategy(**{**needed, key: wrong}))


@settings(max_examples=10)
@given(st.data())
def test_trees_models_and_alignments_compose(data):
    model = data.draw(strategies.markov_models(strategies.trees(names=list("wxyz"))))
    alignment = data.draw(strategies.evolved_alignments(model, min_sites=3, max_sites=9))
    assert alignment.names == model.tree.leaves
    assert 3 <= len(alignment.sequences()[0]) <= 9
    assert np.isfinite(model.log_likelihood(alignment))


def test_examples_shrink_to_readable_cases():
    diagonal = [[[1, 0], [0, 0]], [[0, 0], [0, 1]]]
    assert smallest(strategies.low_rank_tensors(rank=2)).tolist() == diagonal
    assert smallest(strategies.distributions(), lambda p: p.size > 1).tolist() == [0.5, 0.5]
    assert smallest(strategies.stochastic_matrices(2)).tolist() == [[0.5, 0.5]] * 2
    assert smallest(strategies.graph_covariances(DAG("a -> b"))).tolist() == [[1, 0.5], [0.5, 1.25]]
    assert len(smallest(strategies.trees(), lambda tree: len(tree.splits()) > 1).leaves) == 5
    assert smallest(strategies.alignments()).sequences() == ["A"] * 4
    model = smallest(strategies.markov_models(strategies.trees(names=["a", "b"])))
    assert np.shape([*map(list, smallest(strategies.evolved_alignments(model)).sequences())]) == (
        2,
        1,
    )
    assert len(smallest(strategies.dags(), lambda dag: len(dag.edges) > 1).nodes) == 3
    assert len(smallest(strategies.mixed_graphs(), lambda g: g.bidirected_edges).nodes) == 2
    assert smallest(strategies.rbms(), lambda m: m.weights.any()).weights.tolist() == [[0.125]]


@pytest.mark.parametrize(
    ("strategy", "name"),
    [
        (strategies.low_rank_tensors((2, 2, 5), 3), "rank"),
        (strategies.low_rank_tensors((2,)), "shape"),
        (strategies.low_rank_tensors(max_condition=1), "max_condition"),
        (strategies.graph_covariances(max_condition=np.nan), "max_condition"),
        (strategies.graph_covariances("a -> b"), "graph"),
        (strategies.evolved_alignments(strategies.markov_models(n_states=2)), "model"),
    ],
)
def test_impossible_arguments_are_named(strategy, name):
    with pytest.raises(InvalidArgument, match=f"^{name} is"):
        smallest(strategy)
