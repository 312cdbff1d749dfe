"""Reading alignments, beside Biopython."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness import Figure, peer, race
from segre._core.runtime import runtime
from segre._native import formats
from segre.phylo.files import read_alignment

N_TAXA, N_SITES = 100, 200_000


def write_fasta(path: Path, line_length: int) -> None:
    """Copies of one random sequence, each with 5% of its sites redrawn from bases and gaps."""
    rng = np.random.default_rng(0)
    letters = np.frombuffer(b"ACGT-", dtype=np.uint8)
    ancestor = rng.integers(4, size=N_SITES)
    with path.open("wb") as file:
        for taxon in range(N_TAXA):
            states = np.where(rng.random(N_SITES) < 0.05, rng.integers(5, size=N_SITES), ancestor)
            row = letters[states].tobytes()
            lines = (row[start : start + line_length] for start in range(0, N_SITES, line_length))
            file.write(b">taxon%d\n%s\n" % (taxon, b"\n".join(lines)))


def fasta_figures(path: Path, layout: str) -> Iterator[Figure]:
    align_io = peer("Bio.AlignIO")
    (parsing, reading, biopython, bare), (_, ours, theirs, _) = race(
        lambda: formats.read_alignment(runtime(), str(path), invariant=False, filtered=False),
        lambda: read_alignment(path),
        lambda: align_io.read(path, "fasta"),
        path.read_bytes,
    )
    assert ours.sequences() == [str(record.seq) for record in theirs]
    baseline, limit = ("Biopython", biopython), ("reading the bytes", bare)
    note = f"{N_TAXA} × {N_SITES:,}"
    yield Figure(f"FASTA to states, {layout}", parsing, baseline, limit, note)
    yield Figure(f"read_alignment, {layout}", reading, baseline, limit, "also finds site patterns")


def bench_fasta() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "alignment.fasta"
        for layout, line_length in [("60 a line", 60), ("unwrapped", N_SITES)]:
            write_fasta(path, line_length)
            yield from fasta_figures(path, layout)
