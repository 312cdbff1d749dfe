"""Tensors held as sums of rank-one terms."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arrays import Floats, allocate, as_floats, frozen
from segre._core.errors import InputError
from segre._core.results import FrozenArrays
from segre.decompose._linear import unit_columns
from segre.tensor import SymmetricTensor
from segre.tensor._khatri_rao import as_matrices, row_products


class Pair(FrozenArrays):
    """A result that unpacks as two things, and whose tuple of `factors` stays read-only."""

    def _pair(self) -> tuple[Any, Any]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return iter(self._pair())

    def __getitem__(self, index: int) -> Any:
        return self._pair()[index]

    def __len__(self) -> int:
        return 2

    def __post_init__(self) -> None:
        super().__post_init__()
        for factor in vars(self).get("factors", ()):
            frozen(factor)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        Pair.__post_init__(self)


@dataclass(frozen=True, eq=False, repr=False)
class CPDecomposition(Pair):
    """The sum over r of ``weights[r]`` times the outer product of each factor's column r.

    It unpacks as ``weights, factors``. Those that segre finds have columns of length 1 and
    nonnegative weights, largest first; on every axis but the first, a column's largest entry is
    positive.
    """

    __module__ = "segre.decompose"

    #: Shape ``(rank,)``.
    weights: Floats
    #: For each axis, a matrix of shape ``(size, rank)``.
    factors: tuple[Floats, ...]

    def __post_init__(self) -> None:
        factors = tuple(factor.copy() for factor in as_matrices(self.factors, "factors"))
        vars(self).update(factors=factors, weights=as_weights(self.weights, factors[0].shape[1]))
        super().__post_init__()

    def _pair(self) -> tuple[Floats, tuple[Floats, ...]]:
        return self.weights, self.factors

    @property
    def rank(self) -> int:
        """The number of terms."""
        return len(self.weights)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the tensor."""
        return tuple(map(len, self.factors))

    def tensor(self) -> Floats:
        """The dense tensor."""
        return compose(self.weights, self.factors)

    def normalized(self) -> "CPDecomposition":
        """The same tensor, with the lengths, signs and order that segre's results have."""
        return CPDecomposition(*standard_form(self.weights, self.factors))

    def __repr__(self) -> str:
        return f"CPDecomposition(shape={self.shape}, rank={self.rank})"


@dataclass(frozen=True, eq=False, repr=False)
class SymmetricDecomposition(Pair):
    """The sum over r of ``weights[r]`` times the `order`-th outer power of ``vectors[:, r]``.

    It unpacks as ``weights, vectors``. The vectors have length 1 and the terms descend in size. At
    odd order the weights are nonnegative; at even order they have signs, and each vector's
    largest entry is positive.
    """

    __module__ = "segre.decompose"

    #: Shape ``(rank,)``.
    weights: Floats
    #: Shape ``(dim, rank)``.
    vectors: Floats
    order: int
    #: The norm of what the terms leave of the tensor, over the tensor's norm.
    relative_error: float
    iterations: int
    converged: bool

    @classmethod
    def _of(
        cls, t: Floats, weights: Floats, vectors: Floats, iterations: int, converged: bool
    ) -> Self:
        """The standard form of these terms, as an approximation of `t`."""
        vectors, lengths = unit_columns(vectors)
        weights = weights * lengths**t.ndim
        signs = np.where(weights < 0, -1.0, 1.0) if t.ndim % 2 else leading_signs(vectors)
        ranked = np.argsort(-np.abs(weights), kind="stable")
        weights, vectors = (weights * signs**t.ndim)[ranked], (vectors * signs)[:, ranked]
        error = relative_error(t, compose(weights, [vectors] * t.ndim))
        return cls(weights, vectors, t.ndim, error, iterations, converged)

    def _pair(self) -> tuple[Floats, Floats]:
        return self.weights, self.vectors

    @property
    def rank(self) -> int:
        """The number of terms."""
        return len(self.weights)

    @property
    def factors(self) -> tuple[Floats, ...]:
        """The vectors, once for each axis."""
        return (self.vectors,) * self.order

    def tensor(self) -> SymmetricTensor:
        """The packed tensor."""
        return SymmetricTensor.from_diagonal(self.weights, self.order).transform(self.vectors)

    def __repr__(self) -> str:
        return (
            f"SymmetricDecomposition(dim={len(self.vectors)}, order={self.order}, "
            f"rank={self.rank}, relative_error={self.relative_error:.3g})"
        )


def as_weights(weights: ArrayLike | None, rank: int, name: str = "weights") -> Floats:
    values = np.ones(rank) if weights is None else as_floats(weights, name, finite=True)
    if values.shape != (rank,):
        raise InputError(f"{name} has shape {values.shape}; give one for each of {rank} columns")
    return values.copy()


def as_decomposition(value: Any, name: str) -> CPDecomposition:
    """A decomposition, a pair ``(weights, factors)``, a list of factors, or one matrix."""
    if isinstance(value, CPDecomposition | SymmetricDecomposition):
        return CPDecomposition(value.weights, value.factors)
    weights: Any = None
    if hasattr(value, "__array__") or not np.iterable(value):
        factors = [value]
    else:
        factors = list(value)
        depths = [_depth(item) for item in factors]
        if depths in ([0, 3], [1, 3]):
            weights, factors = factors
        elif set(depths) == {1}:
            factors = [factors]
    matrices = tuple(as_matrices(factors, name))
    return CPDecomposition(as_weights(weights, matrices[0].shape[1], f"{name}[0]"), matrices)


def _depth(value: Any) -> int:
    if isinstance(value, list | tuple) and value:
        return 1 + _depth(value[0])
    return int(np.ndim(value))


def compose(weights: Floats, factors: Sequence[Floats]) -> Floats:
    """The dense tensor, as one matrix product of two halves of like size."""
    shape = [len(factor) for factor in factors]
    out = allocate(shape, "the dense tensor", "work with the factors instead")
    rows = list(itertools.accumulate(shape, operator.mul))
    cut = 1 + min(range(len(rows)), key=lambda at: rows[at] + out.size // rows[at])
    left = row_products([factors[0] * weights, *factors[1:cut]], len(weights))
    np.matmul(left, row_products(factors[cut:], len(weights)).T, out=out.reshape(len(left), -1))
    return out


def relative_error(t: Floats, approximation: Floats) -> float:
    """It overwrites `approximation`."""
    peak = max(t.max(), -t.min())
    if peak == 0:
        return 0.0
    approximation -= t
    approximation /= peak
    return float(np.linalg.norm(approximation) / np.linalg.norm(t / peak))


def leading_signs(matrix: Floats) -> Floats:
    """The sign of each column's largest entry."""
    largest = matrix[np.abs(matrix).argmax(axis=0), np.arange(matrix.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)


def standard_form(weights: Floats, factors: Sequence[Floats]) -> tuple[Floats, tuple[Floats, ...]]:
    units = []
    for axis, factor in enumerate(factors):
        unit, lengths = unit_columns(factor)
        signs = leading_signs(unit) if axis else 1.0
        units.append(unit * signs)
        weights = weights * lengths * signs
    units[0] = units[0] * np.where(weights < 0, -1.0, 1.0)
    ranked = np.argsort(-np.abs(weights), kind="stable")
    return np.abs(weights)[ranked], tuple(unit[:, ranked] for unit in units)
