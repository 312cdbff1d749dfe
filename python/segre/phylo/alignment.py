"""Aligned sequences, stored as their distinct columns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from segre._core.errors import InputError
from segre._core.results import FrozenArrays
from segre._native import phylo as native
from segre.discrete._observations import Observations
from segre.phylo._columns import indexed_columns
from segre.phylo._taxa import as_names
from segre.phylo.patterns import PatternCounts, spell

_UNKNOWN = -128


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Alignment(FrozenArrays):
    """Named sequences of one length.

    Parameters
    ----------
    names
        One distinct name for each sequence.
    sequences
        Letters in either case, with IUPAC ambiguity codes, ``-`` for a gap and ``?`` for missing.
    alphabet
        ``"dna"`` or ``"protein"``.

    Attributes
    ----------
    site_patterns
        For each site, the index of its column in ``count_patterns(alignment).patterns``.
    source, file_format
        The file that it was read from and its format, or ``None``.

    Examples
    --------
    >>> Alignment(["a", "b"], ["ACGU", "ac-?"]).sequences()
    ['ACGT', 'AC-N']
    """

    _counts: PatternCounts
    site_patterns: NDArray[np.uint32]
    source: str | None
    file_format: str | None

    def __init__(
        self, names: Iterable[str], sequences: Iterable[str], *, alphabet: str = "dna"
    ) -> None:
        if alphabet not in ("dna", "protein"):
            raise InputError(f"alphabet is {alphabet!r}; use 'dna' or 'protein'")
        rows = list(sequences)
        checked = as_names(names, len(rows))
        vars(self).update(
            vars(self._from_codes(checked, _encode(checked, rows, alphabet), alphabet))
        )

    @classmethod
    def _from_codes(
        cls,
        names: Iterable[str],
        codes: NDArray[np.int8],
        alphabet: str,
        *,
        source: str | None = None,
        file_format: str | None = None,
    ) -> Self:
        patterns, counts, site_patterns = indexed_columns(codes)
        n_states = native.alphabet_tables(alphabet)[0]
        alignment = object.__new__(cls)
        alignment.__setstate__(
            {
                "_counts": PatternCounts(tuple(names), patterns, counts, alphabet, n_states),
                "site_patterns": site_patterns,
                "source": source,
                "file_format": file_format,
            }
        )
        return alignment

    @property
    def names(self) -> tuple[str, ...]:
        return self._counts.names

    @property
    def alphabet(self) -> str:
        """``"dna"`` or ``"protein"``."""
        return self._counts.alphabet

    @property
    def n_taxa(self) -> int:
        return len(self.names)

    @property
    def n_sites(self) -> int:
        return len(self.site_patterns)

    def sequences(self) -> list[str]:
        """The rows in upper case, with ``-`` for a gap and ``N`` (protein: ``X``) for missing."""
        return spell((row[self.site_patterns] for row in self._counts.patterns), self.alphabet)

    def _observations(self) -> Observations:
        return replace(self._counts._observations(), site_patterns=self.site_patterns)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Alignment):
            return NotImplemented
        return (
            (self.names, self.alphabet) == (other.names, other.alphabet)
            and np.array_equal(self._counts.patterns, other._counts.patterns)
            and np.array_equal(self.site_patterns, other.site_patterns)
        )

    def __hash__(self) -> int:
        return hash((self.names, self.n_sites))

    def __repr__(self) -> str:
        size = f"{self.n_taxa} taxa, {self.n_sites} sites, {len(self._counts.counts)} patterns"
        return f"<Alignment: {self.alphabet}, {size}>"


def _encode(names: tuple[str, ...], rows: list[str], alphabet: str) -> NDArray[np.int8]:
    if not rows:
        raise InputError("sequences is empty; give at least one")
    known = native.alphabet_tables(alphabet)[1]
    table = np.array([_UNKNOWN if code is None else code for code in known], np.int8)
    encoded = []
    for name, row in zip(names, rows, strict=True):
        if not isinstance(row, str):
            raise InputError(f"the sequence of {name!r} is a {type(row).__name__}; give a string")
        if len(row) != len(rows[0]):
            lengths = f"{name!r} has {len(row)} sites and {names[0]!r} has {len(rows[0])}"
            raise InputError(f"{lengths}; align the sequences first")
        codes = table[np.frombuffer(row.encode(errors="surrogatepass"), np.uint8)]
        if (codes == _UNKNOWN).any():
            site = int(np.argmax(codes == _UNKNOWN))
            place = f"{name!r} has {row[site]!r} at site {site + 1}"
            raise InputError(f"{place}, which is not a {alphabet} character; use ? for missing")
        encoded.append(codes)
    return np.array(encoded)
