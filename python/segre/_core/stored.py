"""The version that a pickled object carries."""

from functools import cached_property
from typing import Any

from segre._core.errors import InputError

_FORMAT = 1


class Stored:
    """Pickles as its attributes and the version of their layout.

    Renaming an attribute, or a class that one holds, makes a new format. `restore` must then
    convert the old one.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (_FORMAT, type(self)), self.__getstate__()

    def __getstate__(self) -> Any:
        state = super().__getstate__()
        if not isinstance(state, dict):
            return state
        # A copy first, since another thread may be filling a cache.
        return {name: value for name, value in state.copy().items() if not self._is_cache(name)}

    @classmethod
    def _is_cache(cls, name: str) -> bool:
        return name.startswith("_") and isinstance(getattr(cls, name, None), cached_property)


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
