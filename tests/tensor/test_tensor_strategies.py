import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from segre.testing.strategies import distributions, layouts, tensor_shapes, tensors


@given(tensor_shapes(min_axes=2, max_axes=9, min_size=2, max_size=7, max_entries=100))
def test_shapes_keep_their_bounds(shape):
    assert len(shape) >= 2
    assert all(2 <= size <= 7 for size in shape)
    assert math.prod(shape) <= 100


@given(st.booleans(), st.data())
def test_distributions_lie_in_the_simplex(positive, data):
    p = data.draw(distributions(positive=positive))
    assert p.sum() == pytest.approx(1)
    assert p.min() > 0 if positive else p.min() >= 0


@given(tensors(), st.data())
def test_layouts_keep_the_values(t, data):
    assert np.array_equal(data.draw(layouts(t)), t)


@pytest.mark.parametrize(
    "bounds", [{"min_axes": 7}, {"max_axes": 65}, {"min_size": 6}, {"min_axes": 5, "min_size": 4}]
)
def test_impossible_bounds_are_refused(bounds):
    with pytest.raises(InvalidArgument):
        tensor_shapes(**bounds)
