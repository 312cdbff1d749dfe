"""Writing results. A file appears whole or not at all."""

import csv
import io
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import click

from segre import InputError
from segre.phylo._folders import alignment_files


def refuse_overwriting(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """No output may replace an input or another output."""
    taken = {os.path.realpath(file): "an input" for path in inputs for file in _files(path)}
    for path in outputs:
        if path and path != "-" and not _is_device(Path(path)):
            if use := taken.get(os.path.realpath(path)):
                raise click.UsageError(f"{path} is already {use}; write to another file")
            taken[os.path.realpath(path)] = "an output"


def _files(path: str | None) -> list[str]:
    if not path or path == "-":
        return []
    # The reader says what is wrong with a folder.
    with suppress(InputError):
        return alignment_files(path)[0]
    return [path]


@contextmanager
def output(path: str | None) -> Iterator[TextIO]:
    """UTF-8 text for standard output, or for a file that is replaced when the block succeeds.

    Enter it before the work, so that a path that cannot be written costs no time.
    """
    try:
        with _standard_output() if path in (None, "-") else _file(Path(path)) as stream:
            yield stream
    except BrokenPipeError:
        raise  # The reader has seen enough, and click leaves quietly.
    except OSError as error:
        where = "standard output" if path in (None, "-") else path
        raise InputError(f"{where}: cannot write there: {error.strerror}") from None


@contextmanager
def _standard_output() -> Iterator[TextIO]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    yield sys.stdout
    sys.stdout.flush()


@contextmanager
def _file(path: Path) -> Iterator[TextIO]:
    if _is_device(path):
        with path.open("a", encoding="utf-8", newline="") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".segre-{secrets.token_hex(6)}.part")
    try:
        with draft.open("x", encoding="utf-8", newline="") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    """Pipes and the likes of /dev/stdout are written to, never replaced."""
    return (path.parts[:2] == ("/", "dev") and "shm" not in path.parts) or path.is_fifo()


def write_table(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)


def as_cell(name: str) -> str:
    """A name that a spreadsheet will not take for a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def counted(number: float, singular: str, plural: str = "") -> str:
    return f"{number:,.15g} {singular if number == 1 else plural or singular + 's'}"
