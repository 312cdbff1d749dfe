"""The version that a pickled object carries."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

from segre._core.errors import InputError

_FORMAT = 1


class Stored:
    """Pickles as its attributes and the version of their layout.

    Renaming an attribute, or a class that one holds, makes a new format. Its states must carry a
    mark, so that `__setstate__` knows those without one and converts them.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (_FORMAT, type(self)), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return attributes(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        set_attributes(self, state)


def attributes(owner: object, *, without: Collection[str] = ()) -> dict[str, Any]:
    """All but the caches, in slots or not, and so those that a user's subclass adds too."""
    state: Any = object.__getstate__(owner)
    loose, in_slots = state if isinstance(state, tuple) else (state, {})
    # A copy first, since another thread may be filling a cache.
    found = (loose or {}) | in_slots
    return {
        name: value
        for name, value in found.items()
        if name not in without and not isinstance(getattr(type(owner), name, None), cached_property)
    }


def set_attributes(owner: object, values: dict[str, Any]) -> None:
    for name, value in values.items():
        object.__setattr__(owner, name, value)


def restore(version: int, kind: type[Stored]) -> Stored:
    """Pickles name this function, so it stays here."""
    check_version({"version": version}, _FORMAT, kind.__name__)
    return object.__new__(kind)


def check_version(state: dict[str, Any], known: int, what: str) -> None:
    if state.get("version") != known:
        raise InputError(
            f"this {what} was stored in format {state.get('version')}, and this segre reads "
            f"format {known}; upgrade segre"
        )
