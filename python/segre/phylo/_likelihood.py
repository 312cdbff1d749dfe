"""The search under a mixture of general Markov classes, and what it fits."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segre._core.arrays import Floats, Indices, allocate
from segre._core.results import FrozenArrays
from segre._core.runtime import runtime
from segre._native import phylo as native
from segre.discrete import MarkovModel
from segre.discrete._nodes import Nodes
from segre.discrete._parameters import Parameters
from segre.graphs import Tree
from segre.graphs._preorder import preorder
from segre.phylo._rows import Rows
from segre.phylo._wiring import NO_EDGE, annotated, as_joins, named_nodes, tree_of

if TYPE_CHECKING:
    from segre._native.phylo import Searched

_RESAMPLE_SIZE = 2  # As in the kernel.


class EdgeContest(NamedTuple):
    """An inner edge against the two other ways to join the four subtrees around it.

    Attributes
    ----------
    leaves
        A leaf a, b, c, d from each subtree; the edge parts ab from cd.
    support
        The share of resamples of the sites in which it beats both.
    alternatives
        The tree's log-likelihood with ac|bd and with ad|bc in its place. The five edges are fitted
        again, and the change in their prior counts too.
    """

    leaves: tuple[str, str, str, str]
    length: float
    support: float
    alternatives: tuple[float, float]


EdgeContest.__module__ = "segre.phylo"


@dataclass(frozen=True, eq=False)
class _Process(FrozenArrays):
    """The kernel's parameters, from which the far larger model is built if it is wanted."""

    parents: Indices
    names: tuple[str | None, ...]
    edge_above: Indices
    generators: NDArray[np.float32]
    root_distributions: Floats


@dataclass(frozen=True)
class LikelihoodFit(FrozenArrays):
    """What ``method="markov"`` fitted.

    Attributes
    ----------
    log_likelihood
        Of the data under `model`.
    composition_pvalue
        That of the hypothesis that all taxa have one composition: the least among some pairs of
        taxa by Stuart's test, times the number of pairs.
    composition_strength, exchange_strength
        How hard an edge's rates into each state, and its single rates, are pulled toward the shared
        process: as hard as by so many substitutions that follow it. Infinity means that held-out
        sites gave no reason to stray.
    class_rates, class_weights
        The relative speed and the probability of each class of sites.
    gamma_shape
        Of the distribution that the classes slice; ``None`` past 100 taxa, where the classes are a
        fixed grid of speeds with free weights.
    edges
        The contest of each inner edge, but for those above identical sequences.
    converged
        Whether the search ended because no move was left.
    """

    __module__ = "segre.phylo"

    log_likelihood: float
    composition_pvalue: float
    composition_strength: float
    exchange_strength: float
    class_rates: Floats = field(repr=False, compare=False)
    class_weights: Floats = field(repr=False, compare=False)
    gamma_shape: float | None
    edges: tuple[EdgeContest, ...] = field(repr=False)
    converged: bool
    _process: _Process = field(repr=False, compare=False)

    @property
    def composition_differs(self) -> bool:
        """Whether `composition_pvalue` is below 0.01."""
        return self.composition_pvalue < 0.01

    @cached_property
    def model(self) -> MarkovModel:
        """The mixture, on the tree made binary and rooted near its centre.

        Its leaves are not in the data's order, so give it named data: for an array of states,
        ``count_patterns(states)``.
        """
        process = self._process
        n_classes, k = process.root_distributions.shape
        n_edges = len(process.generators) // k**2
        what = f"a model of {n_edges} edges and {n_classes} classes"
        tables = allocate((n_classes, k + (n_edges + 1) * k**2), what, "use the tree alone")
        tables[:, :k], tables[:, k + n_edges * k**2 :] = process.root_distributions, np.eye(k).flat
        for table, rate in zip(tables, self.class_rates.tolist(), strict=True):
            native.class_matrices(runtime(), process.generators, k, rate, table[k:][: -(k**2)])
        # Rows that were set aside hang by the identity, which is the last matrix.
        matrix_of = 1 + np.where(process.edge_above == NO_EDGE, n_edges, process.edge_above)
        matrix_of = matrix_of[preorder(process.parents.tolist())]
        matrix_of[0] = 0
        shapes = np.array([(1, k), *[(k, k)] * matrix_of.max()])
        tables = np.ascontiguousarray(tables[:, : shapes.prod(axis=1).sum()])
        tree = Tree(process.parents, process.names)
        parameters = Parameters(tree.parents, matrix_of, shapes, tables, self.class_weights)
        return MarkovModel._of(Nodes(tree), parameters)


def markov_tree(
    rows: Rows,
    given: Tree | None,
    is_fixed: bool,
    settings: tuple[int, tuple[float, float] | None, object],
) -> tuple[Tree, LikelihoodFit]:
    """`settings` are the seed, the strengths if they are known, and a journal if there is one."""
    counts = rows.counts
    joins = None if given is None else as_joins(given, counts.names)
    start = None if joins is None else (joins.pairs, joins.is_filler, is_fixed)
    found = native.markov_tree(runtime(), counts._native(), start, settings)
    lengths = np.array(found["lengths"])
    # Identical rows stay together in a resample that draws any of the changes above them.
    of_copies = -np.expm1(-lengths[: counts.n_taxa] * _RESAMPLE_SIZE * counts.n_sites)
    support = np.append(of_copies, [contest[2] for contest in found["contests"]])
    if given is not None and joins is not None and is_fixed:
        support[: counts.n_taxa] = np.nan
        tree = annotated(given, joins, lengths, support)
        fit = _as_fit(found, rows, joins.is_filler)
    else:
        tree = tree_of(np.array(found["ends"]), rows, lengths, support)
        fit = _as_fit(found, rows, [False] * len(lengths))
    return tree, fit


def _as_fit(found: "Searched", rows: Rows, is_filler: list[bool]) -> LikelihoodFit:
    names, score = rows.counts.names, found["log_likelihood"]
    edges = tuple(
        EdgeContest(
            (names[a], names[b], names[c], names[d]),
            found["lengths"][edge],
            support,
            (score - first, score - second),
        )
        for edge, ((a, b, c, d), (first, second), support) in enumerate(
            found["contests"], len(names)
        )
        if not is_filler[edge]
    )
    parents, labels, edge_above = named_nodes(np.array(found["model_ends"]), rows)
    roots = np.reshape(found["root_distributions"], (-1, rows.counts.n_states))
    process = _Process(
        np.append(parents, np.full(len(rows.empty), parents.argmin())),
        (*labels, *rows.empty),
        np.append(edge_above, np.full(len(rows.empty), NO_EDGE)),
        found["generators"],
        roots / roots.sum(axis=1, keepdims=True),
    )
    classes = np.array(found["class_rates"]), np.array(found["class_weights"])
    shape, converged = found["gamma_shape"], found["converged"]
    p_value = native.composition_p_value(runtime(), rows.counts._native())
    return LikelihoodFit(
        score, p_value, *found["strengths"], *classes, shape, edges, converged, process
    )
