"""Shared data. The numbers are multiples of 1/16 or so, which narrow types hold exactly."""

import numpy as np

from segre.graphs import Tree
from segre.phylo import MarkovModel

_rng = np.random.default_rng(0)

VECTOR = np.array([1.0, 2, 3])
MATRIX = np.array([[1.0, 2, 0], [0, 1, 3]])
COVARIANCE = np.array([[4.0, 2, 1], [2, 3, 1], [1, 1, 2]])
HALVES = np.array([0.25, 0.75])
STICKY = np.array([[0.875, 0.125], [0.25, 0.75]])
FACTORS = [np.array([[7.0, 1], [1, 3]]), np.array([[3.0, 1], [1, 5]]), np.array([[2.0, 1], [1, 4]])]
#: Counts of a mixture of two classes.
TABLE = np.einsum("ir,jr,kr->ijk", *FACTORS)

#: Skewed sources, mixed along a chain.
SIGNALS = np.round(4 * _rng.exponential(size=(600, 3))).cumsum(axis=1)
#: Four noisy measures of one factor.
SCORES = np.round(4 * _rng.normal(size=(40, 1)) + 3 * _rng.normal(size=(40, 4)))
WEIGHTS = 1.0 + np.arange(40) % 3
#: Four binary answers from two classes.
BITS = (_rng.random((40, 4)) < np.resize([0.15, 0.85], (40, 1))).astype(np.int64)

TREE = Tree.from_newick("((a:0.25,b:0.125)0.5:0.25,c:0.125,d:0.25);")
OTHER_TREE = Tree.from_newick("((a,c),b,d);")
DNA_MODEL = MarkovModel.jc69(TREE)
#: In the order of the leaves.
SITES = DNA_MODEL.sample(60, rng=0).astype(np.int64)
