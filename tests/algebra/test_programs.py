import os
import signal
import subprocess
import threading
import time
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import segre
from segre import algebra
from segre.algebra import Variety, _ideals, _programs
from segre.graphs import Tree
from segre.testing.reference._algebra import exact_pvalue

HARDY_WEINBERG = Variety(lambda a: [a**2, 2 * a * (1 - a), (1 - a) ** 2])
NO_THREE_WAY = [[0, 1], [1, 2], [0, 2]]
SLOW = algebra.group_based(Tree.from_newick("((a,b),c,(d,e));"), "K3P")


@pytest.mark.usefixtures("_singular")
def test_recorded_ideals(recorded):
    for model in recorded.models:
        if model["completeness"] != "literature" and model["name"] != "k3p_quartet":
            ideal = recorded.build(model).ideal()
            assert ideal.counts == recorded.counts(model), model["name"]
            assert ideal.degree == model.get("degree", ideal.degree), model["name"]


@pytest.mark.usefixtures("_singular")
def test_elimination_agrees_with_interpolation():
    variety = Variety(lambda s, t: [1 / (1 + t), s / 3, s * t, t**2 - s, 0, s / (1 + t)])
    found, degree = _ideals.eliminated(variety._circuit, _programs.Deadline(60))
    eliminated = algebra.Equations(map(variety._polynomial, found))
    assert eliminated.counts == variety.invariants(6).counts
    assert not any(polynomial(variety.point([5, 7])) for polynomial in eliminated)
    assert degree == variety.ideal().degree


@pytest.mark.usefixtures("_singular")
def test_an_ideal_of_the_right_dimension_is_not_certified():
    cycle = algebra.hierarchical([[0, 1], [1, 2], [2, 3], [3, 0]], 2)
    quadrics = [polynomial._terms for polynomial in cycle.invariants(2)]
    assert _ideals.certified_degree(quadrics, 16, 9, _programs.Deadline(60)) is None


@pytest.mark.usefixtures("_singular")
def test_names_stay_text():
    names = ["quit;", 'print("x");', "ring"]
    variety = Variety(lambda t: dict(zip(names, [1 + t, t, t**3], strict=True)), ["exit; //"])
    ideal = variety.ideal()
    assert (ideal.degree, variety.coordinates) == (3, tuple(names))
    assert "quit" not in ideal.to_singular() + ideal.to_macaulay2()
    script = ideal.to_singular() + "mult(std(I));"
    assert _programs.singular(script, _programs.Deadline(60)) == ["3"]


@pytest.mark.usefixtures("_singular", "_fourtitwo")
def test_binomials_keep_their_constants():
    assert [*map(str, HARDY_WEINBERG.ideal())] == ["4*x_0*x_2 - x_1^2"]
    assert [*map(str, Variety(lambda t: [0, t, -3 * t]).ideal())] == ["x_0", "3*x_1 + x_2"]


@pytest.mark.usefixtures("_fourtitwo")
def test_markov_bases():
    moves = algebra.hierarchical(NO_THREE_WAY, 3).markov_basis()
    assert moves.shape == (81, 3, 3, 3)
    assert not any(moves.sum(axis).any() for axis in (1, 2, 3))
    assert algebra.hierarchical([[0, 1]], 2).markov_basis().shape == (0, 2, 2)


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="package singular"):
        HARDY_WEINBERG.ideal()
    with pytest.raises(FileNotFoundError, match="package 4ti2"):
        algebra.exact_test([1, 2, 3], HARDY_WEINBERG)


@pytest.fixture
def started(monkeypatch):
    """The outside programs that a test starts."""
    processes = []

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return processes


@pytest.mark.usefixtures("_fourtitwo")
def test_the_time_limit_stops_the_program(started):
    with pytest.raises(TimeoutError, match=r"4ti2 did not finish in 0\.2 s"):
        SLOW.markov_basis(time_limit=0.2)
    assert [process.returncode for process in started] == [-signal.SIGKILL]


@pytest.mark.usefixtures("_fourtitwo")
def test_ctrl_c_stops_the_program(started):
    def press():
        while not started:
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        SLOW.markov_basis()
    assert [process.returncode for process in started] == [-signal.SIGKILL]


def moves_of(model, degree):
    places = {name: at for at, name in enumerate(model.coordinates)}

    def exponents(monomial):
        return np.bincount([places[name] for name in monomial], minlength=len(places))

    return [np.subtract(*map(exponents, binomial.terms)) for binomial in model.invariants(degree)]


@settings(max_examples=8)
@given(
    st.sampled_from([[[0], [1], [2]], [[0, 1], [1, 2]], NO_THREE_WAY]),
    st.lists(st.integers(0, 2), min_size=12, max_size=12).filter(any),
    st.sampled_from(["pearson", "deviance"]),
)
def test_the_walk_against_enumeration(facets, counts, statistic):
    model, table = algebra.hierarchical(facets, [2, 2, 3]), np.reshape(counts, (2, 2, 3))
    options = {"statistic": statistic, "n_resamples": 20_000, "rng": 0}
    result = algebra.exact_test(table, model, moves=moves_of(model, 4), **options)
    design, means = model.design_matrix(), result.expected.ravel()
    assert np.allclose(design @ means, design @ table.ravel(), atol=1e-8)

    def score(cells):
        if statistic == "pearson":
            return ((cells - means) ** 2 / means).sum()
        return 2 * (cells * np.log(np.maximum(cells, 1) / means)).sum()

    assert result.statistic == pytest.approx(score(table.ravel()), abs=1e-7)
    assert (
        abs(result.pvalue - exact_pvalue(table, design, score)) < 5 * result.standard_error + 1e-4
    )


def test_large_counts_approach_chi_squared():
    table = np.array([[10_100, 20_000, 30_000], [20_000, 40_300, 59_700]])
    model = algebra.independence(table.shape)
    result = algebra.exact_test(table, model, moves=moves_of(model, 2), n_resamples=4000, rng=0)
    expected = stats.chi2_contingency(table)
    assert result.statistic == pytest.approx(expected.statistic)
    assert result.asymptotic_pvalue == pytest.approx(expected.pvalue)
    assert result.pvalue == pytest.approx(expected.pvalue, abs=0.03)


def test_jumps_against_enumeration():
    table, model = np.array([[112, 88], [90, 110]]), algebra.independence([2, 2])
    result = algebra.exact_test(table, model, moves=moves_of(model, 2), rng=0)
    assert abs(result.pvalue - stats.fisher_exact(table).pvalue) < 4 * result.standard_error < 0.005
    genotypes = algebra.exact_test([2550, 4900, 2550], HARDY_WEINBERG, moves=[[1, -2, 1]], rng=0)
    assert genotypes.pvalue == pytest.approx(genotypes.asymptotic_pvalue, abs=0.006)


def test_a_model_with_constants_weights_its_tables():
    """Among 4 people with 4 copies of each allele, there are 0, 2 or 4 heterozygotes."""
    with segre.threads(1):
        result = algebra.exact_test([2, 0, 2], HARDY_WEINBERG, moves=[[1, -2, 1]], rng=0)
    assert np.allclose(result.expected, [1, 2, 1])
    assert result.pvalue == pytest.approx(float(Fraction(6 + 16, 70)), abs=0.01)
    with segre.threads(3):
        again = algebra.exact_test([2, 0, 2], HARDY_WEINBERG, moves=[[1, -2, 1]], rng=0)
    assert again.pvalue == result.pvalue
