import itertools
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest

import segre
from segre.testing import laws


def failure(check, function, **options):
    with pytest.raises(laws.LawError) as caught:
        check(function, **options)
    return caught.value


def arguments_of(error):
    calls = []
    exec(error.example, {"np": np, "nx": nx, "f": lambda *arguments: calls.append(arguments)})
    return calls


def reshaped(t, rows):
    return t.reshape(np.prod([t.shape[axis] for axis in rows]), -1)


def test_a_failure_names_the_law_and_shrinks_the_input():
    error = failure(laws.check_cumulant, segre.moments.moment)
    assert isinstance(error, AssertionError)
    assert str(error).startswith("moment breaks the law 'shift'. Adding a constant")
    assert error.example in str(error)
    (x, order), (shifted, _) = arguments_of(error)
    assert (x.tolist(), shifted.tolist(), order) == ([[0], [0]], [[1], [1]], 2)


def test_graphs_and_shapes_shrink():
    error = failure(laws.check_separation, lambda graph, a, b, given: True, skip="explaining_away")
    [(graph, *_)] = arguments_of(error)
    assert (len(graph), len(graph.edges)) == (2, 1)
    [(t, rows)] = arguments_of(failure(laws.check_flattening, reshaped, skip="rank_one"))
    assert (t.shape, rows) == ((2, 2), [1])


def test_an_error_survives_pickling():
    error = failure(laws.check_marginal, lambda t, keep: t)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.law, copy.example) == (str(error), error.law, error.example)


def test_runs_are_seeded():
    def inputs(**options):
        seen = []
        laws.check_mttkrp(
            lambda *a: seen.append(repr(a)) or segre.tensor.mttkrp(*a), max_examples=5, **options
        )
        return seen

    assert inputs() == inputs() != inputs(rng=1)


def test_an_exception_is_a_failure_with_its_cause():
    error = failure(laws.check_marginal, lambda t, keep: 1 / 0)
    assert "f raised ZeroDivisionError" in str(error)
    assert isinstance(error.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("answer", [None, "text", np.nan, 1j, [[1], [1, 2]], {}, np.zeros((7, 7))])
def test_nonsense_is_a_failure_of_every_check(answer, monkeypatch):
    monkeypatch.setattr(laws._search, "MAX_SHRINKS", 0)
    for name in set(laws.__all__) - {"LawError"}:
        message = str(failure(getattr(laws, name), lambda *_: answer))
        assert "Here the answer " in message or "Here there are 2 factors" in message


def test_a_function_that_fails_once_has_failed():
    count = itertools.count()
    error = failure(laws.check_marginal, lambda *a: segre.tensor.marginal(*a) + (next(count) == 3))
    assert error.law == "total"


def test_a_function_may_overwrite_its_input_and_warn():
    def in_place(x, order):
        warnings.warn("few samples", stacklevel=1)
        x -= x.mean(axis=0)
        return segre.moments.moment(x, order)

    assert laws.check_moment(in_place, central=True, max_examples=5) is None


def test_rtol_admits_single_precision():
    def single(*arguments):
        return np.float32(segre.boltzmann.RBM(*arguments).log_partition())

    assert "give rtol=1e-4" in str(failure(laws.check_log_partition, single))
    laws.check_log_partition(single, rtol=1e-6, max_examples=5)


def test_a_quartet_method_may_name_its_winner():
    def winner(p):
        return segre.testing.reference.svdquartets(p, 4).argmin()

    laws.check_quartet_method(winner, max_examples=5)
    assert "not 0, 1 or 2" in str(failure(laws.check_quartet_method, lambda p: 3))


def test_checks_run_in_threads():
    def run(seed):
        return laws.check_marginal(segre.tensor.marginal, max_examples=3, rng=seed)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [None] * 4


@pytest.mark.parametrize(
    ("check", "options"),
    [
        (laws.check_cumulant, {"function": 3}),
        (laws.check_cumulant, {"orders": []}),
        (laws.check_cumulant, {"orders": 0}),
        (laws.check_cumulant, {"skip": "symetry"}),
        (laws.check_cumulant, {"max_examples": 0}),
        (laws.check_cumulant, {"rtol": np.nan}),
        (laws.check_cumulant, {"rng": "seed"}),
        (laws.check_mttkrp, {"skip": ["definition"]}),
        (laws.check_flattening, {"max_rows": 0}),
        (laws.check_leaf_tensor, {"n_states": 1}),
        (laws.check_quartet_method, {"best": "min"}),
        (laws.check_log_partition, {"family": "potts"}),
        (laws.check_log_partition, {"spins": (1, 2)}),
        (laws.check_separation, {"kind": None}),
        (laws.check_decomposition, {"max_axes": 2}),
    ],
)
def test_bad_options_are_named(check, options):
    with pytest.raises(segre.InputError, match=f"^{next(iter(options))} is"):
        check(**{"function": print, **options})
