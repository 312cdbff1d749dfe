"""Exact passage between moment tensors and cumulant tensors."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import as_list
from segre._core.arrays import as_floats
from segre._core.errors import InputError
from segre._core.labels import Names, common_names, row_names
from segre._core.runtime import require_memory
from segre.moments._series import Series, as_tensor, to_cumulants, to_moments
from segre.moments._sums import as_order
from segre.tensor import SymmetricTensor
from segre.tensor._packing import describe, packed_size

Tensors: TypeAlias = Mapping[int, ArrayLike] | Iterable[ArrayLike]


def moments_to_cumulants(moments: Tensors) -> dict[int, SymmetricTensor]:
    """The cumulants, by order, from the moments of every order from 1 on.

    Give a list, or a mapping by order, of symmetric tensors or dense arrays. Raw moments of data
    far from the origin have already lost digits, which `cumulant` would have kept.
    """
    series, dim, names = _as_series(moments, "moments")
    if missing := set(range(1, max(series))) - set(series):
        raise InputError(f"moments lacks order {min(missing)}; give each from 1 to {max(series)}")
    return _by_order(to_cumulants(series, dim, sorted(series)), dim, names)


def cumulants_to_moments(
    cumulants: Tensors, order: int | None = None
) -> dict[int, SymmetricTensor]:
    """The moments up to `order`, by default the highest given. Cumulants left out are zero."""
    series, dim, names = _as_series(cumulants, "cumulants")
    highest = max(series) if order is None else as_order(order)
    n_bytes = 8 * packed_size(dim + 1, highest)
    require_memory(n_bytes, describe(dim, highest), "give a lower order or fewer variables")
    return _by_order(to_moments(series, dim, highest), dim, names)


def gaussian_moment(
    covariance: ArrayLike, order: int, *, mean: ArrayLike | None = None
) -> SymmetricTensor:
    """The exact moment tensor of a Gaussian, whose mean is zero unless given (Isserlis).

    Examples
    --------
    >>> gaussian_moment([[2, 1], [1, 3]], 4)[0, 0, 1, 1]
    8.0
    """
    order = as_order(order)
    spread = _as_symmetric(covariance, "covariance")
    if spread.order != 2:
        raise InputError(f"covariance has shape {spread.shape}; give a square matrix")
    eigenvalues = np.linalg.eigvalsh(spread.to_dense())
    if eigenvalues[0] < -1e-10 * eigenvalues[-1]:
        raise InputError(
            f"covariance has the eigenvalue {eigenvalues[0]:.3g}; give a positive semidefinite one"
        )
    centre = np.zeros(spread.dim) if mean is None else as_floats(mean, "mean", finite=True)
    if centre.shape != (spread.dim,):
        raise InputError(f"mean has shape {centre.shape}; give shape ({spread.dim},)")
    first = SymmetricTensor(centre, spread.dim, 1, names=row_names(mean))
    return cumulants_to_moments([first, spread], order)[order]


def _as_symmetric(tensor: ArrayLike, name: str) -> SymmetricTensor:
    try:
        if not isinstance(tensor, SymmetricTensor):
            return SymmetricTensor.from_dense(tensor)
        as_floats(tensor.packed, "packed", finite=True)
    except InputError as error:
        raise InputError(f"{name} is not a finite symmetric tensor: {error}") from None
    return tensor


def _as_series(given: Tensors, name: str) -> tuple[Series, int, Names]:
    if isinstance(given, SymmetricTensor):
        given = [given]
    items = given.items() if isinstance(given, Mapping) else enumerate(as_list(given))
    series: Series = {}
    dim, names = 0, None
    for key, item in items:
        tensor = _as_symmetric(item, f"{name}[{key}]")
        # By hash, since pandas.NA is neither equal nor unequal.
        misplaced = isinstance(given, Mapping) and key not in {tensor.order}
        if misplaced or tensor.order in series or dim not in (0, tensor.dim):
            raise InputError(
                f"{name}[{key}] has shape {tensor.shape}; give one tensor for each order, "
                "all on the same variables"
            )
        series[tensor.order], dim = tensor.packed, tensor.dim
        names = common_names(names, tensor.names)
    if not series:
        raise InputError(f"{name} is empty; give a tensor for each order")
    return dict(sorted(series.items())), dim, names


def _by_order(series: Series, dim: int, names: Names) -> dict[int, SymmetricTensor]:
    return {order: as_tensor(packed, dim, order, names) for order, packed in series.items()}
