"""Probabilities, moments and cumulants of discrete variables."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from segre.moments import convert_table, cumulant
from segre.tensor import outer
from segre.testing.strategies import distributions, tensor_shapes

tables = distributions(tensor_shapes(min_axes=1, max_axes=3, max_size=4, max_entries=24))


@given(tables)
def test_entries_are_the_joint_moments_and_cumulants(p):
    values = [np.arange(states) ** 2 / 4 - 1 for states in p.shape]
    points = np.array(list(itertools.product(*values)))
    moments = convert_table(p, "probabilities", "moments", values=values)
    cumulants = convert_table(p, "probabilities", "cumulants", values=values)
    for powers in np.ndindex(p.shape):
        assert moments[powers] == pytest.approx(p.ravel() @ (points**powers).prod(axis=1))
        index = tuple(np.repeat(range(p.ndim), powers))
        expected = cumulant(points, len(index), weights=p.ravel())[index] if index else 0
        assert cumulants[powers] == pytest.approx(expected, abs=1e-9)


@given(tables)
def test_every_route_agrees_and_is_invertible(p):
    kinds = ("probabilities", "moments", "cumulants")
    forms = {kind: convert_table(p, "probabilities", kind) for kind in kinds}
    for source, target in itertools.product(kinds, repeat=2):
        assert_allclose(convert_table(forms[source], source, target), forms[target], atol=1e-8)


def test_independent_variables_have_no_mixed_cumulants():
    p = outer([0.2, 0.8], [0.1, 0.3, 0.6], [0.5, 0.5])
    cumulants = convert_table(p, "probabilities", "cumulants")
    mixed = np.count_nonzero(np.indices(p.shape), axis=0) > 1
    assert_allclose(cumulants[mixed], 0, atol=1e-15)
    assert cumulants[0, :, 0] == pytest.approx([0, 1.5, 0.45])


def test_lost_digits_are_reported():
    moments = convert_table(np.full(30, 1 / 30), "probabilities", "moments")
    with pytest.warns(RuntimeWarning, match="may be off"):
        convert_table(moments, "moments", "probabilities")
