"""Whole trees: the time, the memory, and how right they are."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from harness import Figure, race, reference_file
from quartet_fm import quartet_fm
from segre.phylo import Tree, assemble_quartets, quartet_scores, read_tree
from segre.testing.reference.quartets import tree_weight
from simulate import coalescent, one_gene, yule_tree

# A child inherits its parent's peak resident size, so a small process does the measuring.
MEASURE = """
import os, sys
child = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
print(os.wait4(child, 0)[2].ru_maxrss)
"""


def run_command(*words: object) -> tuple[float, str, dict[str, Any]]:
    """`segre tree` as a user runs it: its time, its peak memory and its report."""
    command = [sys.executable, "-m", "segre", "tree", *map(str, words), "--json", "-"]
    start = time.perf_counter()
    printed = subprocess.run(
        [sys.executable, "-S", "-c", MEASURE, *command], capture_output=True, text=True, check=True
    ).stdout
    seconds = time.perf_counter() - start
    report, peak = printed.rsplit(maxsplit=1)
    return (
        seconds,
        f"{int(peak) / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB",
        json.loads(report),
    )


def missed(truth: Tree, report: dict[str, Any]) -> str:
    lacking = truth.splits() - Tree.from_newick(report["tree"]).splits()
    return f"{len(lacking)} of {len(truth.splits())} splits missed"


def bench_cichlids() -> Iterator[Figure]:
    files = [reference_file(f"phylo/cichlids.{end}") for end in ("nex", "species.tsv", "ref.nwk")]
    runs = [run_command(files[0], "--species", files[1]) for _ in range(3)]
    seconds, memory, report = min(runs, key=lambda run: run[0])
    note = f"{memory}, weight {report['quartet_weight']['compatible']}"
    yield Figure(
        "segre tree, cichlids", seconds, note=f"{note}, {missed(read_tree(files[2]), report)}"
    )


def bench_coalescent() -> Iterator[Figure]:
    for seed in (1, 2):
        rng = np.random.default_rng(seed)
        truth = yule_tree(200, rng)
        letters = np.frombuffer(b"ACGT", np.uint8)[coalescent(truth, 50_000, rng)]
        with TemporaryDirectory() as folder:
            path = Path(folder, "loci.fasta")
            path.write_bytes(
                b"".join(b">%d\n%s\n" % (i, row.tobytes()) for i, row in enumerate(letters))
            )
            seconds, memory, report = run_command(path, "--method", "svdquartets")
        share = f"{report['quartets']['scored'] / math.comb(200, 4):.2%} of the quartets"
        note = f"{memory}, {share}, {missed(truth.as_tree(), report)}"
        yield Figure(f"segre tree, 200 × 50,000, seed {seed}", seconds, note=note)


def bench_assembly() -> Iterator[Figure]:
    """Short genes, so that the votes conflict."""
    totals, gains = np.zeros(2), []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        scored = quartet_scores(one_gene(yule_tree(24, rng), 1000, rng))
        pairs = scored.quartets[:, [[0, 1, 2, 3], [0, 2, 1, 3], [0, 3, 1, 2]]][scored.weights > 0]
        leaves = [frozenset([name]) for name in scored.names]
        # Quartet FM resolves every tie, so a little noise makes us do the same.
        jittered = scored.weights + 1e-5 * rng.random(scored.weights.shape)
        times, (ours, theirs) = race(
            partial(assemble_quartets, scored.names, scored.quartets, jittered, rng=0),
            partial(quartet_fm, leaves, pairs, scored.weights[scored.weights > 0]),
            rounds=1,
        )
        named = np.array(scored.names)[scored.quartets].tolist()
        weigh = partial(tree_weight, quartets=named, weights=scored.weights.tolist())
        gains.append(weigh(ours.tree.splits()) / weigh(theirs) - 1)
        totals += times
    note = f"{min(gains):+.2%} to {max(gains):+.2%} more weight, mean {np.mean(gains):+.2%}"
    yield Figure(
        "assembly, ten sets of 24 taxa", totals[0], ("Quartet FM in NumPy", totals[1]), note=note
    )
