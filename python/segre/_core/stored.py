"""The version that a pickled object carries."""

from typing import Any

from segre._core.errors import InputError


def check_version(state: dict[str, Any], known: int, what: str) -> None:
    if state.get("version") != known:
        raise InputError(
            f"this {what} was stored in format {state.get('version')}, and this segre reads "
            f"format {known}; upgrade segre"
        )
