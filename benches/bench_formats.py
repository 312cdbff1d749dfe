"""Reading files: beside Biopython, at ten times the size, and a large VCF."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from harness import Figure, Skipped, peer, race
from segre.phylo import Alignment, Tree, read_alignment, write_alignment, write_tree

# Prints the seconds, the kilobytes that reading adds to a fresh process's peak, and that peak.
MEASURE = """
import re, sys, time
from segre import phylo
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
value, steps = sys.argv[1], [getattr(phylo, name) for name in sys.argv[2:]]
before, start = peak(), time.perf_counter()
for step in steps:
    value = step(value)
print(time.perf_counter() - start, peak() - before, peak())
"""


def random_rows(n_taxa: int, n_sites: int, letters: str = "ACGT-") -> Iterator[tuple[str, str]]:
    """Copies of one random sequence, each with 5% of its sites redrawn."""
    rng, table = np.random.default_rng(0), np.frombuffer(letters.encode(), np.uint8)
    ancestor = rng.choice(table, n_sites)
    for taxon in range(n_taxa):
        row = np.where(rng.random(n_sites) < 0.05, rng.choice(table, n_sites), ancestor)
        yield f"taxon{taxon}", row.tobytes().decode()


def bench_fasta() -> Iterator[Figure]:
    align_io = peer("Bio.AlignIO")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "alignment.fasta"
        for kind, n_taxa, n_sites, letters in [
            ("DNA", 100, 200_000, "ACGT-"),
            ("DNA", 10_000, 2000, "ACGT-"),
            ("IUPAC", 100, 200_000, "ACGTRYN"),
            ("protein", 100, 200_000, "ARNDCQEGHILKMFPSTWYV-"),
        ]:
            for layout, width in [("60 a line", 60), ("unwrapped", n_sites)]:
                with path.open("w") as file:
                    for name, row in random_rows(n_taxa, n_sites, letters):
                        lines = (row[start : start + width] for start in range(0, n_sites, width))
                        print(f">{name}", *lines, sep="\n", file=file)
                (seconds, biopython), (ours, theirs) = race(
                    lambda: read_alignment(path), lambda: align_io.read(path, "fasta")
                )
                assert ours.sequences() == [str(record.seq) for record in theirs]
                size = f"{n_taxa:,} × {n_sites:,}"
                yield Figure(
                    f"FASTA, {kind}, {layout}", seconds, ("Biopython", biopython), note=size
                )


def write_sites(path: Path, scale: int) -> None:
    names, rows = zip(*random_rows(100, 100_000 * scale), strict=True)
    if path.suffix not in (".aln", ".sto"):
        return write_alignment(Alignment(names, rows), path)
    with path.open("w") as file:
        file.write("CLUSTAL W\n" if path.suffix == ".aln" else "# STOCKHOLM 1.0\n")
        for start in range(0, len(rows[0]), 60):
            lines = (
                f"{name:12}{row[start : start + 60]}" for name, row in zip(names, rows, strict=True)
            )
            print("", *lines, sep="\n", file=file)
        file.write("//\n" * (path.suffix == ".sto"))


def write_vcf(path: Path, n_snps: int, n_samples: int = 200) -> None:
    """Ten SNPs a contig. Each joins two of a thousand half rows, so that a million all differ."""
    calls = np.random.default_rng(0).choice(
        ["0/0", "0/1", "1/1", "./."], (1000, n_samples // 2), p=[0.7, 0.15, 0.1, 0.05]
    )
    halves = ["\t".join(row) for row in calls]
    titles = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".split()  # noqa: SIM905
    with path.open("w") as file:
        print(*titles, *(f"sample{i}" for i in range(n_samples)), sep="\t", file=file)
        for snp in range(n_snps):
            row = f"{halves[snp % 1000]}\t{halves[(snp + snp // 1000) % 1000]}"
            file.write(f"contig{snp // 10}\t{snp}\t.\tA\tG\t.\tPASS\t.\tGT\t{row}\n")


def write_ladder(path: Path, scale: int) -> None:
    n = 50_000 * scale
    write_tree(Tree.from_newick("(" * n + "t" + "".join(f",t{i}:0.1)" for i in range(n))), path)


def write_map(path: Path, scale: int) -> None:
    path.write_text("".join(f"sample{i}\tspecies{i // 5}\n" for i in range(50_000 * scale)))


def measure(steps: str, path: Path, rounds: int = 3) -> tuple[float, float, float]:
    """The best seconds, and the megabytes of `MEASURE`."""
    if sys.platform != "linux":
        raise Skipped("peak memory is read from Linux's /proc")
    words = [sys.executable, "-c", MEASURE, str(path), *steps.split()]
    runs = (tuple(map(float, subprocess.check_output(words).split())) for _ in range(rounds))
    seconds, added, peak = min(runs)
    return seconds, added * 1.024e-3, peak * 1.024e-3


def bench_growth() -> Iterator[Figure]:
    cases: list[tuple[str, str, Callable[[Path, int], None]]] = [
        *((ending, "read_alignment", write_sites) for ending in ("fa", "phy", "nex", "aln", "sto")),
        ("vcf", "read_alignment", lambda path, scale: write_vcf(path, 20_000 * scale)),
        ("nwk", "read_tree", write_ladder),
        ("tsv", "read_species", write_map),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for ending, reader, write in cases:
            path, costs = Path(folder) / f"data.{ending}", []
            for scale in (1, 10):
                write(path, scale)
                costs.append(measure(reader, path))
            (seconds, added, _), growth = costs[1], np.divide(costs[1], costs[0])
            note = f"{added:.0f} MB; over a tenth, time {growth[0]:.1f}x, memory {growth[1]:.1f}x"
            yield Figure(
                f"reading {path.stat().st_size / 1e6:.0f} MB of .{ending}", seconds, note=note
            )
            path.unlink()


def bench_vcf() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        write_vcf(path := Path(folder) / "snps.vcf", 1_000_000)
        for title, steps in [("read", ""), ("read and counted", "count_patterns")]:
            seconds, _, peak = measure(f"read_alignment {steps}", path, rounds=1)
            note = f"200 × 1,000,000, {path.stat().st_size / 1e6:.0f} MB; peak {peak:.0f} MB"
            yield Figure(f"VCF {title}", seconds, note=note)
