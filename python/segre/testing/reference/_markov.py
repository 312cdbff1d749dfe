"""Markov models on trees, by listing every history: a class, and a state for each node."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arrays import Floats
from segre.discrete import MarkovModel


def histories(model: MarkovModel, site: ArrayLike | None = None) -> Floats:
    """The probability of each history: an axis for the class, then one for each of `model.nodes`.

    With a `site`, which has a state or −1 for each leaf, histories that contradict it get zero.
    """
    sizes = list(model.n_states.values())
    table = np.empty((len(model.weights), *sizes))
    for index, single in enumerate(model.classes):
        edges, root = single.edges, single.root_distribution
        for states in itertools.product(*map(range, sizes)):
            at = dict(zip(model.nodes, states, strict=True))
            steps = math.prod(m[at[parent], at[child]] for (parent, child), m in edges.items())
            table[(index, *states)] = model.weights[index] * root[states[0]] * steps
    if site is not None:
        for leaf, state in zip(model.tree.leaves, np.asarray(site), strict=True):
            if state >= 0:
                by_state = np.moveaxis(table, 1 + model.nodes.index(leaf), 0)
                by_state[np.arange(len(by_state)) != state] = 0
    return table


def leaf_tensor(
    model: MarkovModel, leaves: Sequence[str] | None = None, site: ArrayLike | None = None
) -> Floats:
    """The joint probability of each state of `leaves`, and of `site` if it is given."""
    leaves = model.tree.leaves if leaves is None else leaves
    table, kept = histories(model, site), [1 + model.nodes.index(leaf) for leaf in leaves]
    moved = np.moveaxis(table, kept, range(len(kept)))
    return np.asarray(moved.sum(axis=tuple(range(len(kept), table.ndim))))


def site_log_likelihoods(model: MarkovModel, data: ArrayLike) -> Floats:
    """By pruning in logarithms, which is slow but serves any size of tree."""
    rows = dict(zip(model.tree.leaves, np.asarray(data), strict=True))
    n_sites, by_class = np.shape(data)[1], []
    with np.errstate(divide="ignore"):
        for weight, single in zip(model.weights, model.classes, strict=True):
            below = {node: np.zeros((n_sites, k)) for node, k in model.n_states.items()}
            for leaf, row in rows.items():
                seen = row[:, None]
                below[leaf] += np.log((seen < 0) | (seen == np.arange(below[leaf].shape[1])))
            for (parent, child), matrix in reversed(single.edges.items()):
                below[parent] += np.logaddexp.reduce(np.log(matrix) + below[child][:, None], axis=2)
            at_root = below[model.nodes[0]] + np.log(weight * single.root_distribution)
            by_class.append(np.logaddexp.reduce(at_root, axis=1))
    return np.asarray(np.logaddexp.reduce(by_class, axis=0))
