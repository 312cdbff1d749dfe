"""One example of a law: the inputs it draws, the calls it makes, and the verdict."""

import copy
import reprlib
import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike

from segre._core.arrays import Floats
from segre.testing.laws._source import Formula, source
from segre.testing.strategies import tensors
from segre.testing.strategies._arguments import Shape

_T = TypeVar("_T")
# Warning filters belong to the process, so threads must change and restore them in turn.
_FILTERS = threading.RLock()
# An rtol from here up allows for single precision, so inputs must suit it too.
_SINGLE = 1e-5


class Violation(Exception):
    """What was wrong with an answer."""


class Trial:
    def __init__(self, function: Callable[..., Any], draw: st.DrawFn, rtol: float) -> None:
        self._function, self.draw, self.rtol = function, draw, rtol
        self._calls: list[tuple[Any, ...]] = []

    @property
    def allows_single_precision(self) -> bool:
        return self.rtol >= _SINGLE

    def integer(self, low: int, high: int) -> int:
        return self.draw(st.integers(low, high))

    def choice(self, *options: _T) -> _T:
        return self.draw(st.sampled_from(options))

    def permutation(self, size: int) -> list[int]:
        return list(self.draw(st.permutations(range(size))))

    def whole_numbers(self, *shape: int) -> Floats:
        """Entries from −4 to 4, which shrink one by one."""
        return self.draw(tensors(shape, elements=st.integers(-4, 4).map(float)))

    def generator(self) -> np.random.Generator:
        """For entries that must stay generic while the sizes shrink."""
        return np.random.default_rng(self.integer(0, 2**16))

    def call(self, *arguments: Any) -> Any:
        """The function's answer. It may overwrite its arguments, and may warn about odd ones."""
        self._calls.append(arguments)
        copies = [a.value.copy() if isinstance(a, Formula) else copy.deepcopy(a) for a in arguments]
        try:
            with _FILTERS, warnings.catch_warnings(action="ignore"):
                return self._function(*copies)
        except Exception as error:
            raise Violation(f"f raised {type(error).__name__}: {error}") from error

    def array(self, shape: Shape, *arguments: Any) -> Floats:
        return as_answer(self.call(*arguments), shape)

    def forget(self) -> None:
        """Leave the calls so far out of the report, because their answers were right."""
        self._calls.clear()

    def code(self) -> str:
        return "\n".join(f"f({', '.join(map(source, call))})" for call in self._calls)

    def equal(
        self, found: ArrayLike, expected: ArrayLike, what: str = "the answer", scale: float = 1
    ) -> None:
        found, expected = np.broadcast_arrays(found, expected)
        errors = np.abs(found - expected)
        error, size = errors.max(initial=0), np.abs(expected).max(initial=scale)
        if not error <= self.rtol * size:
            at = tuple(int(i) for i in np.unravel_index(errors.argmax(), errors.shape))
            where = f" at {list(at)}" if errors.size > 1 else ""
            hint = " (for single precision, give rtol=1e-4)" * bool(error < _SINGLE * size)
            raise Violation(f"{what} is {found[at]:.12g}{where}, not {expected[at]:.12g}{hint}")


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


def as_answer(answer: Any, shape: Shape | None = None, what: str = "the answer") -> Floats:
    """A finite array of this shape. One number may come in any shape."""
    try:
        values = np.asarray(answer.toarray() if hasattr(answer, "toarray") else answer)
        numeric = values.dtype.kind in "biufO" and answer is not None
        values = values.astype(np.float64) if numeric else values
    except (TypeError, ValueError):
        numeric = False
    if not numeric:
        raise Violation(f"{what} is {reprlib.repr(answer)}, not real numbers")
    if shape == () and values.size == 1:
        values = values.reshape(())
    require(shape in (None, values.shape), f"{what} has shape {values.shape}, not {shape}")
    bad = values[~np.isfinite(values)]
    if bad.size:
        raise Violation(f"{what} has {bad[0]}, not a finite number")
    return values
