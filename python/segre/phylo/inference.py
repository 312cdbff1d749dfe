"""From sequences to a tree."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from segre._core.arguments import RandomState, as_integer, as_list, draw_seed
from segre._core.errors import InputError
from segre._core.runtime import runtime
from segre._native import phylo as native
from segre.graphs import Tree
from segre.phylo._eriksson import eriksson_tree
from segre.phylo._species import Grouping, SpeciesMap, group_samples
from segre.phylo._taxa import TaxonIndex, listing
from segre.phylo.assembly import QuartetWeight, finish_assembly
from segre.phylo.counting import Data, count_patterns
from segre.phylo.quartets import QUARTET_METHODS, choose_method, mixture_rank
from segre.phylo.splits import split_rank

TREE_METHODS = (*QUARTET_METHODS, "eriksson")


@dataclass(frozen=True)
class QuartetCensus:
    """Counts of quartets of samples.

    Attributes
    ----------
    choice
        ``"all"``; ``"sampled"`` for every quartet of species, each from random samples; or
        ``"adaptive"`` for quartets around the edges of the tree.
    without_sites, tied
        Scored quartets that cast no vote: for want of a usable site, or by a three-way tie.
    """

    choice: str
    possible: int
    scored: int
    without_sites: int
    tied: int


@dataclass(frozen=True)
class TreeResult:
    """A tree and how it was reached.

    Attributes
    ----------
    tree, undecided_edges, unplaced, optimal
        As in `QuartetAssembly`.
    quartet_weight, quartets, rank
        The votes, their number, and the rank that flattenings were held to; ``None`` where the
        method has none.
    omitted_samples
        Samples that the species map does not list, which were left out.
    absent_samples
        Samples that the species map lists and the data do not have.
    """

    tree: Tree
    method: str
    rank: int | None = None
    quartet_weight: QuartetWeight | None = None
    quartets: QuartetCensus | None = None
    optimal: bool = False
    undecided_edges: int = 0
    unplaced: tuple[str, ...] = ()
    omitted_samples: tuple[str, ...] = ()
    absent_samples: tuple[str, ...] = ()


def infer_tree(
    data: Data,
    *,
    method: str | None = None,
    species: SpeciesMap | None = None,
    outgroup: str | Iterable[str] | None = None,
    rank: int | None = None,
    n_classes: int | None = None,
    quartets: int | Literal["all", "auto"] = "auto",
    n_states: int | None = None,
    rng: RandomState = None,
) -> TreeResult:
    """Infer a tree.

    Parameters
    ----------
    data
        An `Alignment`, `PatternCounts`, or an ``(n_taxa, n_sites)`` array of states.
    method
        One of `quartet_scores`'s, or ``"eriksson"``, which joins clusters by `split_scores` and
        takes no `species`. The default is the best method for the data, which may change between
        versions; it is now ``"svdquartets"``.
    species
        ``{sample: species}``; the leaves are then species.
    outgroup
        One leaf or several to root on. A sample stands for its species. By default the tree is
        unrooted, and written from the node beside its first taxon. If the tree scatters the
        outgroup, it is rooted on the first name, with a warning.
    rank, n_classes, n_states
        As in `quartet_scores`.
    quartets
        The most quartets of samples to score. ``"auto"`` takes all while that is cheap, and past
        that a number in proportion to the taxa, chosen around the edges of the tree.
    rng
        A seed or Generator. One seed gives one tree on any number of threads.
    """
    counts = count_patterns(data, n_states=n_states)
    if method and method not in TREE_METHODS:
        raise InputError(f"method is {method!r}; use one of {listing(TREE_METHODS, most=9)}")
    if method == "eriksson":
        if species is not None:
            remedy = f"use one of {listing(QUARTET_METHODS)}"
            raise InputError(f"method 'eriksson' takes no species; {remedy}")
        rooting = _outgroup_tips(outgroup, group_samples(counts.names, None), {})
        rank = split_rank(mixture_rank(rank, n_classes, counts.n_states), counts)
        tree, undecided = eriksson_tree(counts, rank, rooting)
        return TreeResult(tree, method, rank, undecided_edges=undecided)
    choice = choose_method(method or "svdquartets", rank, n_classes, counts)
    tips = group_samples(counts.names, species)
    rooting = _outgroup_tips(outgroup, tips, species or {})
    allowance: int | str = quartets
    if not (isinstance(quartets, str) and quartets in ("all", "auto")):
        allowance = min(as_integer(quartets, "quartets, unless 'all' or 'auto',", low=1), 2**62)
    found, how, census = native.quartet_tree(
        runtime(), counts._native(), choice, tips.members, allowance, draw_seed(rng)
    )
    assembly = finish_assembly(found, tips.names, rooting)
    return TreeResult(
        assembly.tree,
        choice.name,
        choice.rank,
        quartet_weight=assembly.weight,
        quartets=QuartetCensus(how, tips.n_quartets, *census),
        optimal=assembly.optimal,
        undecided_edges=assembly.undecided_edges,
        unplaced=assembly.unplaced,
        omitted_samples=tips.omitted,
        absent_samples=tips.absent,
    )


def _outgroup_tips(
    outgroup: str | Iterable[str] | None, tips: Grouping, species: SpeciesMap
) -> list[str]:
    """Checked before the search, so that a slip of the pen costs no time."""
    if outgroup is None:
        return []
    given = as_list(outgroup)
    named = [name if name in tips.names else species.get(str(name), name) for name in given]
    index = TaxonIndex(tips.names)
    chosen = {index.positions([name], "the outgroup")[0]: None for name in named}
    if len(chosen) == len(tips.names):
        raise InputError("the outgroup holds every taxon; leave some for the ingroup")
    return [tips.names[tip] for tip in chosen]
