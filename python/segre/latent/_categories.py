"""Columns of categories, as the codes that kernels take. Code −1 is missing."""

import inspect
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segre._core.arrays import code_type
from segre._core.errors import InputError
from segre._core.labels import Names, column_label, column_names
from segre.discrete._variables import find_label, plain

Categories: TypeAlias = tuple[Hashable, ...]

# Whole numbers in so short a range are found one by one, or else by a table.
_FEW_VALUES, _WIDEST_TABLE = 12, 1 << 16


class Column(NamedTuple):
    """The distinct values of a column, and each row's index among them."""

    values: list[Any]
    indices: NDArray[Any]
    #: Whether the values are a categorical type's, in their own order.
    is_declared: bool = False


def warn(message: str) -> None:
    """Point at the first caller outside this package, however deep the call."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def as_columns(x: Any, name: str = "x") -> tuple[list[Column], Names]:
    """Of a data frame, an array or a list of rows."""
    if hasattr(x, "iloc") and x.ndim == 2:
        columns = [x.iloc[:, at] for at in range(x.shape[1])]
    else:
        array = as_array(x, name)
        if array.ndim != 2:
            remedy = "give a row for each sample and a column for each item"
            remedy += ", as in [row] for one sample" * (array.ndim == 1)
            raise InputError(f"{name} has shape {array.shape}; {remedy}")
        # Small numbers are narrowed first, since columns of them are much faster to read.
        if array.dtype.kind in "iuf":
            with np.errstate(invalid="ignore"):
                narrow = array.astype(np.int8)
            array = narrow if (narrow == array).all() else array
        columns = list(array.T)
    if not columns:
        raise InputError(f"{name} has no columns; give at least one item")
    return [as_column(column, name) for column in columns], column_names(x)


def as_array(x: Any, name: str) -> NDArray[Any]:
    if hasattr(x, "toarray"):
        x = x.toarray()
    if hasattr(x, "mask") and isinstance(x, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(x), np.array(None), x.data.astype(object))
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise InputError(f"{name} is not rectangular: {error}") from None
    # NumPy would turn the numbers and NaNs among a list's strings into text.
    return np.array(x, object) if array.dtype.kind == "U" and array is not x else array


def is_categorical(x: Any) -> bool:
    return getattr(getattr(x, "dtype", None), "name", None) == "category"


def as_column(column: Any, name: str) -> Column:
    if is_categorical(column):
        declared = getattr(column, "cat", column)
        return Column([*declared.categories, None], np.asarray(declared.codes), True)
    if hasattr(column, "factorize") and column.dtype != object:
        indices, distinct = column.factorize()
        return Column([*distinct.tolist(), None], indices)
    array = as_array(column, name)
    if array.dtype.kind in "iu" and array.size:
        array = np.ascontiguousarray(array)
        low, high = int(array.min()), int(array.max())
        if high - low < _FEW_VALUES:
            values = [value if (array == value).any() else None for value in range(low, high + 1)]
            return Column(values, (array - array.dtype.type(low)).astype(np.int8, copy=False))
        if high - low < _WIDEST_TABLE and high < 2**63:
            shifted = np.subtract(array, low, dtype=np.intp)
            seen = np.bincount(shifted).tolist()
            values = [low + at if count else None for at, count in enumerate(seen)]
            return Column(values, shifted.astype(code_type(len(seen))))
    if array.dtype.kind in "biufUS":
        distinct = np.unique(array)
        return Column(distinct.tolist(), np.searchsorted(distinct, array))
    places: dict[Any, int] = {}
    try:
        indices = [places.setdefault(value, len(places)) for value in array.tolist()]
    except TypeError as error:
        raise InputError(f"{name} holds an {error}; give numbers or text") from None
    return Column(list(places), np.array(indices, np.intp))


def is_missing(value: Any, marker: Hashable) -> bool:
    """Markers are looked up in a set, because comparing with pandas' NA raises."""
    if value is None or type(value).__name__ == "NAType":
        return True
    is_blank = isinstance(value, str) and not value.strip()
    return bool(value != value or is_blank or value in {marker})


def categories_of(
    column: Column, missing: Hashable, label: str, *, keeps_spaces: bool = False, hint: str = ""
) -> Categories:
    """In order: numbers, then text."""
    present = [
        value
        for value in column.values
        if not is_missing(value, missing)
        or (keeps_spaces and isinstance(value, str) and value.isspace() and value not in {missing})
    ]
    if not present:
        raise InputError(f"{label} has only missing values; leave it out")
    if column.is_declared:
        return tuple(present)
    for value in present:
        if isinstance(value, float | np.floating) and not float(value).is_integer():
            remedy = f"give categories: whole numbers, text, or a pandas categorical{hint}"
            raise InputError(f"{label} holds {value}; {remedy}")
    whole = [int(value) if isinstance(value, float) else value for value in present]
    return tuple(sorted(whole, key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v))))


def check_missing(missing: object, categories: Iterable[Categories] = ()) -> None:
    """Only the default marker gives way to a category of the same value."""
    if not isinstance(missing, Hashable) or isinstance(missing, tuple):
        raise InputError(f"missing is {missing!r}; give the one value that marks a missing answer")
    if missing not in {-1, None} and any(missing in set(known) for known in categories):
        raise InputError(f"missing is {missing!r}, which is also a category; make it only one")


def check_marker(columns: list[Column], missing: Hashable) -> None:
    check_missing(missing)
    if missing in {-1}:
        seen = {v for column in columns for v in column.values if not is_missing(v, None)}
        if -1 in seen and (seen == {-1, 1} or -2 in seen):
            raise InputError(
                "x holds -1, which marks a missing value but here looks like an answer; pass "
                "missing=None, and write any missing values as NaN"
            )


def check_numbered(column: Column, count: int, missing: Hashable, label: str) -> None:
    """A number of states promises values from 0, and any others would be lost as unknown."""
    for index, value in enumerate(column.values):
        is_known = is_missing(value, missing) or find_label(plain(value), range(count)) is not None
        if not is_known and index in column.indices:
            remedy = f"its {count} states count from 0, so list them in states if they do not"
            raise InputError(f"{label} holds {value!r}; {remedy}")


def as_labels(given: Any, count: int | None, name: str) -> Categories:
    """Distinct labels, by default the numbers from 0. A mapping gives each label's position."""
    if given is None and count is not None:
        return tuple(range(count))
    if isinstance(given, set | frozenset):
        raise InputError(f"{name} is a set, which has no order; give a list")
    if isinstance(given, Mapping):
        if not all(isinstance(at, Real) for at in given.values()) or (
            sorted(given.values()) != list(range(len(given)))
        ):
            raise InputError(f"{name} is {given!r:.60}; give a list, or map labels to positions")
        given = sorted(given, key=given.__getitem__)
    try:
        labels = tuple(given.tolist() if hasattr(given, "tolist") else given)
        is_valid = 0 < len(set(labels)) == len(labels) and count in (None, len(labels))
    except TypeError:
        is_valid = False
    if not is_valid:
        raise InputError(f"{name} is {given!r:.60}; give {count or 'some'} distinct labels")
    return labels


def encode(
    columns: list[Column], categories: Sequence[Categories], names: Names, missing: Hashable
) -> NDArray[Any]:
    """A row of codes for each column. A value that is not a category is missing, with a warning."""
    dtype = code_type(max(map(len, categories)))
    codes = np.empty((len(columns), len(columns[0].indices)), dtype)
    unseen: list[str] = []
    for at, (column, known) in enumerate(zip(columns, categories, strict=True)):
        places = {value: code for code, value in enumerate(known)}
        found = np.array([places.get(value, -1) for value in column.values], dtype)
        is_same = (found == np.arange(len(found))).all()
        codes[at] = column.indices if is_same else found.take(column.indices)
        for index in np.flatnonzero(found < 0).tolist():
            value = column.values[index]
            if len(unseen) < 4 and not is_missing(value, missing) and index in column.indices:
                unseen.append(repr(value) + f" in {column_label(at, names)}" * (len(columns) > 1))
    if unseen:
        listed = ", ".join(unseen[:3]) + ", ..." * (len(unseen) > 3)
        warn(f"unknown categories are taken as missing: {listed}")
    return codes


def decode(codes: NDArray[Any], categories: Categories) -> NDArray[Any]:
    kinds = {type(value) for value in categories}
    if len(kinds) == 1 and issubclass(kinds.pop(), int | float | str | np.generic):
        return np.asarray(np.array(categories)[codes])
    return np.asarray(np.fromiter(categories, object)[codes])
