"""Alignments and trees to and from other libraries, each imported only when it is needed."""

from segre.compat._biopython import from_biopython, to_biopython
from segre.compat._dendropy import from_dendropy, to_dendropy

__all__ = ["from_biopython", "from_dendropy", "to_biopython", "to_dendropy"]
