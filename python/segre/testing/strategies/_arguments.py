"""Drawing and checking the arguments of strategies."""

from typing import TypeVar

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

_T = TypeVar("_T")
Count = int | st.SearchStrategy[int]
Shape = tuple[int, ...]


def drawn(draw: st.DrawFn, value: _T | st.SearchStrategy[_T]) -> _T:
    return draw(value) if isinstance(value, st.SearchStrategy) else value


def drawn_count(draw: st.DrawFn, value: Count, name: str) -> int:
    count: int = drawn(draw, value)
    if count < 1:
        raise InvalidArgument(f"{name} is {count}; give at least 1")
    return count


def between(low: int, high: int, name: str, least: int = 1) -> st.SearchStrategy[int]:
    if not least <= low <= high:
        remedy = f"give {least} <= min_{name} <= max_{name}"
        raise InvalidArgument(f"min_{name} is {low} and max_{name} is {high}; {remedy}")
    return st.integers(low, high)
