"""Trees and graphs, which several model families share."""

from segre.graphs.tree import Tree

__all__ = ["Tree"]
