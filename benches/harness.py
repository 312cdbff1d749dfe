"""What every benchmark shares: timing, skipping, and the form of a printed figure."""

import importlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np


class Skipped(Exception):
    """A benchmark cannot run; the message names what is absent."""


@dataclass(frozen=True)
class Figure:
    """One line of the report. Times are in seconds."""

    name: str
    seconds: float
    baseline: tuple[str, float] | None = None
    limit: tuple[str, float] | None = None
    note: str = ""

    def __str__(self) -> str:
        parts = [f"{self.name:<34}{duration(self.seconds):>9}"]
        if self.baseline:
            peer, seconds = self.baseline
            parts.append(f"{seconds / self.seconds:.2f}x {peer} ({duration(seconds)})")
        if self.limit:
            bound, seconds = self.limit
            parts.append(f"{seconds / self.seconds:.0%} of {bound} ({duration(seconds)})")
        return " | ".join([*parts, self.note] if self.note else parts)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def race(*calls: Callable[[], Any], rounds: int = 5) -> tuple[list[float], list[Any]]:
    """Take the calls in turn, `rounds` times over; return each one's best time and its answer."""
    best, answers = [float("inf")] * len(calls), [None] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            answers[index] = None
            start = time.perf_counter()
            answers[index] = call()
            best[index] = min(best[index], time.perf_counter() - start)
    return best, answers


def require_agreement(ours: Any, theirs: Any, rtol: float = 1e-9) -> None:
    """A speed-up counts only for the same answer."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=rtol * np.abs(theirs).max())


def memory_copy(array: np.ndarray[Any, Any]) -> tuple[str, float]:
    """The limit of a kernel that writes as much as it reads: a copy into a new array."""
    return "a memory copy", race(array.copy)[0][0]


def memory_read(array: np.ndarray[Any, Any]) -> tuple[str, float]:
    """The limit of a kernel that only reads."""
    return "a memory read", race(array.reshape(-1).view(np.uint8).max)[0][0]


def peak_fma(flops: float) -> tuple[str, float]:
    """The time of `flops` on one core, at the rate of BLAS's large float64 matrix product."""
    square = np.ones((1024, 1024))
    seconds = race(lambda: square @ square)[0][0]
    return "peak FMA", flops * seconds / (2 * len(square) ** 3)


def peer(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Skipped(f"the package {name} is not installed") from None


def reference_file(name: str) -> Path:
    folder = os.environ.get("SEGRE_REFERENCE_DATA")
    if not folder or not (Path(folder) / name).exists():
        raise Skipped(f"{name} is not under SEGRE_REFERENCE_DATA")
    return Path(folder) / name
