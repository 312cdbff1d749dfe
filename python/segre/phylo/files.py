"""Reading alignments, trees and species maps. `docs/files.md` has the rules of each format."""

import os
import warnings
from collections.abc import Iterable
from typing import TypeAlias

from segre._core.errors import InputError
from segre._core.runtime import runtime
from segre._native import formats
from segre.graphs import Tree
from segre.phylo.alignment import Alignment

FilePath: TypeAlias = str | os.PathLike[str]


def read_alignment(path: FilePath) -> Alignment:
    """Read DNA or protein from a FASTA, PHYLIP or NEXUS file, plain or gzip.

    The content decides the format and the alphabet. Of several data sets in one file the first is
    read, with a warning.

    Raises
    ------
    InputError
        If the file cannot be read or is faulty. The message names the line and the cause.
    """
    source = _as_path(path)
    names, alphabet, codes, file_format, unread = formats.read_alignment(runtime(), source)
    _warn(unread)
    return Alignment._from_codes(names, codes, alphabet, source=source, file_format=file_format)


def read_tree(path: FilePath) -> Tree:
    """Read the first tree of a Newick or NEXUS file, plain or gzip."""
    parents, names, lengths, support = formats.read_tree(runtime(), _as_path(path))
    return Tree(parents, names, lengths=lengths, support=support)


def read_species(path: FilePath, *, samples: Iterable[str] = ()) -> dict[str, str]:
    """Read a map from samples to species, in the file's order.

    Parameters
    ----------
    path
        A table of samples and species separated by tabs, commas, semicolons or spaces; ASTRAL's
        ``species:sample,sample`` lines; or a NEXUS file with a ``taxpartition``.
    samples
        The alignment's names, in order. They are what numbers and ranges refer to in a NEXUS file
        that lists no taxa of its own.
    """
    pairs, unread = formats.read_species(runtime(), _as_path(path), list(samples))
    _warn(unread)
    return dict(pairs)


def _as_path(path: FilePath) -> str:
    try:
        return os.fsdecode(path)
    except TypeError:
        raise InputError(f"path has type {type(path).__name__}; give a file's name") from None


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
