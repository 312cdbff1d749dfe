import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segre
from segre.tensor import flatten, khatri_rao, mttkrp
from segre.testing import reference
from segre.testing.strategies import layouts, tensor_shapes, tensors

shapes = tensor_shapes(min_axes=2, max_size=20, max_entries=200)


@given(layouts(tensors(shapes)), st.integers(1, 30), st.integers(0, 99))
def test_mttkrp_follows_its_definition(simd_level, t, rank, seed):
    rng = np.random.default_rng(seed)
    factors, axis = [rng.normal(size=(size, rank)) for size in t.shape], seed % t.ndim
    expected = reference.mttkrp(t, factors, axis)
    np.testing.assert_allclose(mttkrp(t, factors, axis), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "rank"),
    [
        ((67, 83, 101), 5),
        ((70, 9001), 27),
        ((40_001, 3, 5), 3),
        ((3, 5, 40_001), 13),
        ((3,) * 9, 2),
    ],
)
def test_large_products_agree_on_any_threads(simd_level, shape, rank):
    rng = np.random.default_rng(0)
    t, factors = rng.normal(size=shape), [rng.normal(size=(size, rank)) for size in shape]
    for axis in range(t.ndim):
        with segre.threads(1):
            found = mttkrp(t, factors, axis)
        with segre.threads(3):
            assert np.array_equal(mttkrp(t, factors, axis), found)
        expected = flatten(t, axis) @ khatri_rao(factors[:axis] + factors[axis + 1 :])
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("factors", "axis", "message"),
    [
        ([None, np.ones((3, 2))], 0, "factors has 2"),
        ([None, np.ones((3, 2)), np.ones((4, 3))], 0, r"factors\[2\] has shape"),
        ([None, np.ones(3), np.ones(4)], 0, r"factors\[1\] has shape"),
        ([None] * 3, 3, "axis is 3"),
    ],
)
def test_bad_factors_are_named(factors, axis, message):
    with pytest.raises(segre.InputError, match=message):
        mttkrp(np.ones((2, 3, 4)), factors, axis)
