import itertools
import math
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import segre
from segre.discrete import BayesianNetwork, MarkovChain, MarkovRandomField
from segre.graphs import DAG
from segre.testing.reference import _graphical as reference
from segre.testing.strategies import bayesian_networks, markov_random_fields

models = st.one_of(
    markov_random_fields(zeros=0.2),
    markov_random_fields(scale=1000, zeros=0.1),
    bayesian_networks(zeros=0.3),
)
seeds = st.integers(0, 1000)


def some_evidence(model, seed):
    rng = np.random.default_rng(seed)
    return {v: int(rng.integers(k)) for v, k in model.n_states.items() if rng.random() < 0.25}


def check_against_brute_force(model, evidence):
    logs = reference.log_weights(model, evidence)
    log_z = reference.log_partition(model, evidence)
    assert model.log_partition(evidence) == pytest.approx(log_z, rel=1e-11, abs=1e-11)
    if log_z == -math.inf:
        with pytest.raises(segre.InputError, match="probability zero"):
            model.marginals(evidence)
        return
    joint, axes = np.exp(logs - log_z), list(range(logs.ndim))
    found = [([v], p) for v, p in model.marginals(evidence).items()]
    found += zip(model.scopes, model.factor_marginals(evidence), strict=True)
    found += [
        (axes[::-2], model.tensor(axes[::-2], evidence)),
        (axes, model.tensor(None, evidence)),
    ]
    for scope, table in found:
        assert np.abs(table - np.einsum(joint, axes, list(scope))).max() < 1e-9
    best = tuple(model.most_probable_state(evidence).values())
    assert logs[best] == pytest.approx(logs.max(), rel=1e-12, abs=1e-12)
    assert np.isfinite(logs[tuple(model.sample(20, 0, evidence=evidence).T)]).all()


@given(models, seeds)
def test_the_junction_tree_equals_brute_force(simd_level, model, seed):
    check_against_brute_force(model, some_evidence(model, seed))


@pytest.mark.parametrize("scale", [1, 500])
@pytest.mark.parametrize("n_states", [[2] * 14, [3, 2, 5, 4, 2, 7, 3, 2], [700, 3, 2, 9]])
def test_cliques_of_many_blocks(simd_level, n_states, scale):
    rng, n = np.random.default_rng(len(n_states)), len(n_states)
    scopes = [pair for pair in itertools.combinations(range(n), 2) if rng.random() < 0.9]
    factors = []
    for scope in [*scopes, *(rng.permutation(n)[:size] for size in (1, 3, 3, n - 2))]:
        table = rng.normal(0, scale, [n_states[v] for v in scope])
        factors.append((scope, np.where(rng.random(table.shape) < 0.02, -np.inf, table)))
    check_against_brute_force(MarkovRandomField(factors, log=True), {})


@settings(max_examples=25)
@given(models.filter(lambda model: math.prod(model.n_states.values()) < 300), seeds)
def test_samples_follow_the_distribution(model, seed):
    evidence = some_evidence(model, seed)
    if model.log_partition(evidence) > -math.inf:
        joint, counts = model.tensor(None, evidence), np.zeros(list(model.n_states.values()))
        np.add.at(counts, tuple(model.sample(5000, seed, evidence=evidence).T), 1)
        assert stats.binom.cdf(counts, 5000, joint).min() > 1e-8
        assert stats.binom.sf(counts - 1, 5000, joint).min() > 1e-8


@given(models, seeds)
def test_log_likelihood_sums_over_missing_values(model, seed):
    rng = np.random.default_rng(seed)
    rows, weights = model.sample(6, rng), rng.random(6)
    rows[rng.random(rows.shape) < rng.random()] = -1
    each = [reference.log_partition(model, {v: s for v, s in enumerate(r) if s >= 0}) for r in rows]
    expected = weights @ (np.array(each) - reference.log_partition(model))
    assert model.log_likelihood(rows, weights=weights) == pytest.approx(expected, abs=1e-8)


def lattice(graph, coupling, seed=0):
    rng = np.random.default_rng(seed)
    number = dict(zip(graph, rng.permutation(len(graph)).tolist(), strict=True))
    table = coupling * np.array([[1, -1], [-1, 1]])
    return MarkovRandomField([((number[a], number[b]), table) for a, b in graph.edges], log=True)


@pytest.mark.parametrize(
    ("graph", "width"),
    [
        (nx.grid_2d_graph(12, 100), 12),
        (nx.grid_2d_graph(16, 16), 16),
        (nx.grid_2d_graph(20, 20), 20),
        (nx.grid_2d_graph(8, 60, periodic=(True, False)), 9),
        (nx.strong_product(nx.path_graph(12), nx.path_graph(60)), 14),
    ],
)
def test_lattices_get_a_narrow_tree_however_they_are_numbered(graph, width):
    for seed in range(2):
        assert lattice(graph, 1.0, seed).junction_tree_size().treewidth <= width


def test_a_strip_agrees_with_its_transfer_matrix():
    spins = np.array(list(itertools.product([1, -1], repeat=6)))
    within = np.exp(0.4 * (spins[:, 1:] * spins[:, :-1]).sum(axis=1))
    vector, log_z = within, 0.0
    for _ in range(399):
        vector = vector @ np.exp(0.4 * spins @ spins.T) * within
        log_z, vector = log_z + np.log(vector.sum()), vector / vector.sum()
    assert lattice(nx.grid_2d_graph(6, 400), 0.4).log_partition() == pytest.approx(log_z, rel=1e-12)


def test_a_frustrated_triangle_with_huge_couplings():
    model = lattice(nx.cycle_graph(3), -5000.0)
    assert model.log_partition() == pytest.approx(5000 + math.log(6), abs=1e-9)
    np.testing.assert_allclose(model.tensor([0, 1]), np.array([[1, 2], [2, 1]]) / 6)


def test_opposed_evidence_that_would_underflow():
    n = 3000
    tables = {"cause": [0.3, 0.7]} | dict.fromkeys(range(n), ((0.99, 0.01), (0.01, 0.99)))
    model = BayesianNetwork([("cause", leaf) for leaf in range(n)], tables)
    evidence = {leaf: int(leaf >= n / 2) for leaf in range(n)}
    np.testing.assert_allclose(model.marginals(evidence)["cause"], [0.3, 0.7])
    assert model.log_probability(evidence) == pytest.approx(n / 2 * math.log(0.99 * 0.01))


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_plain_tables_of_extreme_size(size):
    model = MarkovRandomField([("a", [size, 3 * size])] * 3)
    assert model.log_partition() == pytest.approx(3 * math.log(size) + math.log(28))
    np.testing.assert_allclose(model.marginals()["a"], [1 / 28, 27 / 28])


def test_a_wide_network_is_answered_from_ancestral_sets():
    rng, pairs = np.random.default_rng(0), list(itertools.combinations(range(60), 2))
    tables = {cause: rng.dirichlet([1, 1]) for cause in range(60)}
    tables |= {f"{a} {b}": rng.dirichlet([1, 1], (2, 2)) for a, b in pairs}
    edges = [(cause, f"{a} {b}") for a, b in pairs for cause in (a, b)]
    model = BayesianNetwork(DAG(edges, nodes=list(tables)), tables)
    assert model.junction_tree_size().n_entries == math.inf
    marginals, posterior = (
        model.marginals({"0 1": 1}),
        tables[0] * (tables["0 1"][..., 1] @ tables[1]),
    )
    expected = np.einsum("a,b,abc", posterior / posterior.sum(), tables[7], tables["0 7"])
    np.testing.assert_allclose(marginals["0 7"], expected)
    assert model.sample(3, 0, evidence={"0 1": 1})[:, 60].tolist() == [1, 1, 1]


def test_a_long_chain():
    matrix = np.array([[0.9, 0.1, 0], [0, 0.5, 0.5], [0.3, 0, 0.7]])
    chain = MarkovChain([1, 0, 0], matrix, 20_000, states=list("xyz"))
    marginals = chain.marginals()
    np.testing.assert_allclose(marginals[5], np.linalg.matrix_power(matrix, 5)[0])
    np.testing.assert_allclose(marginals[19_999], chain.stationary_distribution())
    assert set(chain.most_probable_state().values()) == {"x"}


def test_the_stationary_distribution_of_rare_moves_and_transient_states():
    matrix = [[0.5, 0.5, 0], [0, 1 - 1e-20, 1e-20], [0, 3e-20, 1]]
    assert MarkovChain([1, 0, 0], matrix, 2).stationary_distribution() == pytest.approx(
        [0, 0.75, 0.25]
    )


def test_samples_do_not_depend_on_threads():
    model, draws = lattice(nx.grid_2d_graph(5, 5), 0.3), []
    for n_threads in (1, 3):
        with segre.threads(n_threads):
            draws.append(model.sample(5000, 1))
    np.testing.assert_array_equal(*draws)


@settings(max_examples=10)
@given(models)
def test_models_are_picklable_and_immutable(model):
    copy = pickle.loads(pickle.dumps(model))
    assert (type(copy), copy.graph, repr(copy)) == (type(model), model.graph, repr(model))
    np.testing.assert_array_equal(copy.tensor(), model.tensor())
    with pytest.raises(AttributeError):
        copy._values = None


@settings(max_examples=20)
@given(bayesian_networks())
def test_a_network_is_rebuilt_from_its_graph_and_tables(model):
    np.testing.assert_allclose(BayesianNetwork(model.graph, model.tables).tensor(), model.tensor())
