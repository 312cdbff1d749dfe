"""Hypothesis strategies for aligned sequences."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from hypothesis.extra.numpy import arrays
from numpy.typing import NDArray

from segre.discrete import MarkovModel
from segre.phylo import Alignment
from segre.testing.strategies._arguments import (
    SEEDS,
    Count,
    between,
    built,
    drawn_count,
    drawn_instance,
)
from segre.testing.strategies._markov import markov_models

_STATES = {"dna": "ACGT", "protein": "ARNDCQEGHILKMFPSTWYV"}
_AMBIGUOUS = {"dna": "RYSWKMBDHV", "protein": "BZJ"}


def state_arrays(
    *,
    min_taxa: int = 4,
    max_taxa: int = 8,
    min_sites: int = 1,
    max_sites: int = 200,
    n_states: Count = 4,
    missing: bool = True,
) -> st.SearchStrategy[NDArray[np.int64]]:
    """Arrays of shape ``(n_taxa, n_sites)``, with −1 for a missing state if `missing`.

    Some have a few odd entries in a constant background, and others enough distinct columns to
    fill a flattening. Examples shrink towards few taxa, few sites and state 0.
    """
    taxa, sites = (
        between(min_taxa, max_taxa, "taxa"),
        between(min_sites, max_sites, "sites", least=0),
    )
    lowest = -1 if missing else 0

    @st.composite
    def build(draw: st.DrawFn) -> NDArray[np.int64]:
        k, shape = drawn_count(draw, n_states, "n_states"), (draw(taxa), draw(sites))
        if not draw(st.booleans()):
            return draw(arrays(np.int64, shape, elements=st.integers(lowest, k - 1)))
        # Hypothesis cannot draw thousands of entries one by one.
        rng = np.random.default_rng(draw(SEEDS))
        changed = rng.random(shape) < draw(st.sampled_from([0.1, 0.4, 1.0]))
        common = rng.integers(k, size=shape[1])
        return np.where(changed, rng.integers(lowest, k, shape), common)

    return build()


def alignments(
    *,
    min_taxa: int = 4,
    max_taxa: int = 8,
    min_sites: int = 1,
    max_sites: int = 200,
    alphabet: str = "dna",
    missing: bool = True,
    ambiguous: bool = True,
) -> st.SearchStrategy[Alignment]:
    """Alignments of taxa ``t0``, ``t1`` and so on, which shrink as `state_arrays` do.

    `missing` allows gaps and missing characters, and `ambiguous` allows ambiguity codes.
    """
    if alphabet not in _STATES:
        raise InvalidArgument(f"alphabet is {alphabet!r}; use 'dna' or 'protein'")
    letters = _STATES[alphabet] * 3 + "-?" * missing + _AMBIGUOUS[alphabet] * ambiguous

    def spell(indices: NDArray[np.int64]) -> st.SearchStrategy[Alignment]:
        rows = ["".join(letters[index] for index in row) for row in indices.tolist()]
        names = [f"t{taxon}" for taxon in range(len(rows))]
        return st.builds(Alignment, st.just(names), st.just(rows), alphabet=st.just(alphabet))

    return state_arrays(
        min_taxa=min_taxa,
        max_taxa=max_taxa,
        min_sites=min_sites,
        max_sites=max_sites,
        n_states=len(letters),
        missing=False,
    ).flatmap(spell)


@st.composite
def evolved_alignments(
    draw: st.DrawFn,
    model: MarkovModel | st.SearchStrategy[MarkovModel] | None = None,
    *,
    min_sites: int = 1,
    max_sites: int = 200,
) -> Alignment:
    """DNA sampled from `model`, by default one of the well-conditioned `markov_models`.

    The taxa are ``model.tree.leaves``. Examples shrink towards a small model and few sites.
    """
    n_sites = draw(between(min_sites, max_sites, "sites"))
    models = markov_models(well_conditioned=True) if model is None else model
    chosen = drawn_instance(draw, models, "model", MarkovModel)
    leaves = chosen.tree.leaves
    if any(chosen.n_states[leaf] != 4 for leaf in leaves):
        raise InvalidArgument(f"model is {chosen!r}; give one with 4 states at each leaf")
    states = chosen.sample(n_sites, rng=draw(SEEDS))
    rows = ["".join(_STATES["dna"][state] for state in row) for row in states]
    return built(draw, Alignment, leaves, rows)
