"""Noticing data whose constant sites were left out."""

from segre._core.warn import warn
from segre.phylo._alignment import Alignment
from segre.phylo._counting import Data
from segre.phylo._patterns import PatternCounts

_ENOUGH_SITES = 100


def warn_of_variable_sites_alone(data: Data, counts: PatternCounts) -> None:
    is_vcf = isinstance(data, Alignment) and data.file_format == "vcf"
    if _lacks_constant_sites(counts, is_vcf):
        warn(
            "the data seem to hold variable sites alone, which makes this method's branch lengths "
            "too long and can bias its tree; include the constant sites, or use 'svdquartets'"
        )


def _lacks_constant_sites(counts: PatternCounts, is_vcf: bool) -> bool:
    """Most sites of a gene may vary too, but then many of them have three states or more."""
    if counts.exact or counts.n_sites < (1 if is_vcf else _ENOUGH_SITES):
        return False
    codes, shares = counts.patterns, counts.counts / counts.n_sites
    n_seen = sum((codes == state).any(axis=0) for state in range(min(counts.n_states, 128)))
    constant = shares[(n_seen == 1) & (codes.max(axis=0) < counts.n_states)].sum()
    multiple = shares[n_seen > 2].sum()
    if is_vcf:
        return bool(constant < 0.5)
    # Dropping samples from a matrix of SNPs leaves some of them constant.
    is_thinned = counts.n_states > 2 and constant < 0.25 and multiple < 0.08
    return bool(is_thinned or (constant == 0 and multiple < 0.5))
