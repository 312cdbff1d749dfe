"""Maximum likelihood for a Markov model on a fixed tree, by expectation–maximisation."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from segre._core.arguments import RandomState, as_generator, as_integer, as_number
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.results import FrozenArrays
from segre._core.runtime import runtime
from segre._native import tree as native
from segre.discrete._markov import MarkovModel
from segre.discrete._nodes import Nodes
from segre.discrete._observations import Data, Evidence
from segre.discrete._parameters import Parameters
from segre.discrete._random import StateCounts, node_states, random_parameters
from segre.discrete._spectral import recover, tree_evidence
from segre.graphs import Tree

# An entry on its way to zero stops here, within the range of the kernels' fast arithmetic.
_FLOOR = 1e-30
# EM never leaves a zero, so a spectral start with clipped entries takes this share of a random one.
_SMOOTHING = 0.05
_EXACT = 1e-9


@dataclass(frozen=True, eq=False)
class MarkovFit(FrozenArrays):
    """The result of `fit_markov_model`.

    Attributes
    ----------
    model, log_likelihood
        The fitted model, a local maximum, and its log-likelihood.
    iterations, converged
        The number of iterations, and whether the last gained less than the tolerance.
    start
        ``"spectral"``, ``"random"`` or ``"given"``.
    history
        The log-likelihood at the start and after each iteration. It never falls.
    """

    model: MarkovModel
    log_likelihood: float
    iterations: int
    converged: bool
    start: str
    history: Floats = field(repr=False)


def fit_markov_model(
    data: Data,
    tree: Tree | None = None,
    *,
    n_states: StateCounts | None = None,
    hidden_states: StateCounts | None = None,
    n_classes: int | None = None,
    start: MarkovModel | None = None,
    tolerance: float = 1e-9,
    max_iterations: int = 1000,
    rng: RandomState = None,
) -> MarkovFit:
    """Fit every matrix, the root distribution and the class weights on a fixed tree.

    An iteration is two EM steps and, where it does better, their extrapolation (SQUAREM). Whether
    other parameters would fit as well is told by ``fit.model.identifiability()``.

    Parameters
    ----------
    data
        As for `MarkovModel.log_likelihood`.
    tree
        EM starts from `recover_markov_model` if that succeeds and is more likely than random
        matrices near the identity.
    n_states, hidden_states, n_classes
        With a tree: the states of the leaves (by default the data's own, and 4 for an array of
        states), those of the inner nodes (the fewest of any leaf), and the number of classes (1).
    start
        In place of a tree: a model to improve, whose ties and zeros are kept.
    tolerance
        Stop when an iteration gains less log-likelihood than this for each site.
    max_iterations
        Stop here regardless, with a `RuntimeWarning`.
    rng
        For the random start.
    """
    tolerance = as_number(tolerance, "tolerance")
    max_iterations = as_integer(max_iterations, "max_iterations", low=1)
    if start is not None:
        if not isinstance(start, MarkovModel):
            raise InputError(f"start has type {type(start).__name__}; give a MarkovModel")
        if any(given is not None for given in (tree, n_states, hidden_states, n_classes)):
            remedy = "leave out tree, n_states, hidden_states and n_classes"
            raise InputError(f"start has its own tree, states and classes; {remedy}")
        nodes, evidence, starts = start._nodes, start._evidence(data), {"given": start._parameters}
    elif isinstance(tree, Tree):
        nodes = Nodes(tree)
        evidence = tree_evidence(nodes, data, n_states)
        classes = as_integer(1 if n_classes is None else n_classes, "n_classes", low=1, high=10**6)
        starts = _starts(nodes, evidence, hidden_states, classes, as_generator(rng))
    else:
        raise InputError(f"tree has type {type(tree).__name__}; give a Tree, or a model as start=")
    if not (n_sites := float(evidence.weights.sum())):
        raise InputError("data has no sites; give at least one")
    _warn_of_unseen_leaves(nodes, evidence)

    steps = {name: _step(parameters, evidence) for name, parameters in starts.items()}
    chosen = max(steps, key=lambda name: steps[name].log_likelihood)
    current = steps[chosen]
    if current.log_likelihood == -math.inf:
        raise InputError("start gives some site of data no probability; give one without zeros")
    history, converged = [current.log_likelihood], False
    while not converged and len(history) <= max_iterations:
        # Only rounding can make an iteration worse.
        current = max(_iterate(current, evidence), current, key=lambda step: step.log_likelihood)
        converged = current.log_likelihood - history[-1] <= tolerance * n_sites
        history.append(current.log_likelihood)
    if not converged:
        message = f"EM did not converge in {max_iterations} iterations; raise max_iterations"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    model = MarkovModel._of(nodes, current.parameters)
    return MarkovFit(model, history[-1], len(history) - 1, converged, chosen, np.array(history))


def _warn_of_unseen_leaves(nodes: Nodes, evidence: Evidence) -> None:
    seen = np.logical_or.reduce(evidence.observations.codes >= 0, 1, where=evidence.weights > 0)
    if unseen := [nodes.tree.leaves[leaf] for leaf in np.flatnonzero(~seen[evidence.rows])]:
        names = ", ".join(map(repr, unseen[:3])) + ", ..." * (len(unseen) > 3)
        message = f"data has no state for {names}, so the edges there are undecided"
        warnings.warn(message, stacklevel=3)


def _starts(
    nodes: Nodes,
    evidence: Evidence,
    hidden_states: StateCounts | None,
    n_classes: int,
    rng: "np.random.Generator",
) -> dict[str, Parameters]:
    # Classes begin at different speeds, which is the commonest way for them to differ.
    diagonals = [0.7] if n_classes == 1 else np.linspace(0.95, 0.5, n_classes).tolist()
    drawn = random_parameters(nodes, evidence.leaf_states, hidden_states, diagonals, rng)
    hidden = set(node_states(nodes, evidence.leaf_states, hidden_states)[nodes.inner].tolist())
    if n_classes > 1 or len(nodes.leaves) < 3 or len(hidden) > 1:
        return {"random": drawn}
    (k,) = hidden
    if k > evidence.leaf_states.min() or isinstance(recovered := recover(nodes, evidence, k), str):
        return {"random": drawn}
    spectral, clipped = recovered
    share = _SMOOTHING if clipped > _EXACT else _FLOOR
    tables = (1 - share) * spectral.tables + share * drawn.tables
    return {"spectral": replace(spectral, tables=tables), "random": drawn}


class _Step(NamedTuple):
    parameters: Parameters
    log_likelihood: float
    improved: Parameters


def _step(parameters: Parameters, evidence: Evidence) -> _Step:
    counts = np.empty_like(parameters.tables)
    log_likelihood = native.expected_counts(
        runtime(), parameters.arrays, evidence.arrays, evidence.weights, counts
    )
    sums = parameters.row_sums(counts)
    # A row that was never used stays as it is.
    tables = np.divide(counts, sums, out=parameters.tables.copy(), where=sums > 0)
    np.maximum(tables, _FLOOR, out=tables, where=parameters.tables > 0)
    # A table starts with the root's one row, whose counts add up to those of its class.
    weights = sums[:, 0] / sums[:, 0].sum() if sums[:, 0].any() else parameters.weights
    return _Step(parameters, log_likelihood, replace(parameters, tables=tables, weights=weights))


def _iterate(first: _Step, evidence: Evidence) -> _Step:
    """Varadhan and Roland's squared extrapolation, falling back on plain steps."""
    second = _step(first.improved, evidence)
    points = first.parameters, second.parameters, second.improved
    # Square roots keep the extrapolated probabilities from going negative.
    a, b, c = (np.sqrt(np.append(point.tables, point.weights)) for point in points)
    slope, bend = b - a, c - 2 * b + a
    stride = math.sqrt(np.square(slope).sum() / max(np.square(bend).sum(), _FLOOR))
    shape = first.parameters.tables.shape
    for _ in range(3):
        if stride <= 1:
            break
        leap = np.square(a + 2 * stride * slope + stride**2 * bend)
        tables, weights = leap[: -shape[0]].reshape(shape), leap[-shape[0] :]
        np.maximum(tables, _FLOOR, out=tables, where=first.parameters.tables > 0)
        tables /= first.parameters.row_sums(tables)
        trial = replace(first.parameters, tables=tables, weights=weights / weights.sum())
        # One plain step damps the fast directions, in which the leap overshoots.
        settled = _step(_step(trial, evidence).improved, evidence)
        if settled.log_likelihood >= second.log_likelihood:
            return settled
        stride = (stride + 1) / 4
    return _step(second.improved, evidence)
