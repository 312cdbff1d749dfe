"""From a set of directed edges to a tree."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from segre._core.errors import InputError
from segre.discrete._nodes import as_name
from segre.graphs import Tree


def tree_of_edges(edges: Mapping[Any, ArrayLike]) -> tuple[Tree, list[ArrayLike]]:
    """The tree, and the matrix above each of its nodes but the root."""
    if not isinstance(edges, Mapping) or not edges:
        given = "empty" if isinstance(edges, Mapping) else f"a {type(edges).__name__}"
        raise InputError(f"edges is {given}; give {{(parent, child): matrix}}")
    parent_of: dict[str, str] = {}
    matrix_above: dict[str | None, ArrayLike] = {}
    for edge, matrix in edges.items():
        if not isinstance(edge, tuple) or len(edge) != 2:
            raise InputError(f"edges has the key {edge!r}; give (parent, child) pairs")
        parent, child = as_name(edge[0], "edges"), as_name(edge[1], "edges")
        if child in parent_of:
            raise InputError(
                f"the edges {(parent_of[child], child)} and {(parent, child)} both lead to "
                f"{child!r}; give a tree, with each edge pointing away from the root"
            )
        parent_of[child], matrix_above[child] = parent, matrix

    _refuse_cycles(parent_of)
    roots = [name for name in dict.fromkeys(parent_of.values()) if name not in parent_of]
    if len(roots) > 1:
        raise InputError(
            f"edges is a forest of {len(roots)} trees, with roots such as {roots[0]!r} and "
            f"{roots[1]!r}; join them under one root"
        )
    names = [*roots, *parent_of]
    position = {name: node for node, name in enumerate(names)}
    tree = Tree([-1, *(position[parent] for parent in parent_of.values())], names)
    return tree, [matrix_above[name] for name in tree.names[1:]]


def _refuse_cycles(parent_of: dict[str, str]) -> None:
    walk_of: dict[str, int] = {}
    for walk, node in enumerate(parent_of):
        while node in parent_of and node not in walk_of:
            walk_of[node], node = walk, parent_of[node]
        if walk_of.get(node) == walk:
            raise InputError(f"the edge {(parent_of[node], node)} lies on a cycle; give a tree")
