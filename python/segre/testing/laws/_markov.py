"""Laws of the general Markov model on a tree."""

import math
from collections.abc import Iterable

import numpy as np

from segre._core.arguments import RandomState, as_integer
from segre._core.arrays import Floats
from segre.testing.laws._models import Model, model_on, sixteenths
from segre.testing.laws._search import Function, Law, check
from segre.testing.laws._source import Formula
from segre.testing.laws._trial import Trial
from segre.testing.reference import flatten
from segre.testing.strategies import trees


def check_leaf_tensor(
    function: Function,
    *,
    n_states: int | None = None,
    binary: bool = False,
    uniform_root: bool = False,
    max_examples: int = 50,
    rtol: float = 1e-9,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check ``function(edges, root_distribution, leaves)``, the joint distribution of the leaves.

    `edges` is ``{(parent, child): M}``, with strings for nodes, parents before their children, and
    row-stochastic ``M[parent state, child state]``. `leaves` lists every leaf, in the order of the
    result's axes. The laws are ``total_probability``, ``leaf_order``, ``marginals``, ``edge_rank``
    and ``definition``.

    Parameters
    ----------
    n_states
        The number of states of every node, up to 8. By default it is 2, 3 or 4.
    binary
        Give only trees in which every inner node has two children.
    uniform_root
        Give only uniform root distributions.
    """
    size = _state_count(n_states)

    def ask(trial: Trial, model: Model) -> Floats:
        return trial.array((len(model.root_distribution),) * len(model.leaves), *model)

    def case(trial: Trial, min_leaves: int = 2) -> tuple[Model, Floats]:
        model = _model(trial, size, binary, uniform_root, min_leaves)
        return model, ask(trial, model)

    def total_probability(trial: Trial) -> None:
        """The entries are nonnegative and sum to 1, since each row of each matrix does."""
        _, p = case(trial)
        trial.equal(p.sum(), 1, "the answer's sum")
        trial.equal(p, p.clip(min=0))

    def leaf_order(trial: Trial) -> None:
        """Reordering the leaves reorders the axes in the same way."""
        model, p = case(trial)
        order = trial.permutation(p.ndim)
        reordered = model._replace(leaves=[model.leaves[axis] for axis in order])
        trial.equal(ask(trial, reordered), p.transpose(order), "the second answer")

    def marginals(trial: Trial) -> None:
        """A leaf's distribution is the root's times the matrices on the path down to it."""
        model, p = case(trial)
        for axis, leaf in enumerate(model.leaves):
            found = np.moveaxis(p, axis, 0).reshape(len(p), -1).sum(axis=1)
            trial.equal(found, model.tensor([leaf]).value, f"the marginal of {leaf}")

    def edge_rank(trial: Trial) -> None:
        """The flattening along an edge has rank at most the number of states."""
        model, p = case(trial, min_leaves=4)
        below = {leaf: [axis] for axis, leaf in enumerate(model.leaves)}
        for parent, child in reversed(model.edges):
            below.setdefault(parent, []).extend(below[child])
            if 1 < len(below[child]) < p.ndim - 1:
                values = np.linalg.svd(flatten(p, below[child]), compute_uv=False)
                what = f"the spectrum along {parent, child}, after {len(p)} values,"
                trial.equal(values[len(p) :], 0, what)

    def definition(trial: Trial) -> None:
        """An entry sums, over the inner states, the root's chance times each M[parent, child]."""
        model, p = case(trial)
        trial.equal(p, model.tensor().value)

    laws: list[Law] = [total_probability, leaf_order, marginals, edge_rank, definition]
    check(function, laws, max_examples, rtol, skip, rng)


def check_tree_likelihood(
    function: Function,
    *,
    n_states: int | None = None,
    binary: bool = False,
    uniform_root: bool = False,
    max_examples: int = 50,
    rtol: float = 1e-9,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check ``function(edges, root_distribution, leaves, states)``, the total log-likelihood.

    `states` has a row of sites for each of `leaves`, and −1 is missing. The laws are
    ``definition``, ``missing_states``, ``many_sites`` and ``rare_sites``. The rest is as in
    `check_leaf_tensor`.
    """
    size = _state_count(n_states)

    def case(trial: Trial, lowest: int = 0) -> tuple[Model, np.ndarray, float]:
        model = _model(trial, size, binary, uniform_root)
        p, n_sites = model.tensor().value, trial.integer(1, 4)
        states = trial.generator().integers(lowest, len(p), (p.ndim, n_sites))
        cells = (tuple(slice(None) if s < 0 else s for s in site) for site in states.T)
        return model, states, sum(math.log(p[cell].sum()) for cell in cells)

    def definition(trial: Trial) -> None:
        """The log-likelihood is the sum over sites of the log of the leaf tensor's entry."""
        model, states, expected = case(trial)
        trial.equal(trial.array((), *model, states), expected)

    def missing_states(trial: Trial) -> None:
        """A missing state, −1, is summed out."""
        model, states, expected = case(trial, lowest=-1)
        trial.equal(trial.array((), *model, states), expected)

    def many_sites(trial: Trial) -> None:
        """Repeating the sites multiplies the log-likelihood, and nothing underflows."""
        model, states, expected = case(trial)
        n = 10 ** trial.integer(1, 3)
        repeated = Formula(np.tile(states, n), f"np.tile({states.tolist()}, {n})")
        trial.equal(trial.array((), *model, repeated), n * expected)

    def rare_sites(trial: Trial) -> None:
        """A site less likely than the least float has a finite logarithm, as on a large tree."""
        # Rescaling once at each node is enough if no node has more than two children.
        model = _model(trial, size, True, uniform_root, min_leaves=4)
        k = len(model.root_distribution)
        exponent = trial.choice(10, 15 if trial.allows_single_precision else 100)
        row = np.array([10.0**-exponent, *[(1 - 10.0**-exponent) / (k - 1)] * (k - 1)])
        # Whatever its parent's state, each leaf is in state 0 with this small chance.
        model.edges.update({e: np.tile(row, (k, 1)) for e in model.edges if e[1] in model.leaves})
        states = np.zeros((len(model.leaves), 1), np.int64)
        trial.equal(trial.array((), *model, states), len(states) * math.log(row[0]))

    laws: list[Law] = [definition, missing_states, many_sites, rare_sites]
    check(function, laws, max_examples, rtol, skip, rng)


def _state_count(n_states: int | None) -> int | None:
    return None if n_states is None else as_integer(n_states, "n_states", low=2, high=8)


def _model(
    trial: Trial, n_states: int | None, binary: bool, uniform_root: bool, min_leaves: int = 2
) -> Model:
    k, generator = n_states or trial.integer(2, 4), trial.generator()
    tree = trial.draw(trees(min_leaves=min_leaves, max_leaves=5, binary=binary, rooted=True))
    root = np.full(k, 1 / k) if uniform_root else sixteenths(generator, k)
    model = model_on(tree, root, lambda: sixteenths(generator, k, k))
    return model._replace(leaves=[model.leaves[at] for at in trial.permutation(len(tree.leaves))])
