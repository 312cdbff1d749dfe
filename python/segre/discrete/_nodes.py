"""Naming and finding the nodes of a tree."""

from collections import Counter
from collections.abc import Iterable, Set
from functools import cached_property
from numbers import Integral
from typing import TypeAlias

from segre._core.arguments import is_iterable
from segre._core.errors import InputError
from segre._core.stored import Stored
from segre._core.wording import suggestion
from segre.graphs import Tree
from segre.graphs._preorder import subtree_sums
from segre.graphs._tree import as_tree

Node: TypeAlias = str | int


def as_name(node: object, argument: str) -> str:
    """A whole number stands for its digits."""
    if isinstance(node, bool) or not isinstance(node, str | Integral) or node == "":
        raise InputError(f"{argument} holds {node!r}; name each node by a string or whole number")
    return str(node)


class Nodes(Stored):
    """A tree's nodes in preorder, each with a label of its own."""

    def __init__(self, tree: Tree) -> None:
        self.tree = as_tree(tree)
        self.parents: list[int] = tree.parents.tolist()
        is_leaf = tree._is_leaf()
        self.leaves = [node for node, leaf in enumerate(is_leaf) if leaf]
        self.inner = [node for node, leaf in enumerate(is_leaf) if not leaf]
        uses, labels = Counter(tree.names), []
        for node, name in enumerate(tree.names):
            if not name or not (is_leaf[node] or uses[name] == 1):
                name = f"#{node}"
                while name in uses:
                    name = f"#{name}"
            labels.append(name)
        self.labels = tuple(labels)

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label: node for node, label in enumerate(self.labels)}

    @cached_property
    def sizes(self) -> list[int]:
        """The subtree of `node` is ``range(node, node + sizes[node])``."""
        return subtree_sums(self.parents, [1] * len(self))

    @cached_property
    def directions(self) -> list[int]:
        """How many of each node's edges lead to leaves."""
        n_children, leaves = Counter(self.parents), self.count_below(self.leaves)
        return [n_children[node] + (leaves[node] < leaves[0]) for node in range(len(self))]

    def count_below(self, marked: Iterable[int]) -> list[int]:
        chosen = set(marked)
        return subtree_sums(self.parents, (node in chosen for node in range(len(self))))

    def edge(self, child: int) -> tuple[str, str]:
        return self.labels[self.parents[child]], self.labels[child]

    def find(self, nodes: Node | Iterable[Node], argument: str) -> list[int]:
        """The positions of distinct nodes, in the order given; a set's are in the tree's order."""
        single = isinstance(nodes, str) or not is_iterable(nodes)
        listed: Iterable[object] = [nodes] if single else nodes  # type: ignore[assignment]
        found = [self._position(as_name(node, argument), argument) for node in listed]
        if len(set(found)) < len(found):
            repeated = self.labels[Counter(found).most_common(1)[0][0]]
            raise InputError(f"{argument} holds {repeated!r} more than once; give each once")
        return sorted(found) if isinstance(nodes, Set) else found

    def _position(self, name: str, argument: str) -> int:
        if name not in self._positions:
            hint = suggestion(name, self.labels)
            raise InputError(f"{argument} holds {name!r}, which is not in the tree; {hint}")
        return self._positions[name]
