"""Packed tensors against the dense ones that they stand for."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from segre import InputError, TooLargeError, threads
from segre.tensor import SymmetricTensor, multilinear
from segre.testing.strategies import samples, symmetric_tensors

NAMED = SymmetricTensor(np.arange(10), 3, 3, names=["a", "b", "c"])


@given(symmetric_tensors())
def test_the_layout_and_the_dense_form(s):
    ascending = list(itertools.combinations_with_replacement(range(s.dim), s.order))
    dense = np.asarray(s)
    assert s.indices().tolist() == list(map(list, ascending))
    for index, value, count in zip(ascending, s.packed, s.multiplicities(), strict=True):
        copies = set(itertools.permutations(index))
        assert len(copies) == count
        assert {dense[copy] for copy in copies} == {value} == {s[index[::-1]]}
    assert SymmetricTensor.from_dense(dense) == s == pickle.loads(pickle.dumps(s))
    assert_array_equal(s[tuple(np.indices(s.shape))], dense)


@given(symmetric_tensors(min_order=2), st.data())
def test_slices_subsets_and_parts(s, data):
    dense, variables = s.to_dense(), st.integers(-s.dim, s.dim - 1)
    fixed = tuple(data.draw(st.lists(variables, max_size=s.order - 1)))
    assert_array_equal(s[fixed], dense[fixed])
    assert_array_equal(s[:, *fixed], dense[:, *fixed])
    chosen = data.draw(st.lists(variables, min_size=1, max_size=3))
    assert_array_equal(s.subset(chosen), dense[np.ix_(*[chosen] * s.order)])
    diagonal = (np.arange(s.dim),) * s.order
    assert_array_equal(s.diagonal(), dense[diagonal])
    assert s.diagonal_part() + s.off_diagonal_part() == s
    dense[diagonal] = 0
    assert_array_equal(s.off_diagonal_part(), dense)


@given(symmetric_tensors())
def test_arithmetic_and_norm(s):
    dense = s.to_dense()
    result = 1 - (np.float64(2) * s + s * s - abs(-s) ** 2 / 4)
    assert isinstance(result, SymmetricTensor)
    assert_array_equal(result, 1 - (2 * dense + 0.75 * dense**2))
    assert_array_equal(dense - s, np.zeros(s.shape))
    assert_array_equal(1 / (s + 3), 1 / (dense + 3))
    assert_array_equal(np.ones(s.dim) @ s, s @ np.ones(s.dim))
    assert s.ndim == dense.ndim
    assert s.inner(result) == pytest.approx((dense * result).sum())
    assert (s * 1e200).norm() == pytest.approx(1e200 * np.linalg.norm(dense.ravel()))


@pytest.mark.usefixtures("simd_level")
@given(symmetric_tensors(), st.data())
def test_vectors_and_matrices_act_as_on_the_dense_tensor(s, data):
    matrix = data.draw(samples(max_samples=5, min_variables=s.dim, max_variables=s.dim))
    assert_array_equal(s.transform(matrix), multilinear(s, [matrix] * s.order))
    expected = s.to_dense()
    for vector in matrix[: s.order]:
        expected = expected @ vector
    assert_array_equal(s.contract(*matrix[: s.order]), expected)


def test_symmetrising_averages_over_the_axes():
    dense = np.random.default_rng(0).normal(size=(3, 3, 3))
    mean = np.mean([dense.transpose(axes) for axes in itertools.permutations(range(3))], axis=0)
    assert_allclose(SymmetricTensor.from_dense(dense, symmetrize=True), mean)
    with pytest.raises(InputError, match=r"not symmetric.*symmetrize=True"):
        SymmetricTensor.from_dense(dense)


def test_nothing_builds_a_dense_tensor_that_would_not_fit(monkeypatch):
    monkeypatch.setenv("SEGRE_MEMORY_MB", "50")
    rng = np.random.default_rng(0)
    s, matrix = SymmetricTensor.from_diagonal(rng.normal(size=8), 10), rng.normal(size=(6, 8))
    with threads(1):
        moved = s.transform(matrix)
    with threads(3):
        assert s.transform(matrix) == moved
    assert_allclose(moved.diagonal(), matrix**10 @ s.diagonal())
    assert s.contract(*[matrix[0]] * 10) == pytest.approx(moved[(0,) * 10])
    assert s.norm() == pytest.approx(np.linalg.norm(s.diagonal()))
    with pytest.raises(TooLargeError, match=r"8\.6 GB.*\.packed"):
        np.asarray(s)


def test_names_index_and_follow_the_results():
    assert NAMED["c", 0, "b"] == NAMED[0, 1, 2] == 4
    assert NAMED.subset(["c", "a"]).names == ("c", "a")
    assert (2 * NAMED).contract([1, 0, 0]).names == ("a", "b", "c")
    assert NAMED["a"].to_frame().loc["c", "b"] == 4
    assert NAMED.to_frame().loc[("a", "b", "c"), "value"] == 4
    assert repr(NAMED) == "SymmetricTensor(dim=3, order=3, names=['a', 'b', 'c'])"


def test_a_tensor_is_immutable():
    entries = np.ones(3)
    s = SymmetricTensor(entries, 2, 2)
    entries[0] = 7
    assert s[0, 0] == 1
    assert not pickle.loads(pickle.dumps(s)).packed.flags.writeable


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: SymmetricTensor([1, 2], 2, 2), InputError, r"give shape \(3,\)"),
        (lambda: SymmetricTensor.from_dense(np.ones((2, 3))), InputError, "axes of one size"),
        (lambda: SymmetricTensor.from_diagonal(np.ones(200), 8), TooLargeError, "distinct entries"),
        (lambda: NAMED[0, 0, 3], IndexError, "out of range"),
        (lambda: NAMED[0, 0, 0, 0], IndexError, "too many"),
        (lambda: NAMED[:2], IndexError, "subset"),
        (lambda: NAMED["d"], InputError, "0 variables are named 'd'"),
        (lambda: NAMED + NAMED[0], InputError, "order=2"),
        (lambda: NAMED + NAMED.subset([2, 1, 0]), InputError, "same order"),
        (lambda: NAMED * 1j, InputError, "real numbers"),
        (lambda: NAMED.contract([1, 2]), InputError, r"shape \(3,\)"),
        (lambda: NAMED.contract(*np.ones((4, 3))), InputError, "at most the order"),
        (lambda: NAMED.transform(np.ones((3, 2))), InputError, r"\(new dim, 3\)"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
