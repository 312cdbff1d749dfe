"""From alignments to trees, by site-pattern tensors and the ranks of their flattenings."""

from segre.phylo.alignment import Alignment
from segre.phylo.counting import count_patterns
from segre.phylo.patterns import Flattening, PatternCounts

__all__ = ["Alignment", "Flattening", "PatternCounts", "count_patterns"]
