"""Alignments on known trees, made without segre's own models."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, stats

from harness import peer
from segre._core.arrays import Floats
from segre.graphs import Tree

States = NDArray[np.uint8]

FREQUENCIES = np.array([0.30, 0.20, 0.22, 0.28])
EXCHANGES = np.array([1.3, 4.0, 0.8, 1.1, 4.5, 1.0])
LOCUS_SITES = 100


@dataclass
class YuleTree:
    """Node 0 is the root, `children` lists parents first, and row i of the data is `tips[i]`."""

    children: dict[int, tuple[int, int]]
    tips: list[int]

    def as_tree(self) -> Tree:
        parent_of = {child: node for node, pair in self.children.items() for child in pair}
        names = {tip: str(row) for row, tip in enumerate(self.tips)}
        nodes = range(len(parent_of) + 1)
        return Tree([parent_of.get(node, -1) for node in nodes], map(names.get, nodes))


def yule_tree(n_taxa: int, rng: np.random.Generator) -> YuleTree:
    children, tips = {}, [0]
    for first in range(1, 2 * n_taxa - 1, 2):
        children[tips.pop(rng.integers(len(tips)))] = (first, first + 1)
        tips += [first, first + 1]
    return YuleTree(children, rng.permutation(tips).tolist())


def rate_matrix(frequencies: Floats, exchanges: Floats = EXCHANGES) -> Floats:
    upper = np.zeros((4, 4))
    upper[np.triu_indices(4, 1)] = exchanges
    rates = (upper + upper.T) * frequencies
    rates -= np.diag(rates.sum(axis=1))
    scaled: Floats = rates / -(frequencies @ np.diag(rates))
    return scaled


def gamma_speeds(n_classes: int, shape: float = 0.5) -> Floats:
    """Equally likely rates from a gamma distribution."""
    speeds = stats.gamma.ppf((np.arange(n_classes) + 0.5) / n_classes, shape)
    return np.asarray(speeds / speeds.mean())


@dataclass(frozen=True)
class Process:
    """GTR with gamma rates. With `gc_targets`, each edge draws one of them, and its own rates."""

    mean_length: float = 0.05
    gamma_shape: float = 0.5
    gc_targets: tuple[float, ...] = ()

    def edge(self, rng: np.random.Generator) -> Floats:
        """The rates of one edge, times its length."""
        rates = rate_matrix(FREQUENCIES)
        if self.gc_targets:
            gc = rng.choice(self.gc_targets)
            target = np.array([1 - gc, gc, gc, 1 - gc]) / 2
            rates = rate_matrix(target, EXCHANGES * rng.lognormal(0, 0.5, 6))
        return rates * (rng.exponential(self.mean_length) + 0.1 * self.mean_length)


UNIFORM, DRIFT = Process(), Process(0.12, gc_targets=(0.15, 0.85))


def one_gene(
    tree: YuleTree, n_sites: int, rng: np.random.Generator, process: Process = UNIFORM
) -> States:
    speeds = gamma_speeds(8, process.gamma_shape)
    speed_class = rng.integers(len(speeds), size=n_sites)
    states = {0: rng.choice(4, n_sites, p=FREQUENCIES).astype(np.uint8)}
    for node, pair in tree.children.items():
        above = states.pop(node)
        for child in pair:
            steps = linalg.expm(process.edge(rng) * speeds[:, None, None]).cumsum(axis=2)
            passed = rng.random((n_sites, 1)) > steps[speed_class, above, :3]
            states[child] = passed.sum(axis=1, dtype=np.uint8)
    return np.array([states[tip] for tip in tree.tips])


def coalescent(tree: YuleTree, n_sites: int, rng: np.random.Generator) -> States:
    """Unlinked loci under the multispecies coalescent, with splits about 0.5 units apart."""
    msprime, size = peer("msprime"), 100_000
    demography, age = msprime.Demography(), dict.fromkeys(tree.tips, 0.0)
    for node in [*tree.tips, *tree.children]:
        demography.add_population(name=f"n{node}", initial_size=size)
    for node, pair in reversed(tree.children.items()):
        age[node] = max(age[child] for child in pair) + size * 0.5 * (rng.exponential(0.9) + 0.1)
        derived = [f"n{child}" for child in pair]
        demography.add_population_split(age[node], derived=derived, ancestral=f"n{node}")
    demography.sort_events()
    genes = msprime.sim_ancestry(
        {f"n{tip}": 1 for tip in tree.tips},
        demography=demography,
        ploidy=1,
        sequence_length=LOCUS_SITES,
        num_replicates=n_sites // LOCUS_SITES,
        random_seed=rng.integers(1, 2**31),
    )
    model, loci = msprime.GTR(EXCHANGES, FREQUENCIES), []
    for gene in genes:
        seed = rng.integers(1, 2**31)
        mutated = msprime.sim_mutations(gene, rate=5e-8, model=model, random_seed=seed)
        locus = np.tile(rng.choice(4, LOCUS_SITES, p=FREQUENCIES), (len(tree.tips), 1))
        for variant in mutated.variants(alleles=tuple("ACGT")):
            locus[:, int(variant.site.position)] = variant.genotypes
        loci.append(locus.astype(np.uint8))
    return np.hstack(loci)


def simulated_gene(n_taxa: int, n_sites: int) -> States:
    rng = np.random.default_rng(0)
    return one_gene(yule_tree(n_taxa, rng), n_sites, rng)
