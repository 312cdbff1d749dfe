"""Latent trees: Markov models on trees whose leaves are the columns of a table."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segre._core.arguments import RandomState, as_integer
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre._core.labels import Names, as_names
from segre._core.stored import Stored
from segre.discrete import Identifiability, MarkovModel
from segre.discrete._observations import Observations
from segre.discrete._variables import States, as_states
from segre.graphs import Tree
from segre.latent import _responses
from segre.latent._categories import Categories
from segre.latent._responses import Layout


def leaf_names(names: Names, n_items: int) -> tuple[str, ...]:
    leaves = tuple(map(str, names or range(n_items)))
    if len(set(leaves)) < n_items or "" in leaves:
        raise InputError("some items have the same name, or none; give each its own")
    return leaves


def check_leaves(tree: Tree, leaves: tuple[str, ...]) -> None:
    if different := set(tree.leaves) ^ set(leaves):
        remedy = "name the leaves as the items are named, or by their positions if they are not"
        raise InputError(f"{min(different)!r} is only one of a leaf and an item; {remedy}")


@dataclass(frozen=True)
class LeafData:
    """Codes in the form that `MarkovModel` takes."""

    layout: Layout
    codes: NDArray[Any]
    weights: Floats

    def _observations(self) -> Observations:
        leaves = leaf_names(self.layout.names, len(self.codes))
        return Observations(leaves, self.codes, self.weights, max(self.layout.sizes))


@dataclass(frozen=True, init=False, eq=False, repr=False)
class LatentTreeModel(Stored):
    """A `MarkovModel` whose leaves are items, and whose data are rows of categories.

    Parameters
    ----------
    markov
        The tree and its matrices.
    names
        The items, in the order of the data's columns: each is a leaf, once written as text. By
        default the leaves in the tree's order or, if they are "0", "1", ..., in that order.
    states, missing
        As for `LatentClassModel`.
    """

    __module__ = "segre.latent"

    markov: MarkovModel
    _layout: Layout

    def __init__(
        self,
        markov: MarkovModel,
        *,
        names: Iterable[Hashable] | None = None,
        states: States | None = None,
        missing: Hashable = -1,
    ) -> None:
        if not isinstance(markov, MarkovModel):
            raise InputError(f"markov has type {type(markov).__name__}; give a MarkovModel")
        count, n_states = len(markov.tree.leaves), markov.n_states
        if names is None and set(markov.tree.leaves) != set(leaf_names(None, count)):
            names = markov.tree.leaves
        leaves = leaf_names(items := as_names(names, count), count)
        check_leaves(markov.tree, leaves)
        sizes = [n_states[leaf] for leaf in leaves]
        # Checked here, because a mapping must not name the leaves afresh.
        known = as_states(states, items or range(count))
        vars(self).update(markov=markov, _layout=Layout.of(sizes, known, items, missing))

    @property
    def tree(self) -> Tree:
        return self.markov.tree

    @property
    def names(self) -> Names:
        return self._layout.names

    @property
    def states(self) -> dict[Hashable, Categories]:
        """Each item's states, by its name or, without distinct names, by its position."""
        return self._layout.states

    def log_likelihood(
        self, x: Any, *, weights: ArrayLike | None = None, table: bool | None = None
    ) -> float:
        """The total over rows or a table, given as for `fit_latent_class`; −inf if impossible."""
        data = _responses.read_for(self._layout, x, weights, table)
        return self.markov.log_likelihood(LeafData(self._layout, data.codes, data.weights))

    def log_likelihoods(self, x: Any) -> Floats:
        """The log-probability of each row's answers."""
        return self.markov.log_likelihoods(self._rows(x))

    def posteriors(self, x: Any) -> dict[str, Floats]:
        """For each hidden node, the ``(n_samples, n_states)`` posterior."""
        return self.markov.posteriors(self._rows(x))

    def predict(self, x: Any) -> dict[str, NDArray[np.int32]]:
        """For each hidden node, its state in each row's most probable assignment of them all."""
        return self.markov.predict(self._rows(x))

    def sample(self, n_samples: int, rng: RandomState = None) -> Any:
        """Rows of states: a data frame if the items have names, and else an array."""
        drawn = self.markov.sample(as_integer(n_samples, "n_samples", low=0), rng)
        by_leaf = dict(zip(self.tree.leaves, drawn, strict=True))
        return self._layout.decode([by_leaf[leaf] for leaf in self._leaves])

    def tensor(self, variables: Iterable[int | str] | None = None) -> Floats:
        """The joint distribution of `variables`, by position or name; by default of all."""
        leaves = self._leaves
        return self.markov.tensor([leaves[at] for at in self._layout.find(variables)])

    def identifiability(self) -> Identifiability:
        return self.markov.identifiability()

    @property
    def _leaves(self) -> tuple[str, ...]:
        return leaf_names(self.names, len(self._layout.labels))

    def _rows(self, x: Any) -> LeafData:
        codes = self._layout.encode(x)
        return LeafData(self._layout, codes, np.ones(codes.shape[1]))

    def __repr__(self) -> str:
        n_items = len(self._layout.labels)
        return (
            f"<LatentTreeModel: {n_items} items, {len(self.markov.nodes) - n_items} hidden nodes>"
        )
