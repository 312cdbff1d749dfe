"""A result as plain nested data, so that any two can be compared."""

import dataclasses
import numbers
import sys
from collections.abc import Iterator, KeysView, Mapping, Set
from contextlib import AbstractContextManager

import numpy as np

from segre import InputError

# Properties may lead in circles, so below this many of segre's objects only fields are read.
_DEPTH_OF_PROPERTIES = 2


def contents(value, depth=0):
    """Dicts, lists, strings and arrays. The arrays are the result's own, not copies."""
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, np.ndarray):
        return value if value.dtype.kind in "biuf" else contents(value.tolist())
    if isinstance(value, numbers.Real | np.bool):
        return np.array(float(value))
    if isinstance(value, Mapping):
        return [contents(item, depth) for item in value.items()]
    if isinstance(value, list | tuple | range | KeysView | Iterator):
        return [contents(item, depth) for item in value]
    if isinstance(value, Set):
        return sorted(map(str, value))
    if _is_instance(value, "matplotlib.figure", "Figure"):
        return [_drawn(ax) for ax in value.axes]
    package = type(value).__module__.partition(".")[0]
    if package == "segre":
        return {name: contents(_attribute(value, name), depth + 1) for name in _names(value, depth)}
    if isinstance(value, AbstractContextManager):
        with value:
            return None
    return (
        contents(_FOREIGN[package](value), depth) if package in _FOREIGN else type(value).__name__
    )


def _is_instance(value, module, name):
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _names(value, depth):
    repr(value)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    if fields and depth >= _DEPTH_OF_PROPERTIES:
        return [field.name for field in fields if field.name[0] != "_"]
    names = [name for name in dir(value) if name[0] != "_"]
    return [name for name in names if not callable(getattr(type(value), name, None))]


def _attribute(value, name):
    try:
        return getattr(value, name)
    except InputError as error:  # Such as the edges of a mixture.
        return str(error)


def _drawn(ax):
    return contents(
        [
            [line.get_xydata() for line in ax.lines],
            [np.ma.filled(image.get_array(), np.nan) for image in ax.images],
            [np.asarray(dots.get_offsets()) for dots in ax.collections],
            [patch.get_verts() for patch in ax.patches],
            [(text.get_text(), text.get_position()) for text in ax.texts],
            ax.get_title(),
        ]
    )


_FOREIGN = {
    "pandas": lambda frame: [frame.to_numpy(copy=True), *map(list, frame.axes)],
    "scipy": lambda sparse: sparse.toarray(),
    "networkx": lambda graph: [list(graph), list(graph.edges(data=True))],
    "sklearn": vars,
    "sympy": str,
    "Bio": str,
    "dendropy": lambda value: value.as_string("nexus"),
}


def difference(a, b, place="result"):
    """Where two `contents` differ by more than rounding, or None."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        is_close = a.shape == b.shape and np.allclose(a, b, 1e-7, 1e-9, equal_nan=True)
        return None if is_close else f"{place} is {b}, not {a}"
    if isinstance(a, list | dict) and type(a) is type(b) and len(a) == len(b):
        keys = a if isinstance(a, dict) else range(len(a))
        found = (difference(a[key], b[key], f"{place}.{key}") for key in keys)
        return next(filter(None, found), None)
    is_same = isinstance(a, str | bytes | None) and isinstance(b, str | bytes | None) and a == b
    return None if is_same else f"{place} is {b!r:.80}, not {a!r:.80}"


def arrays_in(data, place="result"):
    """Each array of nested dicts, lists and tuples, with the names that lead to it."""
    if isinstance(data, np.ndarray):
        yield place, data
    elif isinstance(data, dict):
        for key, item in data.items():
            yield from arrays_in(item, f"{place}.{key}")
    elif isinstance(data, list | tuple):
        for item in data:
            yield from arrays_in(item, place)


def places_of_nan(data):
    return {place for place, array in arrays_in(data) if np.isnan(array).any()}
