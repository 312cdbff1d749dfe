"""Rooting an inferred tree."""

import math
from collections.abc import Iterable, Sequence

from segre._core.arguments import as_list
from segre._core.errors import InputError
from segre._core.warn import warn
from segre.graphs import Tree
from segre.phylo._species import SpeciesMap
from segre.phylo._taxa import TaxonIndex


def outgroup_tips(
    outgroup: str | Iterable[str] | None, leaves: Sequence[str], species: SpeciesMap
) -> list[str]:
    """Checked before the search, so that a slip of the pen costs no time."""
    if outgroup is None:
        return []
    given = as_list(outgroup)
    named = [
        name if isinstance(name, str) and name in leaves else species.get(str(name), name)
        for name in given
    ]
    index = TaxonIndex(leaves)
    chosen = {index.positions([name], "the outgroup")[0]: None for name in named}
    if len(chosen) == len(leaves):
        raise InputError("the outgroup holds every taxon; leave some for the ingroup")
    return [leaves[tip] for tip in chosen]


def rooted(tree: Tree, outgroup: Sequence[str], unplaced: Sequence[str] = ()) -> Tree:
    """`tree` rooted on `outgroup`, if there is one, with the `unplaced` taxa hung from its base."""
    placed, base = [name for name in outgroup if name not in unplaced], 0
    # Rooting comes first, so that an unplaced taxon never falls among the outgroup.
    if 0 < len(placed) < len(tree.leaves):
        tree = _rooted_if_need_be_on_one(tree, placed)
        # A third branch at the root would show a split that nothing supports.
        parents = tree.parents.tolist()
        base = max((node for node in parents if node > 0 and parents[node] == 0), default=0)
    if not unplaced:
        return tree
    length = math.nan if all(map(math.isnan, tree.lengths)) else 0.0
    return Tree(
        [*tree.parents, *[base] * len(unplaced)],
        [*tree.names, *unplaced],
        lengths=[*tree.lengths, *[length] * len(unplaced)],
        support=[*tree.support, *[math.nan] * len(unplaced)],
    )


def _rooted_if_need_be_on_one(tree: Tree, outgroup: list[str]) -> Tree:
    """The search is not thrown away because its result scatters the outgroup."""
    try:
        return tree.rooted(outgroup)
    except InputError:
        message = f"the outgroup is not one side of the tree, so it is rooted on {outgroup[0]!r}"
        warn(message)
        return tree.rooted(outgroup[0])
