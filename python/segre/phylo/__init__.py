"""From alignments to trees, by site-pattern tensors and the ranks of their flattenings."""

from segre.discrete import MarkovModel
from segre.graphs import Tree
from segre.phylo.alignment import Alignment
from segre.phylo.assembly import QuartetAssembly, QuartetWeight, assemble_quartets
from segre.phylo.counting import count_patterns
from segre.phylo.files import read_alignment, read_species, read_tree
from segre.phylo.inference import QuartetCensus, TreeResult, infer_tree
from segre.phylo.patterns import Flattening, PatternCounts
from segre.phylo.quartets import QuartetScores, quartet_scores
from segre.phylo.splits import WindowScores, split_scores, subflattening, window_split_scores

__all__ = [
    "Alignment",
    "Flattening",
    "MarkovModel",
    "PatternCounts",
    "QuartetAssembly",
    "QuartetCensus",
    "QuartetScores",
    "QuartetWeight",
    "Tree",
    "TreeResult",
    "WindowScores",
    "assemble_quartets",
    "count_patterns",
    "infer_tree",
    "quartet_scores",
    "read_alignment",
    "read_species",
    "read_tree",
    "split_scores",
    "subflattening",
    "window_split_scores",
]
