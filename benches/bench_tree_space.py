"""How often each quartet method is right, over a grid of two branch lengths.

In the tree ab|cd, the edges to a and c have one length and the other three have another. Long edges
to a and c with short others are the Felsenstein zone. An undecided quartet counts as a third.
"""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import linalg

from harness import Figure, peer
from segre._core.arrays import Floats
from segre.phylo import count_patterns, quartet_scores
from simulate import FREQUENCIES, gamma_speeds, rate_matrix

LENGTHS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0])
REPLICATES = 40
METHODS: dict[str, dict[str, Any]] = {
    "svdquartets": {},
    "erik2": {"method": "erik2"},
    "erik2, 2 classes": {"method": "erik2", "n_classes": 2},
    "saq": {"method": "saq"},
    "asaq": {"method": "asaq"},
}
# The GC content that a and c drift toward, that of b and d, and the speeds of the sites.
SCENARIOS = {
    "uniform": (None, None, np.ones(1)),
    "drift": (0.8, 0.2, np.ones(1)),
    "drift and rates": (0.8, 0.2, gamma_speeds(4)),
}
PICTURE = Path(__file__).parents[1] / "target" / "tree-space.png"


def distribution(scenario: str, two: float, three: float) -> Floats:
    def step(gc: float | None, length: float) -> Floats:
        target = FREQUENCIES if gc is None else np.array([1 - gc, gc, gc, 1 - gc]) / 2
        return np.asarray(linalg.expm(rate_matrix(target) * length * speeds[:, None, None]))

    gc_of_two, gc_of_others, speeds = SCENARIOS[scenario]
    a, b, inner = step(gc_of_two, two), step(gc_of_others, three), step(None, three)
    p = np.einsum("u,sua,sub,suv,svc,svd->abcd", FREQUENCIES, a, b, inner, a, b, optimize=True)
    return np.asarray(p.ravel() / p.sum())


def success(scenario: str, n_sites: int) -> Floats:
    """Indexed by method, the length of the two edges, and the length of the three."""
    rng, every = np.random.default_rng(0), count_patterns(np.indices((4,) * 4).reshape(4, -1))
    right = np.zeros((len(METHODS), len(LENGTHS), len(LENGTHS)))
    for (i, two), (j, three) in product(enumerate(LENGTHS), repeat=2):
        for counts in rng.multinomial(n_sites, distribution(scenario, two, three), REPLICATES):
            score = partial(quartet_scores, every.with_counts(counts))
            for method, options in enumerate(METHODS.values()):
                weights = score(**options).weights[0]
                right[method, i, j] += (weights[0] == weights.max()) / sum(weights == weights.max())
    return right / REPLICATES


def draw(results: dict[str, Floats]) -> None:
    figure = peer("matplotlib.figure").Figure(figsize=(10, 11.5), layout="constrained")
    axes = figure.subplots(len(results), len(METHODS), sharex=True, sharey=True)
    for row, (title, grids) in zip(axes, results.items(), strict=True):
        row[0].set_ylabel(title.replace(", ", "\n", 1))
        for cell, method, grid in zip(row, METHODS, grids, strict=True):
            image = cell.imshow(grid, origin="lower", vmin=0, vmax=1, cmap="viridis")
            cell.set_title(f"{method}: {grid.mean():.0%}", fontsize=10)
            cell.set_xticks(
                range(len(LENGTHS)), map("{:g}".format, LENGTHS), rotation=90, fontsize=7
            )
            cell.set_yticks(range(len(LENGTHS)), map("{:g}".format, LENGTHS), fontsize=7)
    figure.supxlabel("length of the inner edge and the edges to b and d")
    figure.supylabel("length of the edges to a and c")
    figure.colorbar(image, ax=axes, shrink=0.4, label="share of quartets resolved as ab|cd")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=80)


def bench_picture() -> Iterator[Figure]:
    results, felsenstein = {}, LENGTHS[:, None] >= 5 * LENGTHS
    for scenario, n_sites in product(SCENARIOS, (1000, 10_000)):
        start, title = time.perf_counter(), f"{scenario}, {n_sites:,} sites"
        results[title] = success(scenario, n_sites)
        shares = (f"{grid.mean():.0%} ({grid[felsenstein].mean():.0%})" for grid in results[title])
        note = "; ".join(f"{name} {share}" for name, share in zip(METHODS, shares, strict=True))
        yield Figure(title, time.perf_counter() - start, note=f"right (Felsenstein zone): {note}")
    draw(results)
    print(f"the picture is {PICTURE}")
