"""Split scores beside SciPy's SVD, and subflattenings and Eriksson's tree beside SplitP."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import svdvals
from scipy.sparse.linalg import svds

from bench_markov import random_tree
from harness import Figure, peer, race, require_agreement
from segre._core.arrays import Floats
from segre.graphs import Tree
from segre.phylo import (
    Flattening,
    MarkovModel,
    PatternCounts,
    count_patterns,
    infer_tree,
    split_scores,
    subflattening,
    window_split_scores,
)

# Taxa and sites.
SIZES = [(10, 10_000), (25, 500), (50, 100_000)]


def simulated(n_taxa: int, n_sites: int) -> tuple[NDArray[np.int8], list[list[int]]]:
    """Sites, and the inner edges of the tree that they evolved on."""
    tree: Tree = random_tree(n_taxa, np.random.default_rng(0))
    sites = MarkovModel.hky(tree, 3, [0.2, 0.3, 0.3, 0.2]).sample(n_sites, rng=0)
    return sites.astype(np.int8), [sorted(map(tree.leaves.index, s)) for s in tree.splits()]


def splitp_table(counts: PatternCounts) -> dict[str, float]:
    patterns = ("".join("ACGT"[state] for state in column) for column in counts.patterns.T)
    return dict(zip(patterns, (counts.counts / counts.n_sites).tolist(), strict=True))


def scipy_scores(flattenings: list[Flattening]) -> Floats:
    """ARPACK, or LAPACK where the matrix is small enough for that to be faster."""
    scores = []
    for flattening in flattenings:
        if min(flattening.shape) ** 2 * max(flattening.shape) < 2e6:
            leading = svdvals(flattening.toarray(), check_finite=False)[:4]
        else:
            leading = np.asarray(svds(flattening.matrix, 4, return_singular_vectors=False))
        scores.append(1 - np.sum(leading**2) / np.sum(flattening.matrix.data**2))
    return np.sqrt(scores)


def bench_split_scores() -> Iterator[Figure]:
    for n_taxa, n_sites in SIZES:
        sites, sides = simulated(n_taxa, n_sites)
        counts = count_patterns(sites)
        flattenings = [counts.flatten(side) for side in sides]
        calls = partial(split_scores, counts, sides), partial(scipy_scores, flattenings)
        (ours, theirs), answers = race(*calls, rounds=3)
        require_agreement(*answers)
        name = f"{len(sides)} split scores, {n_taxa}×{n_sites}"
        yield Figure(name, ours, ("SciPy", theirs), note="SciPy is given the flattenings")


def bench_windows() -> Iterator[Figure]:
    sites, sides = simulated(10, 1_000_000)
    scan = partial(window_split_scores, sites, sides, window=10_000, step=1000)
    (seconds,), (scored,) = race(scan, rounds=2)
    yield Figure(f"{len(sides)} splits in {len(scored.starts)} windows of 10000", seconds)


def bench_subflattening_splitp() -> Iterator[Figure]:
    splitp = peer("splitp")
    sites, sides = simulated(10, 10_000)
    counts = count_patterns(sites)
    table = splitp_table(counts)
    # SplitP's rows and columns are ours in reverse.
    names = [[name for name in counts.names[::-1] if int(name) in side] for side in sides]
    splits = [(side, [name for name in counts.names[::-1] if name not in side]) for side in names]

    def by_splitp() -> list[Floats]:
        shared: dict[str, object] = {}
        return [splitp.subflattening(split, table, shared)[::-1, ::-1] for split in splits]

    (theirs,), (expected,) = race(by_splitp, rounds=1)
    (ours,), (found,) = race(lambda: [subflattening(counts, side) for side in sides])
    for matrices in zip(found, expected, strict=True):
        require_agreement(*matrices)
    yield Figure(f"{len(sides)} subflattenings, 10×10000", ours, ("SplitP", theirs))


def bench_eriksson_splitp() -> Iterator[Figure]:
    splitp = peer("splitp")
    counts = count_patterns(simulated(10, 10_000)[0])
    (ours, theirs), (result, splits) = race(
        partial(infer_tree, counts, method="eriksson"),
        partial(splitp.phylogenetics.erickson_SVD, splitp_table(counts)),
        rounds=3,
    )
    sides = {frozenset(b if "0" in a else a) for a, b in splits if min(len(a), len(b)) > 1}
    np.testing.assert_equal(set(result.tree.splits()), sides)
    yield Figure("Eriksson's tree, 10×10000", ours, ("SplitP", theirs))
