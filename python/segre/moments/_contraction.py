"""A cumulant contracted with vectors, without the whole tensor."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre.moments._estimates import central_sums
from segre.moments._samples import Samples
from segre.moments._series import Series, add_product, as_tensor
from segre.moments._sums import as_order, power_sums, require_room
from segre.tensor._packing import packed_zeros
from segre.tensor._symmetric import as_vectors

# A power of each distinct vector's projection.
Powers = tuple[int, ...]
# Ten distinct vectors need this many, and the steps between them grow faster still.
MAX_PRODUCTS = 1024


@np.errstate(over="ignore", invalid="ignore")
def contracted_cumulant(
    x: ArrayLike, order: int, vectors: Iterable[ArrayLike], *, weights: ArrayLike | None = None
) -> Any:
    """``cumulant(x, order).contract(*vectors)``, straight from the samples.

    It is the joint cumulant of the variables with the projections ``x @ v``, so time and memory
    follow the axes that remain. The result is a symmetric tensor, or a float if none remains.
    Repeats of one vector are cheap; each distinct one doubles the work, and ten is the limit.

    Examples
    --------
    >>> contracted_cumulant([[0, 0], [0, 0], [0, 0], [1, 3]], 3, [[1, 1]] * 3)
    6.0
    """
    order, samples = as_order(order), Samples(x, weights)
    given = as_vectors(vectors, samples.dim, order, samples.names)
    # With no axis left, one projection takes the part of the variables.
    last = given.pop() if len(given) == order else None
    free, dim = order - len(given), samples.dim if last is None else 1
    repeats = Counter(tuple(vector) for vector in given)
    directions, top = np.array(list(repeats)).reshape(-1, samples.dim), tuple(repeats.values())
    if (n_products := math.prod(count + 1 for count in top)) > MAX_PRODUCTS:
        raise InputError(
            f"the vectors make {n_products:,} distinct products, and the limit is "
            f"{MAX_PRODUCTS:,}; give fewer distinct vectors"
        )
    require_room(dim, range(1, free + 1), copies=2 * n_products + 1)

    first = central_sums(samples, [], copies=1)
    mean = first.cumulants([1], unbiased=False)[1]
    if order == 1:
        packed = mean if last is None else np.array([mean @ last])
    else:
        moments = _mixed_moments(samples, first.mean(), first.total, last, directions, top, free)
        packed = _mixed_cumulants(moments, dim, free)[top][free]
    tensor = as_tensor(packed, dim, free, samples.names if last is None else None)
    return tensor if last is None else float(tensor)


def _below(top: Powers) -> Iterator[Powers]:
    return itertools.product(*(range(power + 1) for power in top))


def _mixed_moments(
    samples: Samples,
    mean: Floats,
    total: float,
    last: Floats | None,
    directions: Floats,
    top: Powers,
    free: int,
) -> dict[Powers, Series]:
    """The central moments from order 0 to `free`, weighted by each product of projections."""
    origin = np.zeros((samples.dim if last is None else 1, 2))
    moments = {
        powers: {order: packed_zeros(len(origin), order) for order in range(free + 1)}
        for powers in _below(top)
    }
    for block in samples.blocks(small=True):
        centred = block.values - mean[:, 0]
        centred -= mean[:, 1]
        shares = np.ones(len(centred)) if block.weights is None else block.weights
        centred[shares == 0] = 0
        projections = directions @ centred.T
        variables = centred if last is None else (centred @ last)[:, None]
        for powers, series in moments.items():
            weights = shares / total
            for projection, power in zip(projections, powers, strict=True):
                for _ in range(power):
                    weights *= projection
            series[0] += weights.sum()
            # One projection short of the whole, the highest order only meets its mean of zero.
            orders = range(1, free + (sum(top) - sum(powers) != 1))
            for order, packed in power_sums(variables, weights, origin, orders).items():
                series[order] += packed
    return moments


def _mixed_cumulants(moments: dict[Powers, Series], dim: int, free: int) -> dict[Powers, Series]:
    """Solve for each cumulant in turn: a moment sums over the block that holds its last axis."""
    cumulants: dict[Powers, Series] = {}
    for powers, series in moments.items():
        cumulants[powers] = {}
        for order in range(1, free + 1):
            out = series[order].copy()
            for inside in _below(powers):
                outside = tuple(whole - part for whole, part in zip(powers, inside, strict=True))
                ways = math.prod(map(math.comb, powers, inside))
                add_product(out, dim, order, cumulants[inside], moments[outside], -float(ways))
            cumulants[powers][order] = out
    return cumulants
