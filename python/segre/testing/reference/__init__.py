"""Slow, obvious versions of segre's kernels, written straight from the definitions.

They do not check their input, and most take exponential time.
"""

from segre.testing.reference._boltzmann import (
    ising_log_partition,
    ising_moments,
    rbm_log_partition,
    rbm_marginals,
)
from segre.testing.reference._decompositions import mttkrp
from segre.testing.reference._distances import paralinear
from segre.testing.reference._gaussian import partial_correlation
from segre.testing.reference._graphs import all_dags, linear_covariance
from segre.testing.reference._markov import leaf_tensor, site_log_likelihoods
from segre.testing.reference._moments import cumulant, k_statistic, moment
from segre.testing.reference._quartet_methods import asaq, erik2, saq
from segre.testing.reference._quartets import pattern_tensor, svdquartets
from segre.testing.reference._splits import eriksson_splits, split_score, subflattening
from segre.testing.reference._tensor import (
    condition,
    flatten,
    hadamard,
    is_rank_one,
    marginal,
    multilinear,
    outer,
    rank_distance,
)

__all__ = [
    "all_dags",
    "asaq",
    "condition",
    "cumulant",
    "erik2",
    "eriksson_splits",
    "flatten",
    "hadamard",
    "is_rank_one",
    "ising_log_partition",
    "ising_moments",
    "k_statistic",
    "leaf_tensor",
    "linear_covariance",
    "marginal",
    "moment",
    "mttkrp",
    "multilinear",
    "outer",
    "paralinear",
    "partial_correlation",
    "pattern_tensor",
    "rank_distance",
    "rbm_log_partition",
    "rbm_marginals",
    "saq",
    "site_log_likelihoods",
    "split_score",
    "subflattening",
    "svdquartets",
]
