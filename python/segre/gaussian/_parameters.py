"""The names of a linear model's parameters, such as ``"a -> b"`` and ``"a <-> a"``."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from segre._core.errors import InputError
from segre._core.stored import Stored
from segre.gaussian._data import Variables, as_scalar
from segre.graphs._notation import BIDIRECTED, DIRECTED, UNDIRECTED, parse, quote


class Entry(NamedTuple):
    """A place in the coefficients, or in the upper triangle of the error covariance."""

    is_coefficient: bool
    row: int
    column: int

    def text(self, variables: Variables) -> str:
        row, column = quote(variables.texts[self.row]), quote(variables.texts[self.column])
        return (
            f"{column} {DIRECTED} {row}" if self.is_coefficient else f"{row} {BIDIRECTED} {column}"
        )


def edges_of(key: object) -> list[tuple[Hashable, str, Hashable]]:
    """A key is a text of edges, or a pair (parent, child)."""
    edges: list[tuple[Hashable, str, Hashable]] = []
    if isinstance(key, str):
        edges += parse(key).edges
    elif isinstance(key, tuple) and len(key) == 2:
        edges.append((key[0], DIRECTED, key[1]))
    if not edges or any(k == UNDIRECTED or (k == DIRECTED and a == b) for a, k, b in edges):
        remedy = "give 'a -> b' for a coefficient, or 'a <-> b' or 'a <-> a' for the errors"
        raise InputError(f"{key!r} is not the name of a parameter; {remedy}")
    return edges


def entries_of(key: object, variables: Variables) -> Iterator[Entry]:
    for tail, kind, head in edges_of(key):
        a, b = (variables.one(end, by_position=False) for end in (tail, head))
        yield Entry(True, b, a) if kind == DIRECTED else Entry(False, min(a, b), max(a, b))


def as_mapping(values: Any, argument: str) -> Mapping[Any, Any]:
    if not isinstance(values, Mapping):
        raise InputError(f"{argument} is {values!r}; give a dict such as {{'a -> b': 0.5}}")
    return values


def read_values(values: Any, argument: str, variables: Variables) -> dict[Entry, float]:
    found: dict[Entry, float] = {}
    for key, given in as_mapping(values, argument).items():
        value = as_scalar(given, f"{argument}[{key!r}]")
        for entry in entries_of(key, variables):
            if found.setdefault(entry, value) != value:
                raise InputError(f"{argument} has two values for {entry.text(variables)}")
            if entry.row == entry.column and value < 0:
                raise InputError(f"{argument}[{key!r}] is {value}; give a variance of at least 0")
    return found


class Parameters(Stored, Mapping[Any, float]):
    """Read-only values by name. Any spelling of an edge finds it, as does (parent, child)."""

    def __init__(self, values: Mapping[Entry, float], variables: Variables) -> None:
        self._values, self._variables = dict(values), variables

    def __getitem__(self, key: object) -> float:
        try:
            (entry,) = entries_of(key, self._variables)
            return self._values[entry]
        except (KeyError, ValueError):
            raise KeyError(key) from None

    def __iter__(self) -> Iterator[str]:
        return (entry.text(self._variables) for entry in self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(zip(self, self._values.values(), strict=True)))
