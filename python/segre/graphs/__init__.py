"""Trees and graphs, which several model families share."""

from segre.graphs.comparison import (
    consensus,
    robinson_foulds,
    robinson_foulds_matrix,
    with_support,
)
from segre.graphs.tree import Tree

__all__ = ["Tree", "consensus", "robinson_foulds", "robinson_foulds_matrix", "with_support"]
