"""Running Singular and 4ti2. They are given numbers and names of our own, never a user's text."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from segre._core.arguments import as_number
from segre._core.arrays import Indices

# Each program's package, and its commands: Debian prefixes those of 4ti2.
_PROGRAMS = {"Singular": ("singular", ["Singular"]), "4ti2": ("4ti2", ["4ti2-markov", "markov"])}


class Deadline:
    def __init__(self, time_limit: float) -> None:
        self.limit = as_number(time_limit, "time_limit", positive=True)
        self._end = time.monotonic() + self.limit

    def remaining(self) -> float:
        return max(self._end - time.monotonic(), 1e-3)


def is_installed(program: str) -> bool:
    return any(map(shutil.which, _PROGRAMS[program][1]))


def find(program: str) -> str:
    package, commands = _PROGRAMS[program]
    if path := next(filter(None, map(shutil.which, commands)), None):
        return str(Path(path).absolute())
    raise FileNotFoundError(
        f"this needs {program}, and {commands[0]} is not on PATH; install the package {package}, "
        f"as with: apt-get install {package}"
    )


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="segre-") as name:
        yield Path(name)


def _run(program: str, arguments: list[str], folder: Path, deadline: Deadline) -> str:
    # 4ti2's command is a script that starts the real program, so a whole group must be stopped.
    with subprocess.Popen(
        [find(program), *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        process_group=0,
    ) as process:
        try:
            output = process.communicate(timeout=min(deadline.remaining(), 1e6))[0]
        except subprocess.TimeoutExpired:
            raise TimeoutError(
                f"{program} did not finish in {deadline.limit:g} s; give a longer time_limit, or "
                "use invariants for the equations through a degree"
            ) from None
        finally:
            if process.returncode is None:
                if sys.platform == "win32":
                    process.kill()
                else:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    if process.returncode:
        raise RuntimeError(f"{program} failed with status {process.returncode}: {output[-500:]}")
    return output


def singular(script: str, deadline: Deadline) -> list[str]:
    """The lines that a script prints."""
    with _folder() as folder:
        (folder / "script").write_text(f"{script}\nquit;\n", encoding="utf-8")
        output = _run("Singular", ["--quiet", "--no-rc", "--no-tty", "script"], folder, deadline)
    lines = output.splitlines()
    # It reports an error or an overflow, carries on, and exits with status 0.
    if errors := [line for line in lines if line.lstrip().startswith("?") or "overflow" in line]:
        raise RuntimeError(f"Singular failed: {errors[0].strip()}")
    return [line for line in lines if not line.startswith("//")]


def markov(design: Indices, deadline: Deadline) -> Indices:
    """A row for each move of a minimal Markov basis."""
    with _folder() as folder:
        header = "{} {}".format(*design.shape)
        np.savetxt(folder / "model.mat", design, fmt="%d", header=header, comments="")
        _run("4ti2", ["--quiet", "model"], folder, deadline)
        numbers = np.array((folder / "model.mar").read_text("utf-8").split(), np.int64)
    return numbers[2:].reshape(-1, design.shape[1])
