"""Each operation against its slow reference, on small tensors of every shape and layout."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from segre import tensor
from segre.testing import reference
from segre.testing.strategies import axis_lists, distributions, layouts, tensor_shapes, tensors

any_shapes = tensor_shapes(min_size=2) | tensor_shapes(min_size=0)
any_tensors = layouts(tensors(any_shapes))
every_path = pytest.mark.usefixtures("simd_level", "route")


def check(result, expected, *inputs, atol=0):
    """The right values, in a new C-ordered float64 array."""
    assert isinstance(result, np.ndarray)
    assert result.flags.c_contiguous
    assert result.flags.writeable
    assert not any(np.shares_memory(result, given) for given in inputs)
    np.testing.assert_allclose(result, expected, rtol=1e-13 if atol else 0, atol=atol, strict=True)


def from_either_end(data, axes, n_axes):
    return [axis - n_axes * data.draw(st.booleans()) for axis in axes]


@every_path
@given(any_tensors, st.data())
def test_flatten_and_its_inverse(t, data):
    rows = data.draw(axis_lists(t.ndim))
    signed = from_either_end(data, rows, t.ndim)
    expected = reference.flatten(t, rows)
    check(tensor.flatten(t, signed), expected, t)
    matrix = data.draw(layouts(expected))
    check(tensor.unflatten(matrix, t.shape, signed), t.astype(float), matrix)


@every_path
@given(any_tensors, st.data())
def test_marginal(t, data):
    keep = data.draw(axis_lists(t.ndim))
    check(tensor.marginal(t, from_either_end(data, keep, t.ndim)), reference.marginal(t, keep), t)


@pytest.mark.usefixtures("route")
@given(layouts(distributions()), st.data())
def test_condition(p, data):
    axes = data.draw(axis_lists(p.ndim))
    states = [data.draw(st.integers(0, p.shape[axis] - 1)) for axis in axes]
    assume(reference.marginal(p, axes)[tuple(states)] > 0)
    result = tensor.condition(
        p, dict(zip(from_either_end(data, axes, p.ndim), states, strict=True))
    )
    check(result, reference.condition(p, dict(zip(axes, states, strict=True))), p, atol=1e-15)


@every_path
@given(layouts(tensors(tensor_shapes(min_size=0, max_axes=4, max_entries=48))), st.data())
def test_multilinear(t, data):
    small = st.integers(-9, 9).map(float)
    rows = st.sampled_from([2, 3, 1, 4, 5, 0] if t.ndim > 2 else [2, 1, 7, 25, 0])
    matrices = [
        data.draw(layouts(tensors(st.tuples(rows, st.just(size)), elements=small)) | st.none())
        for size in t.shape
    ]
    check(tensor.multilinear(t, matrices), reference.multilinear(t, matrices), t)


@given(st.lists(layouts(tensors(tensor_shapes(min_size=0, max_entries=6))), max_size=4))
def test_outer(factors):
    check(tensor.outer(*factors), reference.outer(*factors), *factors, atol=1e-15)


@given(any_shapes.flatmap(lambda shape: st.lists(layouts(tensors(shape)), min_size=1, max_size=3)))
def test_hadamard(factors):
    check(tensor.hadamard(*factors), reference.hadamard(*factors), *factors)


@given(layouts(tensors(tensor_shapes(min_axes=2, max_axes=4, min_size=0))), st.integers(0, 5))
def test_rank_distance(stack, rank):
    distances = tensor.rank_distance(stack, rank)
    assert distances.shape == stack.shape[:-2]
    for index in np.ndindex(stack.shape[:-2]):
        expected = reference.rank_distance(stack[index].astype(float), rank)
        assert distances[index] == pytest.approx(expected, abs=1e-11)


@given(any_tensors)
def test_is_rank_one(t):
    assert tensor.is_rank_one(t) is reference.is_rank_one(t)


@given(st.lists(tensors(st.tuples(st.integers(1, 6))), max_size=5), st.integers(-900, 900))
def test_outer_products_have_rank_one_at_any_scale(vectors, exponent):
    assert tensor.is_rank_one(np.ldexp(reference.outer(*vectors), exponent), rtol=1e-14)
