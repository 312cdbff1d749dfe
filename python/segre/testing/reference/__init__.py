"""Slow, obvious versions of segre's kernels, written straight from the definitions."""

from segre.testing.reference import markov, quartet_methods, quartets, splits, tensor

__all__ = ["markov", "quartet_methods", "quartets", "splits", "tensor"]
