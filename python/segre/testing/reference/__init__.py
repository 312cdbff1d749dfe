"""Slow, obvious versions of segre's kernels, written straight from the definitions."""

from segre.testing.reference import markov, quartets, splits, tensor

__all__ = ["markov", "quartets", "splits", "tensor"]
