"""Setting aside the rows that add nothing to a search: copies of another row, and empty ones."""

from dataclasses import dataclass

import numpy as np

from segre._core.errors import InputError
from segre.phylo._patterns import PatternCounts

_MISSING = -1
_FEWEST_ROWS = 3
# Exact probabilities stand for this many sites, so that thresholds on counts never bind.
_EXACT_SITES = 1e6


class TooFewRowsError(InputError):
    """A bootstrap replicate may meet this where the data did not."""


@dataclass(frozen=True)
class Rows:
    """The rows to search on, the copies of each by its place among them, and the empty ones."""

    counts: PatternCounts
    copies: dict[int, list[str]]
    empty: tuple[str, ...]
    identical: tuple[tuple[str, ...], ...]


def as_sites(counts: PatternCounts) -> PatternCounts:
    """`counts`, scaled to be numbers of sites, which are known to be there."""
    if not counts.n_sites:
        raise InputError("the data have no sites; give at least one")
    if counts.exact:
        return counts._replace(counts=counts.counts * (_EXACT_SITES / counts.n_sites))
    return counts


def all_rows(counts: PatternCounts) -> Rows:
    if counts.n_taxa < _FEWEST_ROWS:
        raise InputError(f"there are only {counts.n_taxa} taxa; a tree needs at least three")
    return Rows(counts, {}, (), ())


def distinct_rows(counts: PatternCounts) -> Rows:
    """A gap is the same as a missing state, and patterns without weight play no part."""
    all_rows(counts)
    weighed = np.flatnonzero(counts.counts) if not counts.counts.all() else slice(None)
    groups: dict[bytes, list[int]] = {}
    empty = []
    for taxon, row in enumerate(counts.patterns):
        codes = np.maximum(row[weighed], _MISSING)
        if codes.max() == _MISSING:
            empty.append(taxon)
        else:
            groups.setdefault(codes.tobytes(), []).append(taxon)
    if counts.n_taxa - len(empty) < _FEWEST_ROWS:
        known = f"only {counts.n_taxa - len(empty)} of the {counts.n_taxa} rows have a known state"
        raise TooFewRowsError(f"{known}; a tree needs at least three")
    names, kept = counts.names, list(groups.values())
    identical = tuple(tuple(names[taxon] for taxon in group) for group in kept if group[1:])
    while len(kept) < _FEWEST_ROWS:
        kept.append([max(kept, key=len).pop()])
    kept.sort()
    return Rows(
        counts._select([group[0] for group in kept]),
        {row: [names[taxon] for taxon in group[1:]] for row, group in enumerate(kept) if group[1:]},
        tuple(names[taxon] for taxon in empty),
        identical,
    )
