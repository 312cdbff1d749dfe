"""Laws of flattenings, marginals and products of dense tensors."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from segre._core.arguments import RandomState, as_integer
from segre.testing import reference
from segre.testing.laws._search import Function, check
from segre.testing.laws._source import Formula
from segre.testing.laws._trial import Trial
from segre.testing.strategies._arguments import Shape


def check_flattening(
    function: Function,
    *,
    n_states: int | None = None,
    max_rows: int | None = None,
    max_examples: int = 50,
    rtol: float = 1e-9,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check ``function(t, rows)``, the matrix of the axes `rows` against the others.

    Rows follow the list `rows` as given, columns the other axes in ascending order, and in both the
    last axis varies fastest. The laws are ``entries``, ``rank_one`` and ``definition``.

    Parameters
    ----------
    n_states
        The length of every axis. By default they differ.
    max_rows
        The most axes in `rows`: 1 for an unfolding. Each side has at least one.
    """
    size = None if n_states is None else as_integer(n_states, "n_states", low=1, high=8)
    most = 4 if max_rows is None else as_integer(max_rows, "max_rows", low=1)

    def case(trial: Trial) -> tuple[Shape, list[int], Shape]:
        shape = _shape(trial) if size is None else (size,) * trial.integer(2, 4)
        rows = trial.permutation(len(shape))[: trial.integer(1, min(most, len(shape) - 1))]
        height = math.prod(shape[axis] for axis in rows)
        return shape, rows, (height, math.prod(shape) // height)

    def entries(trial: Trial) -> None:
        """A flattening has a row for each joint state of `rows`, and each entry once."""
        shape, rows, flat = case(trial)
        t = _numbered(shape)
        found = np.sort(trial.array(flat, t, rows), axis=None)
        trial.equal(found, t.value.ravel(), "the sorted answer")

    def rank_one(trial: Trial) -> None:
        """Every flattening of an outer product of vectors has rank one."""
        shape, rows, flat = case(trial)
        generator = trial.generator()
        t = reference.outer(*(generator.permutation(np.arange(1.0, size + 1)) for size in shape))
        values = np.linalg.svd(trial.array(flat, t, rows), compute_uv=False)
        trial.equal(values[1:], 0, "the spectrum after its first value", values[0])

    def definition(trial: Trial) -> None:
        """Rows follow `rows` as given, columns the other axes, and the last varies fastest."""
        t = _numbered(shape := case(trial)[0])
        for rows in _axis_lists(trial, len(shape), min(most, len(shape) - 1)):
            expected = reference.flatten(t.value, rows)
            trial.equal(trial.array(expected.shape, t, rows), expected)
            trial.forget()

    check(function, [entries, rank_one, definition], max_examples, rtol, skip, rng)


def check_marginal(
    function: Function,
    *,
    max_examples: int = 50,
    rtol: float = 1e-9,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check ``function(t, keep)``, the sum over the axes not in the list `keep`.

    The result's axes follow `keep` as given. The laws are ``total`` and ``definition``.
    """

    def total(trial: Trial) -> None:
        """A marginal has the tensor's total."""
        t = _numbered(shape := _shape(trial))
        keep = trial.permutation(len(shape))[: trial.integer(1, len(shape))]
        found = trial.array(tuple(shape[axis] for axis in keep), t, keep)
        trial.equal(found.sum(), t.value.sum(), "the answer's sum")

    def definition(trial: Trial) -> None:
        """Each entry is added to the cell of its states on `keep`, in the order given."""
        t = _numbered(shape := _shape(trial))
        for keep in _axis_lists(trial, len(shape), len(shape)):
            expected = reference.marginal(t.value, keep)
            trial.equal(trial.array(expected.shape, t, keep), expected)
            trial.forget()

    check(function, [total, definition], max_examples, rtol, skip, rng)


def check_multilinear(
    function: Function,
    *,
    max_examples: int = 50,
    rtol: float = 1e-9,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check ``function(t, matrices)``, which applies a matrix ``(new, old)`` to each axis.

    The laws are ``identity`` and ``definition``.
    """

    def identity(trial: Trial) -> None:
        """Identity matrices change nothing."""
        t = _numbered(shape := _shape(trial))
        trial.equal(trial.array(shape, t, [np.eye(size) for size in shape]), t.value)

    def definition(trial: Trial) -> None:
        """An outer product of vectors v goes to the outer product of the vectors A @ v."""
        t = _numbered(shape := _shape(trial, max_axes=3))
        matrices = [trial.whole_numbers(trial.integer(1, 3), size) / 2 for size in shape]
        expected = reference.multilinear(t.value, matrices)
        trial.equal(trial.array(expected.shape, t, matrices), expected)

    check(function, [identity, definition], max_examples, rtol, skip, rng)


def check_mttkrp(
    function: Function,
    *,
    max_examples: int = 50,
    rtol: float = 1e-9,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check ``function(t, factors, axis)``, an unfolding times the others' Khatri–Rao product.

    There is a factor ``(size, rank)`` for every axis. The one law is ``definition``.
    """

    def definition(trial: Trial) -> None:
        """Column r contracts the tensor with column r of every factor but that of `axis`."""
        t = _numbered(shape := _shape(trial))
        axis, rank, generator = (
            trial.integer(0, len(shape) - 1),
            trial.integer(1, 3),
            trial.generator(),
        )
        factors: list[Any] = [(generator.integers(-4, 5, (size, rank)) + 0.5) for size in shape]
        expected = reference.mttkrp(t.value, factors, axis)
        trial.equal(trial.array(expected.shape, t, factors, axis), expected)

    check(function, [definition], max_examples, rtol, skip, rng)


def _shape(trial: Trial, max_axes: int = 4) -> Shape:
    # An axis of length 1 hides mistakes of order, so it is the rare choice.
    return tuple(trial.choice(2, 3, 2, 4, 1) for _ in range(trial.integer(2, max_axes)))


def _axis_lists(trial: Trial, n_axes: int, longest: int) -> list[list[int]]:
    """Lists of every length, some in order and some not."""
    order = trial.permutation(n_axes)
    orders = order, order[1:] + order[:1]
    return [axes[:length] for length in range(1, longest + 1) for axes in orders]


def _numbered(shape: Shape) -> Formula:
    """Distinct entries show every misplacement; signs and halves show a wrong type."""
    stop = math.prod(shape) - 1.5
    return Formula(np.arange(-1.5, stop).reshape(shape), f"np.arange(-1.5, {stop}).reshape{shape}")
