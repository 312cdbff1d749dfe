"""Identities between the packed tensors of successive orders.

A *series* maps each order to its packed tensor, and leaves out those that are zero.
"""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache
from typing import TypeAlias

import numpy as np

from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.labels import Names
from segre._core.runtime import runtime
from segre._native import moments as native
from segre.tensor import SymmetricTensor
from segre.tensor._packing import packed_zeros

Series: TypeAlias = dict[int, Floats]


def add_product(
    out: Floats, dim: int, order: int, first: Series, second: Series, scale: float = 1.0
) -> None:
    """Add ``first[A] * second[B]`` over every split of the axes in which A holds the last."""
    for part, factor in first.items():
        if part > 0 and order - part in second:
            shape, other = (dim, order), second[order - part]
            native.add_split_products(runtime(), shape, (part, factor), other, scale, out)


def to_cumulants(moments: Series, dim: int, orders: Iterable[int]) -> Series:
    """The cumulants of these ascending orders, which must include the nonzero ones they need."""
    cumulants: Series = {}
    for order in orders:
        out = moments[order].copy()
        add_product(out, dim, order, cumulants, moments, -1.0)
        cumulants[order] = out
    return cumulants


def to_moments(cumulants: Series, dim: int, highest: int) -> Series:
    moments: Series = {}
    for order in range(1, highest + 1):
        out = cumulants[order].copy() if order in cumulants else packed_zeros(dim, order)
        add_product(out, dim, order, cumulants, moments)
        moments[order] = out
    return moments


def shifted(sums: Series, total: float, offset: Floats) -> Series:
    """From the sums of powers of ``y``, whose weights add to `total`, those of ``y + offset``."""
    dim, moved = len(offset), {}
    powers = to_moments({1: offset}, dim, max(sums))
    for order in sums:
        moved[order] = out = sums[order] + total * powers[order]
        add_product(out, dim, order, sums, powers)
        add_product(out, dim, order, powers, sums)
    return moved


def k_statistic(central: Series, dim: int, order: int, n: int) -> Floats:
    """The unbiased estimate of a cumulant of order 2 or more, from central moments."""

    @cache
    def products(sizes: tuple[int, ...]) -> Floats:
        """The sum, over the set partitions with blocks of these sizes, of products of moments."""
        if len(sizes) == 1:
            return central[sizes[0]]
        out = packed_zeros(dim, sum(sizes))
        for size in sorted(set(sizes)):
            at = sizes.index(size)
            rest = {sum(sizes) - size: products(sizes[:at] + sizes[at + 1 :])}
            add_product(out, dim, sum(sizes), {size: central[size]}, rest)
        return out

    estimate = packed_zeros(dim, order)
    for sizes in _block_sizes(order, least=2):
        estimate += _coefficient(sizes, n) * products(sizes)
    products.cache_clear()
    return estimate


def _block_sizes(total: int, least: int) -> Iterator[tuple[int, ...]]:
    yield (total,)
    for first in range(least, total // 2 + 1):
        yield from ((first, *rest) for rest in _block_sizes(total - first, first))


def _coefficient(sizes: tuple[int, ...], n: int) -> float:
    """The weight of a product of sample moments of these orders in the k-statistic.

    A product of k true moments is estimated by a mean over k distinct samples. Möbius inversion
    turns those means into power sums; ``ways[k]`` is the signed count of the refinements of
    this partition into k blocks.
    """
    ways = [0] * len(sizes) + [1]
    for size in sizes:
        factor = _refinements(size)
        ways = list(np.convolve(np.array(ways, object), np.array(factor, object)))
    weight = sum(
        Fraction((-1) ** (k - 1) * math.factorial(k - 1) * count, math.perm(n, k))
        for k, count in enumerate(ways)
        if count
    )
    return float(weight * n ** len(sizes))


@cache
def _refinements(size: int) -> list[int]:
    """Entry ``k - 1`` is ``(-1)^(k-1) (k-1)!`` times the partitions of `size` things into k."""
    if size == 1:
        return [1]
    fewer = [0, *_refinements(size - 1), 0]
    return [k * fewer[k] - (k - 1) * fewer[k - 1] for k in range(1, size + 1)]


def as_tensor(packed: Floats, dim: int, order: int, names: Names) -> SymmetricTensor:
    """Hand a finished array over to its tensor."""
    check_finite(packed, order)
    return SymmetricTensor._owning(packed, dim, order, names)


def check_finite(packed: Floats, order: int) -> None:
    if not np.isfinite(packed).all():
        raise InputError(f"products of order {order} overflow; divide the variables by their scale")
