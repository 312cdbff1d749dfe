"""The search for the smallest input that breaks a law."""

import contextlib
import inspect
import random
import reprlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample

from segre._core.arguments import RandomState, as_integer, as_list, as_number, draw_seed
from segre._core.errors import InputError
from segre.testing.laws._trial import Trial, Violation

Function = Callable[..., Any]
# A law is named by its function's name, and stated by its docstring.
Law = Callable[[Trial], None]

# Bounds the wait for a report when the function under test is slow.
MAX_SHRINKS = 400


class LawError(AssertionError):
    """A function broke a law.

    Attributes
    ----------
    law
        The law's name, as `skip` takes it.
    example
        The calls that show it, as code in which ``f`` is the function, ``np`` is NumPy and ``nx``
        is networkx.
    """

    __module__ = "segre.testing.laws"

    def __init__(self, message: str, law: str = "", example: str = "") -> None:
        super().__init__(message)
        self.law, self.example = law, example


class _SmallEnough(BaseException):
    """Not an `Exception`, which Hypothesis would take for a failure to shrink."""


def check(
    function: Function,
    laws: Sequence[Law],
    max_examples: int,
    rtol: float,
    skip: str | Iterable[str],
    rng: RandomState,
) -> None:
    __tracebackhide__ = True
    if not callable(function):
        raise InputError(f"function is {reprlib.repr(function)}; give the function to check")
    names, skipped = [law.__name__ for law in laws], as_list(skip)
    for name in skipped:
        one_of(name, "skip", *names)
    if set(skipped) == set(names):
        raise InputError(f"skip is {skipped}, which is every law; leave at least one to check")
    settings = hypothesis.settings(
        max_examples=as_integer(max_examples, "max_examples", low=1),
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    rtol, seed = as_number(rtol, "rtol"), draw_seed(rng)
    for law in laws:
        if law.__name__ in skipped:
            continue
        if failures := _failures(function, law, rtol, settings, seed):
            example, violation = min(reversed(failures), key=lambda failure: len(failure[0]))
            statement = " ".join((inspect.getdoc(law) or "").split())
            name = getattr(function, "__name__", "<lambda>").replace("<lambda>", "The function")
            message = (
                f"{name} breaks the law {law.__name__!r}. {statement}\n"
                f"With f as the function:\n{example}\nHere {violation}."
            )
            raise LawError(message, law.__name__, example) from violation.__cause__


def one_of(value: object, name: str, *options: object) -> None:
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise InputError(f"{name} is {value!r}; give one of {', '.join(map(repr, options))}")


def _failures(
    function: Function, law: Law, rtol: float, settings: hypothesis.settings, seed: int
) -> list[tuple[str, Violation]]:
    """Every failure met while searching and shrinking, with the code of its calls."""
    failures: list[tuple[str, Violation]] = []
    shrinks = 0

    @st.composite
    def verdicts(draw: st.DrawFn) -> bool:
        nonlocal shrinks
        shrinks += bool(failures)
        if shrinks > MAX_SHRINKS:
            raise _SmallEnough
        trial = Trial(function, draw, rtol)
        try:
            with np.errstate(all="ignore"):
                law(trial)
        except Violation as violation:
            failures.append((trial.code(), violation))
            return True
        return False

    # A function that fails only now and then is Flaky to Hypothesis, and has still failed.
    try:
        with contextlib.suppress(NoSuchExample, _SmallEnough):
            hypothesis.find(verdicts(), bool, settings=settings, random=random.Random(seed))
    except Flaky:
        if not failures:
            raise
    return failures
