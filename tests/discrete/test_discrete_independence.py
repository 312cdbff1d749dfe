import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from segre import discrete
from segre.discrete import BayesianNetwork
from segre.graphs import DAG
from segre.testing.reference import _graphical as reference
from segre.testing.strategies import bayesian_networks, markov_random_fields

SMALL = {"min_variables": 3, "max_variables": 5, "min_states": 2, "max_states": 3}


def statements(variables):
    for a, b in itertools.combinations(variables, 2):
        rest = [v for v in variables if v not in (a, b)]
        for size in range(len(rest) + 1):
            yield from ((a, b, given) for given in itertools.combinations(rest, size))


@given(bayesian_networks(**SMALL, generic=True) | markov_random_fields(**SMALL, generic=True))
def test_a_generic_distribution_has_just_the_independences_of_its_graph(model):
    joint = model.tensor()
    for statement in statements(model.variables):
        found = discrete.is_independent(joint, *statement, rtol=1e-12)
        assert found == model.graph.is_separated(*statement)


@settings(max_examples=30)
@given(bayesian_networks(**SMALL, zeros=0.4) | markov_random_fields(**SMALL, zeros=0.4))
def test_every_separation_of_sets_holds_even_with_zeros(model):
    for statement in model.graph.markov_statements("global"):
        assert discrete.is_independent(model, *statement)


def test_dependence_in_a_rare_slice_is_found():
    assert not discrete.is_independent([np.ones((2, 2)), 1e-200 * np.eye(2)], 1, 2, 0)


@settings(max_examples=25)
@given(st.lists(st.integers(1, 9), min_size=5, max_size=5), st.integers(1, 400))
def test_statistics_equal_the_reference(simd_level, shape, n_rows):
    rng = np.random.default_rng(n_rows)
    rows, weights = rng.integers(shape, size=(n_rows, 5)), rng.random(n_rows)
    table = discrete.count_table(rows, weights=weights)
    slices = table.reshape(-1, table.shape[2] * table.shape[3], table.shape[4])
    *expected, freedom = reference.dependence(slices)
    # A row with a gap is left out.
    frame = pd.DataFrame([*rows, [0, 0, np.nan, 0, 0]], columns=list("vwxyz"))
    for method, statistic in zip(["deviance", "pearson"], expected, strict=True):
        for test in (
            discrete.independence_test(table, [2, 3], 4, [0, 1], statistic=method),
            discrete.independence_test(
                frame, ["x", "y"], "z", ["v", "w"], statistic=method, weights=[*weights, 5]
            ),
        ):
            assert test.statistic == pytest.approx(statistic, abs=1e-9)
            assert test.degrees_of_freedom == freedom


def test_a_two_way_table_agrees_with_scipy():
    table = [[12, 5, 9], [7, 14, 3]]
    theirs = stats.chi2_contingency(table)
    assert discrete.independence_test(table, 0, 1, statistic="pearson").pvalue == pytest.approx(
        theirs.pvalue
    )


def test_conditioning_on_more_states_than_any_table_holds():
    columns = {f"c{number}": [0, 0, 0, 0, 1] for number in range(100)}
    data = columns | {"a": [0, 0, 1, 1, 0], "b": [0, 0, 1, 1, 1]}
    test = discrete.independence_test(data, "a", "b", list(columns))
    assert (test.statistic, test.degrees_of_freedom) == (pytest.approx(8 * np.log(2)), 1)


def test_the_essential_graph_is_learnt_from_samples():
    dag, noisy = DAG("a -> c <- b; c -> d; a -> e"), [[0.8, 0.2], [0.3, 0.7]]
    either = [[[0.9, 0.1], [0.5, 0.5]], [[0.4, 0.6], [0.1, 0.9]]]
    model = BayesianNetwork(
        dag, {"a": [0.5, 0.5], "b": [0.4, 0.6], "c": either, "d": noisy, "e": noisy}
    )
    frame = model.to_frame(model.sample(20_000, 0))
    assert discrete.learn_essential_graph(frame, alpha=0.001) == dag.essential_graph()
