"""From any kind of sequence data to site patterns."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import as_integer
from segre._core.arrays import as_buffer, as_integers, as_real
from segre._core.errors import InputError
from segre.phylo._columns import distinct_columns
from segre.phylo._taxa import Taxa, TaxonIndex, as_names
from segre.phylo.alignment import Alignment
from segre.phylo.patterns import PatternCounts, code_type

Data: TypeAlias = Alignment | PatternCounts | ArrayLike


def count_patterns(
    data: Data, taxa: Taxa | None = None, *, n_states: int | None = None
) -> PatternCounts:
    """Count the distinct columns, in memory that grows with their number.

    Parameters
    ----------
    data
        An `Alignment`, `PatternCounts`, or an ``(n_taxa, n_sites)`` array of states in which −1
        is missing. An array's taxa are named "0", "1" and so on.
    taxa
        The taxa to keep, by name or index, in the order wanted. By default all.
    n_states
        The number of states of an array: 4 by default, and never inferred from the values.

    Examples
    --------
    >>> counted = count_patterns([[0, 1, 0, 2], [0, 3, 0, -1]])
    >>> counted.labels(), counted.counts.tolist(), counted.dropped_sites
    (['0 0', '1 3', '2 ?'], [2, 1, 1], 1)
    """
    if isinstance(data, Alignment):
        data = data._counts
    if not isinstance(data, PatternCounts):
        return _count_array(data, taxa, 4 if n_states is None else n_states)
    if n_states not in (None, data.n_states):
        raise InputError(f"n_states is {n_states}, but the data have {data.n_states}; leave it out")
    return data if taxa is None else data._select(_kept(data.names, taxa))


def _count_array(data: ArrayLike, taxa: Taxa | None, n_states: int) -> PatternCounts:
    n_states = as_integer(n_states, "n_states", low=1, high=2**31 - 1)
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise InputError(f"data is {str(data)[:60]!r}; to use a file, pass read_alignment(path)")
    states = as_real(data, "data")
    if states.ndim != 2 or len(states) == 0:
        raise InputError(f"data has shape {states.shape}; give an (n_taxa, n_sites) array")
    remedy = f"states run from 0 to {n_states - 1} and -1 is missing, unless you pass n_states"
    states = as_integers(states, "data", low=-1, high=n_states - 1, remedy=remedy)
    names = as_names(None, len(states))
    if taxa is not None:
        kept = _kept(names, taxa)
        states, names = states[kept], tuple(names[taxon] for taxon in kept)

    dtype = code_type(n_states)
    unsigned = states.dtype.kind in "bu"
    if states.dtype == np.uint8 and dtype is np.int8:
        states = states.view(np.int8)
    codes = as_buffer(states, dtype, "data")
    patterns, counts = distinct_columns(codes, bounds=(0, n_states - 1) if unsigned else None)
    return PatternCounts(names, patterns, counts, "plain", n_states)


def _kept(names: tuple[str, ...], taxa: Taxa) -> list[int]:
    kept = TaxonIndex(names).positions(taxa, "taxa")
    if not kept:
        raise InputError("taxa is empty; give at least one")
    return kept
