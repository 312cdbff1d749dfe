"""Moments and cumulants as dense arrays, straight from their definitions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arrays import Floats


def set_partitions(items: Sequence[int]) -> Iterator[list[list[int]]]:
    """Every way to divide the items into nonempty blocks."""
    if not items:
        yield []
        return
    for blocks in set_partitions(items[1:]):
        yield [[items[0]], *blocks]
        for at, block in enumerate(blocks):
            yield [*blocks[:at], [items[0], *block], *blocks[at + 1 :]]


def moment(x: ArrayLike, order: int, weights: ArrayLike | None = None) -> Floats:
    """The weighted mean of each sample's outer power."""
    samples = np.asarray(x, float)
    shares = np.ones(len(samples)) if weights is None else np.asarray(weights, float)
    factors: list[Any] = [shares, [order]]
    for axis in range(order):
        factors += [samples, [order, axis]]
    return np.asarray(np.einsum(*factors, [*range(order)]) / shares.sum())


def cumulant(x: ArrayLike, order: int, weights: ArrayLike | None = None) -> Floats:
    """The sum over set partitions of products of raw moments."""
    moments = {size: moment(x, size, weights) for size in range(1, order + 1)}
    total = np.zeros_like(moments[order])
    for blocks in set_partitions(range(order)):
        factors: list[Any] = [item for block in blocks for item in (moments[len(block)], block)]
        total += _mobius(len(blocks)) * np.einsum(*factors, [*range(order)])
    return total


def k_statistic(x: ArrayLike, order: int) -> Floats:
    """As `cumulant`, with each product of moments averaged over distinct samples."""
    shape = (np.shape(x)[1],) * order
    return np.reshape([k_statistic_entry(x, index) for index in np.ndindex(shape)], shape)


def k_statistic_entry(x: ArrayLike, indices: Sequence[int]) -> float:
    samples, total = np.asarray(x, float), 0.0
    for blocks in set_partitions(indices):
        products = [samples[:, block].prod(axis=1) for block in blocks]
        choices = np.array(list(itertools.permutations(range(len(samples)), len(blocks))))
        terms = [product[rows] for product, rows in zip(products, choices.T, strict=True)]
        total += _mobius(len(blocks)) * np.prod(terms, axis=0).mean()
    return total


def _mobius(n_blocks: int) -> int:
    return (1 if n_blocks % 2 else -1) * math.factorial(n_blocks - 1)
