"""Running the replicates of a bootstrap."""

from contextlib import closing
from functools import partial

import numpy as np

from segre._core.arguments import draw_seed
from segre._core.runtime import require_memory
from segre.graphs import Tree
from segre.phylo._resampling import Sample
from segre.phylo._searches import Search, Venue

# Taxa times patterns. Side by side, each replicate takes the memory of a whole search.
_LARGEST_SIDE_BY_SIDE = 2 * 10**6
_BYTES_PER_LEAF = 100


def require_room(n_replicates: int, n_leaves: int) -> None:
    what = f"keeping {n_replicates:,} trees of {n_leaves:,} leaves"
    require_memory(n_replicates * (_BYTES_PER_LEAF * n_leaves + 3000), what, "ask for fewer")


def replicate_trees(
    search: Search, n_replicates: int, seed: int, n_cells: int, venue: Venue
) -> tuple[Tree, ...]:
    keys, checkpoint = [f"replicate/{number}" for number in range(n_replicates)], venue.checkpoint
    trees = {key: Tree(**kept) for key in keys if checkpoint and (kept := checkpoint.get(key))}
    tasks = {
        key: partial(_replicate, search, seed, number)
        for number, key in enumerate(keys)
        if key not in trees
    }
    are_small = n_cells <= _LARGEST_SIDE_BY_SIDE
    with closing(venue.shards.run("bootstrap", tasks, are_small=are_small)) as results:
        for key, tree in results:
            trees[key] = tree
            if checkpoint:
                arrays = {"parents": tree.parents, "lengths": tree.lengths}
                checkpoint.put(
                    key, {"names": tree.names} | {k: a.tolist() for k, a in arrays.items()}
                )
    return tuple(trees[key] for key in keys)


def _replicate(search: Search, seed: int, number: int, sample: Sample) -> Tree:
    rng = np.random.default_rng([seed, number])
    tree = search.decided_tree(sample.replicate(rng), draw_seed(rng))
    return Tree(tree.parents, tree.names, lengths=tree.lengths)
