"""Counting site patterns, beside NumPy's sort of packed columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import Figure, memory_read, race, require_agreement
from segre._core.arrays import Indices
from segre.phylo import count_patterns
from simulate import States, simulated_gene


def numpy_counts(states: States) -> Indices:
    words = []
    for block in np.split(states, range(32, len(states), 32)):
        word: NDArray[Any] = np.zeros(
            states.shape[1], np.uint32 if len(states) <= 16 else np.uint64
        )
        for row in block:
            word <<= 2
            word |= row
        words.append(word)
    keys = words[0] if len(words) == 1 else np.stack(words, 1).view(f"V{8 * len(words)}").ravel()
    return np.unique(keys, return_counts=True)[1]


def bench_count() -> Iterator[Figure]:
    for n_taxa, n_sites in [(12, 2_000_000), (16, 2_000_000), (100, 200_000)]:
        states = simulated_gene(n_taxa, n_sites)
        times, (ours, theirs) = race(partial(count_patterns, states), partial(numpy_counts, states))
        require_agreement(np.sort(ours.counts), np.sort(theirs), rtol=0)
        name = f"patterns {n_taxa} × {n_sites:,}"
        yield Figure(name, times[0], ("NumPy", times[1]), memory_read(states))
