"""Hypothesis strategies for the objects of algebraic statistics."""
