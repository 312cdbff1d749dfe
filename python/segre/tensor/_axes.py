"""Checks of the arguments that name axes."""

from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

from segre._core.arguments import as_integer
from segre._core.errors import InputError

Axes: TypeAlias = SupportsIndex | Iterable[SupportsIndex]


def as_list(values: Any) -> list[Any]:
    """The items of `values`, or `values` alone if it is a scalar. A set is taken ascending."""
    if isinstance(values, str | bytes):
        return [values]
    try:
        return sorted(values) if isinstance(values, set | frozenset) else list(values)
    except TypeError:
        return [values]


def as_axes(axes: Axes, name: str, n_axes: int) -> list[int]:
    """`axes` as distinct numbers from 0, in their given order."""
    given = axes if type(axes) is list else as_list(axes)
    chosen = []
    for axis in given:
        if type(axis) is not int or not -n_axes <= axis < n_axes:
            if n_axes == 0:
                raise InputError(f"{name} is {axes!r}, but the tensor has no axes; name none")
            axis = as_integer(axis, f"an axis in {name}", low=-n_axes, high=n_axes - 1)
        chosen.append(axis % n_axes)
    if len(set(chosen)) < len(chosen):
        repeated = next(axis for axis in chosen if chosen.count(axis) > 1)
        raise InputError(f"{name} names axis {repeated} twice; give each axis once")
    return chosen


def other_axes(axes: list[int], n_axes: int) -> list[int]:
    return [axis for axis in range(n_axes) if axis not in axes]
