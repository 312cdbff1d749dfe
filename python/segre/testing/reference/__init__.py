"""Slow, obvious versions of segre's kernels, written straight from the definitions."""
