"""The names of variables, taken from data frames and given back to them."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from segre._core.arguments import as_integer, as_list, check_ordered
from segre._core.errors import InputError
from segre._core.optional import require

Names: TypeAlias = tuple[Hashable, ...] | None


def column_names(x: object) -> Names:
    """The labels of a data frame's columns, or a series' own; None for anything else."""
    if type(x).__name__ == "Series":
        name = getattr(x, "name", None)
        return None if name is None else (name,)
    columns = getattr(x, "columns", None)
    return None if columns is None else tuple(columns)


def row_names(x: Any) -> Names:
    """The index of a pandas series or data frame, unless it only counts the rows."""
    if not hasattr(x, "iloc"):
        return None
    labels = tuple(x.index)
    return None if labels == tuple(range(len(labels))) else labels


def as_names(names: Iterable[Hashable] | None, count: int) -> Names:
    check_ordered(names, "names")
    labels = None if names is None else tuple(as_list(names))
    if labels is not None and len(labels) != count:
        raise InputError(f"names has length {len(labels)}; give one for each of {count} variables")
    if not is_hashable(labels):
        raise InputError(f"names is {names!r}; give strings, numbers or other hashable values")
    return labels


def is_hashable(label: object) -> bool:
    try:
        hash(label)
    except TypeError:
        return False
    return True


def common_names(first: Names, second: Names) -> Names:
    """The names of two things that must be about the same variables."""
    if first is not None and second is not None and first != second:
        raise InputError(
            f"the variables are {list(first)} in one place and {list(second)} in another; "
            "give the same ones, in the same order"
        )
    return second if first is None else first


def variable_index(key: object, names: Names, count: int, argument: str = "") -> int:
    """A string is a name, and a number a position. `argument` is where the key was given."""
    if not isinstance(key, str):
        what = f"a variable in {argument}" if argument else "a variable"
        return as_integer(key, what, low=-count, high=count - 1) % count
    found = [index for index, name in enumerate(names or ()) if name == key]
    if len(found) != 1:
        raise InputError(f"{len(found)} variables are named {key!r}; give a position instead")
    return found[0]


def column_label(index: int, names: Names) -> str:
    """A column for a message, such as ``column 2 ('age')``."""
    return f"column {index}" + ("" if names is None else f" ({names[index]!r})")


def data_frame(values: ArrayLike, index: Any = None, columns: Any = None) -> Any:
    pandas = require("pandas", "pandas", "making a data frame")
    rows, labels = (list(axis) if isinstance(axis, tuple) else axis for axis in (index, columns))
    return pandas.DataFrame(values, index=rows, columns=labels, copy=True)
