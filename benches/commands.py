"""Running whole programs, as users do."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness import Skipped
from simulate import States

SEGRE_TREE = (sys.executable, "-m", "segre", "tree")
# A child inherits its parent's peak resident size, so a small process does the measuring.
MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("", time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def measure(*words: object) -> Run:
    command = [sys.executable, "-S", "-c", MEASURE, *map(str, words)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    printed, seconds, peak = f". {output}".rsplit(maxsplit=2)
    return Run(float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3), printed[2:])


def program(*names: str) -> str:
    """The path of the first of `names` that is installed."""
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        raise Skipped(f"the program {names[0]} is not installed")
    return found


def write_fasta(path: Path, states: States) -> Path:
    """Row `i` is named `i`."""
    letters = np.frombuffer(b"ACGT", np.uint8)[states]
    path.write_bytes(b"".join(b">%d\n%s\n" % (i, row.tobytes()) for i, row in enumerate(letters)))
    return path
