"""Markov models on trees, beside plain NumPy and SplitP."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from harness import Figure, peak_fma, peer, race, require_agreement
from segre._core.arrays import Floats
from segre.discrete import MarkovModel, fit_markov_model, gamma_rates
from segre.graphs import Tree
from segre.phylo import count_patterns

# Leaves and states.
TENSORS = [(12, 4), (24, 2), (15, 3), (5, 20)]
# Leaves, states, classes and sites.
LIKELIHOODS = [(100, 4, 1, 20_000), (1000, 4, 4, 2000), (100, 20, 4, 2000)]


def random_tree(n_leaves: int, rng: np.random.Generator) -> Tree:
    """Join random pairs of subtrees until one is left."""
    parents, free = [-1] * (2 * n_leaves - 1), list(range(n_leaves))
    for node in range(n_leaves, len(parents)):
        for _ in range(2):
            parents[free.pop(rng.integers(len(free)))] = node
        free.append(node)
    names = [f"t{node}" for node in range(len(parents))]
    return Tree(parents, names, lengths=rng.exponential(0.05, len(parents)))


def numpy_tensor(model: MarkovModel, leaves: list[str]) -> Floats:
    """Products of the subtrees' tables, one matrix product at the root, and a transposition."""
    arrived: dict[str, list[tuple[Floats, list[str]]]] = {}
    for (parent, child), matrix in reversed(model.edges.items()):
        message = matrix, [child]
        if child in arrived:
            (left, first), (right, second) = arrived.pop(child)
            joined = (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
            message = matrix @ joined, first + second
        arrived.setdefault(parent, []).append(message)
    (left, first), (right, second) = arrived[model.nodes[0]]
    table = ((left.T * model.root_distribution) @ right).reshape((len(left),) * len(leaves))
    return np.ascontiguousarray(table.transpose([(first + second).index(leaf) for leaf in leaves]))


def numpy_pruning(model: MarkovModel, patterns: ArrayLike, counts: Floats) -> float:
    """States by patterns, so that every operation runs along the long axis."""
    rows, logs = dict(zip(model.tree.leaves, np.asarray(patterns, np.intp), strict=True)), []
    for weight, single in zip(model.weights, model.classes, strict=True):
        below: dict[str, Floats] = {}
        scale = np.zeros(len(counts))
        for (parent, child), matrix in reversed(single.edges.items()):
            message = matrix.take(rows[child], 1) if child in rows else matrix @ below.pop(child)
            if parent in below:
                message *= below[parent]
                if message.min() < 1e-100:
                    greatest = message.max(axis=0)
                    message /= greatest
                    scale += np.log(greatest)
            below[parent] = message
        logs.append(np.log(weight * single.root_distribution @ below[model.nodes[0]]) + scale)
    return float(np.logaddexp.reduce(logs) @ counts)


def simulated_model(n_leaves: int, k: int, n_classes: int) -> MarkovModel:
    rng = np.random.default_rng(0)
    exchangeabilities, frequencies = 0.5 + rng.random(k * (k - 1) // 2), rng.dirichlet([9] * k)
    rates = gamma_rates(2, n_classes)
    return MarkovModel.gtr(random_tree(n_leaves, rng), exchangeabilities, frequencies, rates=rates)


def bench_leaf_tensor() -> Iterator[Figure]:
    for n_leaves, k in TENSORS:
        rng = np.random.default_rng(0)
        model = MarkovModel.random(random_tree(n_leaves, rng), k, rng=rng)
        leaves = rng.permutation(model.tree.leaves).tolist()
        calls = partial(model.tensor, leaves), partial(numpy_tensor, model, leaves)
        (ours, theirs, fill), answers = race(*calls, partial(np.full, k**n_leaves, 1.0), rounds=3)
        require_agreement(*answers[:2])
        yield Figure(
            f"leaf tensor {k}^{n_leaves}", ours, ("NumPy", theirs), ("a memory fill", fill)
        )


def bench_leaf_tensor_splitp() -> Iterator[Figure]:
    splitp = peer("splitp")
    newick = "((a:0.1,b:0.2):0.05,(c:0.1,(d:0.3,(e:0.1,f:0.2):0.1):0.2):0.05);"
    phylogeny, process = splitp.Phylogeny(newick), splitp.model.GTR.JukesCantor()
    (theirs,), (table,) = race(
        lambda: splitp.get_pattern_probabilities(phylogeny, process), rounds=1
    )
    (ours,), (tensor,) = race(lambda: MarkovModel.jc69(Tree.from_newick(newick)).tensor())
    patterns = map("".join, itertools.product("ACGT", repeat=6))
    require_agreement(tensor.ravel(), [table[pattern] for pattern in patterns])
    yield Figure("leaf tensor 4^6, from a tree", ours, ("SplitP", theirs))


def bench_marginal_of_a_large_tree() -> Iterator[Figure]:
    model = simulated_model(100_000, 4, 1)
    seconds = race(partial(model.tensor, model.tree.leaves[::25_000]))[0][0]
    yield Figure("4 leaves of 100,000", seconds)


def bench_likelihood() -> Iterator[Figure]:
    for n_leaves, k, n_classes, n_sites in LIKELIHOODS:
        model = simulated_model(n_leaves, k, n_classes)
        data = count_patterns(model.sample(n_sites, rng=0), n_states=k)
        baseline = partial(numpy_pruning, model, data.patterns, data.counts)
        (ours, theirs), answers = race(partial(model.log_likelihood, data), baseline)
        require_agreement(*answers)
        # Only inner edges need a matrix product: a leaf's message can be looked up.
        limit = peak_fma(2 * k * k * (n_leaves - 2) * n_classes * len(data.counts))
        name = f"likelihood {n_leaves}×{len(data.counts)}, {n_classes}×{k} states"
        yield Figure(name, ours, ("NumPy", theirs), limit)


def bench_sampling_and_fitting() -> Iterator[Figure]:
    model = simulated_model(100, 4, 1)
    (seconds,), (sites,) = race(partial(model.sample, 100_000, rng=0))
    yield Figure("sample 100×100000", seconds)
    (seconds,), (fit,) = race(
        partial(fit_markov_model, sites[:, :10_000], model.tree, rng=0), rounds=1
    )
    yield Figure("fit 100×10000", seconds, note=f"{fit.iterations} iterations, {fit.start} start")
