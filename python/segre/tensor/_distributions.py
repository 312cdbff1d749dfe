"""Marginal and conditional distributions of a joint table."""

import string
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import as_integer
from segre._core.arrays import Floats, allocate, as_real
from segre._core.errors import InputError
from segre._core.runtime import runtime
from segre._native import tensor as native
from segre.tensor._axes import Axes, as_axes, other_axes
from segre.tensor._layout import permuted, strided

# Up to this many entries, NumPy finishes a sum in less time than it takes to call the kernel.
SMALL_SUM = 1024
_LABELS = string.ascii_letters


def marginal(t: ArrayLike, keep: Axes) -> Floats:
    """Sum `t` over every axis but those in `keep`.

    Parameters
    ----------
    t
        A tensor. It is not normalised, so counts give counts.
    keep
        An axis, or several in the order that the result is to have them. Keeping none gives
        the total, as an array with no axes.

    Examples
    --------
    >>> marginal([[1, 2], [3, 4]], [1])
    array([4., 6.])
    """
    tensor = as_real(t, "t")
    kept = as_axes(keep, "keep", tensor.ndim)
    shape = [tensor.shape[axis] for axis in kept]
    if 0 < tensor.size <= SMALL_SUM and len(kept) < tensor.ndim <= len(_LABELS):
        formula = f"{_LABELS[: tensor.ndim]}->{''.join([_LABELS[axis] for axis in kept])}"
        sums = np.einsum(formula, tensor.astype(np.float64, copy=False))
        return np.asarray(sums, np.float64, order="C")
    out = allocate(shape, "the marginal", "keep fewer axes")
    native.marginal(runtime(), strided(tensor, "t"), kept, out.reshape(-1))
    return out


def condition(t: ArrayLike, evidence: Mapping[int, int]) -> Floats:
    """The distribution of the other axes, given the states of some.

    Parameters
    ----------
    t
        Probabilities or counts. The entries that match `evidence` must be finite and nonnegative;
        the rest are not read.
    evidence
        ``{axis: state}``. With no items, the result is `t` normalised.

    Returns
    -------
    A tensor on the other axes, ascending, that sums to 1.

    Raises
    ------
    InputError
        If the given states have probability zero.

    Examples
    --------
    >>> condition([[1, 3], [2, 2]], {0: 0})
    array([0.25, 0.75])
    """
    tensor = as_real(t, "t")
    if not isinstance(evidence, Mapping):
        raise InputError(f"evidence is {evidence!r}; give a mapping such as {{axis: state}}")
    axes = as_axes(list(evidence), "evidence", tensor.ndim)
    if tensor.size == 0:
        raise InputError(f"t has shape {tensor.shape}; give every axis at least one state")
    states = {
        axis: as_integer(state, f"the state of axis {axis}", low=0, high=tensor.shape[axis] - 1)
        for axis, state in zip(axes, evidence.values(), strict=True)
    }
    # The ellipsis keeps the result an array when every axis is given.
    part = tensor[(*(states.get(axis, slice(None)) for axis in range(tensor.ndim)), ...)]
    out = permuted(part, "t", list(range(part.ndim)), part.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        total = out.sum()
    if not (out.min() >= 0 and total < np.inf):
        _require_weights(out, states)
        out /= out.max()  # Only the total overflowed.
        total = out.sum()
    if total == 0:
        raise InputError(f"evidence is {states}, which has probability zero; give one that occurs")
    out /= total
    return out


def _require_weights(part: Floats, states: dict[int, int]) -> None:
    """Name the first entry that is no weight, by its place in the whole tensor."""
    wrong = ~(np.isfinite(part) & (part >= 0))
    if wrong.any():
        n_axes = part.ndim + len(states)
        place = np.unravel_index(np.argmax(wrong), part.shape)
        index = states | dict(zip(other_axes(list(states), n_axes), map(int, place), strict=True))
        entry = f"t{[index[axis] for axis in range(n_axes)]} is {part[place]}"
        raise InputError(f"{entry}; give finite, nonnegative probabilities or counts")
