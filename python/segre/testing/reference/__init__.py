"""Slow, obvious versions of segre's kernels, written straight from the definitions."""

from segre.testing.reference import tensor

__all__ = ["tensor"]
