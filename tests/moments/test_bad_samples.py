import dask.array as da
import numpy as np
import pandas as pd
import pytest

from segre import InputError, TooLargeError, moments
from segre.moments import Accumulator, contracted_cumulant, convert_table, cumulant, moment

X = np.random.default_rng(0).normal(size=(20, 3))
HALVES = [0.5, 0.5]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "wrap", [np.asarray, np.float32, lambda x: da.from_array(x, chunks=(6, 2))]
)
@pytest.mark.parametrize("call", [moment, cumulant, lambda x, r: contracted_cumulant(x, r, [X[0]])])
def test_a_value_that_is_not_finite_is_named(bad, wrap, call):
    x = X.copy()
    x[13, 2] = bad
    with pytest.raises(InputError, match=f"x is {bad} at row 13, column 2"):
        call(wrap(x), 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: cumulant(pd.DataFrame({"a": [1, 2], "b": pd.array([1, None])}), 2),
            r"row 1, column 1 \('b'\)",
        ),
        (
            lambda: cumulant(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), 2),
            r"column 1 \('b'\).*real",
        ),
        (lambda: cumulant([np.nan, 1], 2, weights=[0, 1]), "row 0, column 0"),
        (lambda: cumulant(X[:3], 4, unbiased=True), "at least 4 samples, and there are 3"),
        (lambda: cumulant(X, 2, unbiased=True, weights=np.full(20, 0.5)), "not whole numbers"),
        (lambda: cumulant(X, 33, unbiased=True), "order is 33"),
        (lambda: cumulant(X, 2, weights=np.arange(20)[::-1] - 1), r"weights\[19\] is -1"),
        (lambda: cumulant(X, 2, weights=np.full(20, np.nan)), r"weights\[0\] is nan"),
        (lambda: cumulant(X, 2, weights=np.zeros(20)), "all zero"),
        (lambda: cumulant(X, 2, weights=np.full(20, 1e308)), "overflows"),
        (lambda: cumulant(X, 2, weights=[1, 2]), "x has 20 rows"),
        (lambda: cumulant(X * 1j, 2), "complex128"),
        (lambda: cumulant(np.ma.masked_less(X, 0), 2), "masked"),
        (lambda: cumulant(X[:0], 2), "no samples"),
        (lambda: cumulant(X[:, :0], 2), "n_variables"),
        (lambda: cumulant(X[None], 2), "n_variables"),
        (lambda: cumulant(X, 0), "order is 0"),
        (lambda: cumulant(X, 2.0), "order is 2.0"),
        (lambda: cumulant(X * 1e100, 4), "order 4 overflow"),
        (lambda: contracted_cumulant(X, 4, X[0]), r"vectors\[0\] has shape \(\)"),
        (lambda: contracted_cumulant(X, 12, X[:11]), "limit is 1,024"),
        (lambda: Accumulator(2).cumulant(), "no samples"),
        (lambda: Accumulator(2).update(X).cumulant(3), "from 1 to 2"),
        (lambda: Accumulator(2).update(X).update(X[0]), "1 variables, and the earlier ones 3"),
        (lambda: Accumulator(2).merge(Accumulator(3)), "of order 2"),
        (lambda: moments.moments_to_cumulants([np.eye(2)]), "lacks order 1"),
        (lambda: moments.moments_to_cumulants([[1], np.eye(2)]), "same variables"),
        (lambda: moments.gaussian_moment([[1, 2], [2, 1]], 4), "semidefinite"),
        (lambda: moments.gaussian_moment([[1, 0], [1, 1]], 4), "covariance is not.*symmetric"),
        (lambda: convert_table([1, 1], "probabilities", "moments"), "sum of t is 2"),
        (lambda: convert_table(HALVES, "moments", "cumulants"), "first entry"),
        (lambda: convert_table(HALVES, "counts", "moments"), "source is 'counts'"),
        (lambda: convert_table(HALVES, "probabilities", "moments", values=[[1, 1]]), "distinct"),
        (lambda: convert_table(np.zeros((40,) * 4), "cumulants", "moments"), "the limit is"),
        (lambda: moments.independence_test(X, [[0, 1], [1]]), "column 1 twice"),
        (lambda: moments.independence_test(X[:, 0]), "two or more"),
        (lambda: moments.independence_test(X * [1, 1, 0], [2, 0]), "column 2 of x is constant"),
        (
            lambda: moments.gaussianity_test(X[:, [0, 1, 0]]),
            "column 0, column 2 of x are collinear",
        ),
        (lambda: moments.gaussianity_test(X[:4]), "at least 5"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("call", [moment, cumulant, lambda x, order: Accumulator(order).update(x)])
def test_a_tensor_too_large_is_refused_before_the_data_are_read(call):
    message = r"order 8 on 200 variables.*72,907,890,277,275 .*583\.3 TB.*contracted_cumulant\(x, 8"
    with pytest.raises(TooLargeError, match=message):
        call(np.full((10, 200), np.nan), 8)
