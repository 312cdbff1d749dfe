"""Scoring quartets, beside NumPy's histogram and batched SVD."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

import segre
from harness import Figure, Skipped, peak_fma, race, require_agreement
from segre._core.arrays import Floats, Indices
from segre._native.runtime import available_threads
from segre.phylo import QuartetScores, quartet_scores
from simulate import States, simulated_gene

# Reducing three 16 × 16 matrices to bidiagonal form, which no true SVD avoids.
FLOPS_PER_QUARTET = 3 * 8 * 16**3 / 3


def numpy_scores(states: States, quartets: Indices) -> Floats:
    counts = [
        np.bincount(states[a] * 64 + states[b] * 16 + states[c] * 4 + states[d], minlength=256)
        for a, b, c, d in quartets
    ]
    p = np.reshape(counts, (-1, 4, 4, 4, 4)) / states.shape[1]
    flats = np.stack([p, p.transpose(0, 1, 3, 2, 4), p.transpose(0, 1, 4, 2, 3)], axis=1)
    spectra = np.linalg.svd(flats.reshape(-1, 3, 16, 16), compute_uv=False)
    return np.asarray(np.linalg.norm(spectra[..., 10:], axis=-1))


def bench_svdquartets() -> Iterator[Figure]:
    """NumPy scores a random 2,000 of the quartets, and its time is scaled to all of them."""
    every = np.array(list(combinations(range(40), 4)))
    sample = np.random.default_rng(0).choice(len(every), 2000, replace=False)
    for n_sites in (1000, 50_000):
        states = simulated_gene(40, n_sites)
        calls = partial(quartet_scores, states), partial(numpy_scores, states, every[sample])
        times, (ours, theirs) = race(*calls, rounds=3)
        require_agreement(ours.scores[sample], theirs)
        yield Figure(
            f"svdquartets 40 × {n_sites:,}",
            times[0],
            ("NumPy", times[1] * len(every) / len(sample)),
            peak_fma(len(every) * FLOPS_PER_QUARTET),
            f"{times[0] / len(every) * 1e6:.1f} µs a quartet",
        )


def bench_two_threads() -> Iterator[Figure]:
    if available_threads() < 2:
        raise Skipped("there is one core")
    states = simulated_gene(40, 50_000)

    def on(threads: int) -> QuartetScores:
        with segre.threads(threads):
            return quartet_scores(states)

    times, (two, one) = race(partial(on, 2), partial(on, 1), rounds=3)
    require_agreement(two.scores, one.scores, rtol=0)
    yield Figure(
        "svdquartets, two threads", times[0], ("one thread", times[1]), ("ideal", times[1] / 2)
    )


def bench_other_methods() -> Iterator[Figure]:
    states = simulated_gene(40, 50_000)
    for method, n_taxa in [("erik2", 40), ("asaq", 20), ("saq", 14)]:
        calls = (
            partial(quartet_scores, states[:n_taxa], method=m) for m in (method, "svdquartets")
        )
        (ours, plain), _ = race(*calls, rounds=2)
        note = f"{ours / math.comb(n_taxa, 4) * 1e6:.0f} µs a quartet"
        yield Figure(f"{method} {n_taxa} × 50,000", ours, ("svdquartets", plain), note=note)
