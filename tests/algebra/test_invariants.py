import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import segre
from segre import algebra
from segre.algebra import Variety
from segre.graphs import DAG, MixedGraph, Tree, UndirectedGraph
from segre.testing.reference import _algebra as reference
from segre.testing.strategies import rational_maps, varieties

QUARTET = Tree.from_newick("((a,b),(c,d));")


def test_recorded_models(recorded):
    assert len(recorded.models) == 32
    for model in recorded.models:
        variety, name = recorded.build(model), model["name"]
        assert variety.ambient_dimension == model["ambient_dimension"], name
        assert variety.dimension() == model["dimension"], name
        if model["completeness"] != "literature":
            found = variety.invariants(recorded.stated_degree(model), rng=0)
            assert found.counts == recorded.counts(model), name
            assert found.error_probability < 1e-12, name


@settings(max_examples=15)
@given(rational_maps(max_parameters=2))
def test_maps_against_the_definition(simd_level, function):
    variety = Variety(function, function.n_parameters)
    assert variety.dimension() == reference.dimension(function, function.n_parameters)
    found = variety.invariants(3, rng=0)
    assert found.counts == reference.generator_counts(function, function.n_parameters, 3)
    point = function(*[Fraction(17, 5), Fraction(3, 11)][: function.n_parameters])
    assert not any(polynomial(point) for polynomial in found)


@settings(max_examples=40)
@given(varieties(), st.integers(0, 1000))
def test_invariants_vanish_on_the_model_and_not_elsewhere(variety, seed):
    rng = random.Random(seed)

    def rationals(count):
        return [Fraction(rng.randrange(1, 10**9), rng.randrange(1, 10**3)) for _ in range(count)]

    inside = variety.point(rationals(len(variety.parameters)))
    outside, found = rationals(variety.ambient_dimension), variety.invariants(3, rng=seed)
    grading, places = variety.grading(), {name: i for i, name in enumerate(variety.coordinates)}
    for polynomial in found[:: len(found) // 10 + 1]:
        assert polynomial(inside) == 0
        assert polynomial(outside) != 0
        weights = {tuple(grading[:, [*map(places.get, t)]].sum(axis=1)) for t in polynomial.terms}
        assert len(weights) == 1
        assert len(polynomial.terms) <= 2 or not variety.is_toric()
    assert variety.defect() >= 0
    assert not found or variety.codimension() > 0


def test_blocks_of_many_panels(simd_level):
    """A change of coordinates leaves the counts, and destroys the grading."""
    mixing = np.random.default_rng(0).integers(-2, 3, (8, 8))
    variety = Variety(lambda a, b, c: mixing @ np.kron(np.kron([1, a], [1, b]), [1, c]))
    assert len(variety.grading()) == 1
    assert variety.invariants(4).counts == {2: 9}


def test_the_answer_depends_on_neither_seed_nor_threads():
    variety = algebra.secant([2, 2, 2, 2], 2)
    with segre.threads(1):
        first = variety.invariants(4, rng=1)
    with segre.threads(3):
        assert variety.invariants(4, rng=2).polynomials == first.polynomials


def test_long_coefficients_take_more_primes():
    big = Fraction(3**70, 7**31)
    variety = Variety(lambda t: [1, big * t, t**2])
    x = variety.variables()
    expected = big.numerator**2 * x["x_0"] * x["x_2"] - big.denominator**2 * x["x_1"] ** 2
    assert list(variety.invariants(2)) == [expected]


def test_large_weights_take_more_primes():
    design = Variety(lambda t: [1, t, t**1_000_003]).design_matrix()
    assert len(design) == 2
    assert not (design @ [1_000_002, -1_000_003, 1]).any()


def test_a_right_dimension_is_not_the_whole_ideal():
    found = algebra.factor_analysis(6, 2).invariants(4)
    assert found.counts == {3: 5}
    assert not found.is_complete
    assert "through degree 4" in repr(found)
    assert "higher degrees may have more" in repr(found)


@pytest.mark.parametrize(
    ("variety", "dimension", "defect", "counts"),
    [
        (algebra.veronese(2, 5), 2, 0, {2: 10}),
        (algebra.veronese(3, 2), 3, 0, {2: 6}),
        (algebra.mixture(algebra.veronese(3, 2), 2), 5, 1, {3: 1}),
        (algebra.mixture(algebra.veronese(3, 3), 3), 9, 0, {4: 1}),
        (algebra.secant([3, 3, 3], 3), 21, 0, {4: 27}),
        (algebra.secant([4, 4], 2), 12, 2, {3: 16}),
        (algebra.factor_analysis(5, 0), 5, 0, {1: 10}),
        (algebra.rbm(3, 2), 8, 0, {}),
        (algebra.hierarchical([[0]], [2, 3]), 2, 0, {1: 4}),
        (algebra.independence([1, 1]), 1, 0, {}),
        (algebra.variety(QUARTET, family="markov", states=2), 12, 2, {3: 16}),
        (Variety(lambda t: [0, 0]), 0, 1, {1: 2}),
        (Variety(lambda: [1, 2]), 1, 0, {1: 1}),
    ],
)
def test_classical_varieties(variety, dimension, defect, counts):
    assert variety.dimension() == dimension
    assert variety.defect() == defect
    assert variety.invariants(4).counts == counts


def test_identifiable_parameters():
    bow = algebra.variety(MixedGraph("x -> y; x <-> y"), family="gaussian")
    assert [name for name, known in bow.identifiable_parameters().items() if known] == ["var(x)"]
    instrument = algebra.variety(MixedGraph("z -> x -> y; x <-> y"), family="gaussian")
    assert all(instrument.identifiable_parameters().values())
    assert all(algebra.secant([2, 2, 2], 2).identifiable_parameters().values())
    assert not any(algebra.secant([3, 3], 2).identifiable_parameters().values())
    assert Variety(lambda a, b, c: [a, b * c]).identifiable_parameters() == {
        "a": True,
        "b": False,
        "c": False,
    }


def test_design_matrices():
    table = np.arange(12).reshape(2, 3, 2)
    design = algebra.hierarchical([[0, 1], [2]], table.shape).design_matrix()
    assert (design @ table.ravel()).tolist() == [*table.sum(2).flat, *table.sum((0, 1))]
    fork = algebra.variety(DAG("a -> {b c}"), family="discrete").design_matrix()
    star = algebra.variety(UndirectedGraph("a -- {b c}"), family="discrete").design_matrix()
    assert np.linalg.matrix_rank(np.vstack([fork, star])) == len(fork) == 6
    with pytest.raises(segre.InputError, match="not toric"):
        algebra.secant([3, 3], 2).design_matrix()


def test_sympy_expressions_are_a_map():
    t = sympy.Symbol("t")
    circle = Variety({"x": (1 - t**2) / (1 + t**2), "y": 2 * t / (1 + t**2), "one": 1})
    assert str(circle.invariants(2)[0]) == "x^2 + y^2 - one^2"
    assert Variety(lambda a: (sympy.Rational(k, 3) * a**k for k in range(4))).dimension() == 2
    matrix = Variety(sympy.Matrix([[1, 0.5 * t], [t / 3, t**2]]))
    assert str(matrix.invariants(2).by_degree[1]) == "[2*p_01 - 3*p_10]"


def test_results_survive_pickling():
    variety = algebra.group_based(QUARTET, "JC")
    found = variety.invariants(2)
    assert pickle.loads(pickle.dumps(variety)).invariants(2).polynomials == found.polynomials
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)
    with pytest.raises(AttributeError):
        found.max_degree = 5
