"""Writing results. A file appears whole or not at all."""

import csv
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO, cast

import click

from segre import InputError
from segre._core.files import is_device, whole_file, writing_to
from segre.phylo._folders import alignment_files


def refuse_overwriting(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """No output may replace an input or another output."""
    taken = {_identity(file): "an input" for path in inputs for file in _files(path)}
    for path in outputs:
        if path and path != "-" and not is_device(Path(path)):
            if use := taken.get(_identity(path)):
                raise click.UsageError(f"{path} is already {use}; write to another file")
            taken[_identity(path)] = "an output"


def _identity(path: str) -> object:
    """One file can have several names, as on a disk that ignores case."""
    with suppress(OSError, ValueError):
        if (found := Path(path).stat()).st_ino:
            return found.st_dev, found.st_ino
    return os.path.realpath(path)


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
    if path is not None and path != "-":
        with whole_file(path, "t") as stream:
            yield cast(TextIO, stream)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    with writing_to("standard output"):
        yield sys.stdout
        sys.stdout.flush()


def write_table(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)


def as_cell(name: str) -> str:
    """A name that a spreadsheet will not take for a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def counted(number: float, singular: str, plural: str = "") -> str:
    return f"{number:,.15g} {singular if number == 1 else plural or singular + 's'}"
