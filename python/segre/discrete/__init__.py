"""Distributions on finite state spaces: graphical models, and Markov models on trees."""

from typing import TYPE_CHECKING

from segre._core.lazy import on_first_use
from segre.discrete._em import MarkovFit, fit_markov_model
from segre.discrete._identifiability import Identifiability
from segre.discrete._markov import MarkovModel
from segre.discrete._spectral import MarkovRecovery, recover_markov_model
from segre.discrete._substitution import gamma_rates

if TYPE_CHECKING:
    from segre.discrete._factorized import (
        FactorizedDistribution,
        JunctionTreeSize,
        MarkovRandomField,
    )
    from segre.discrete._files import read_bif, read_uai, read_uai_evidence, write_bif, write_uai
    from segre.discrete._fit_directed import fit_bayesian_network, fit_markov_chain
    from segre.discrete._fit_undirected import fit_hierarchical, fit_markov_random_field
    from segre.discrete._fitting import GraphicalFit
    from segre.discrete._independence import (
        independence_test,
        is_independent,
        learn_essential_graph,
    )
    from segre.discrete._networks import BayesianNetwork, MarkovChain
    from segre.discrete._samples import count_table
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        [
            "_factorized",
            "_networks",
            "_files",
            "_fitting",
            "_fit_directed",
            "_fit_undirected",
            "_independence",
            "_samples",
        ],
    )

__all__ = [
    "BayesianNetwork",
    "FactorizedDistribution",
    "GraphicalFit",
    "Identifiability",
    "JunctionTreeSize",
    "MarkovChain",
    "MarkovFit",
    "MarkovModel",
    "MarkovRandomField",
    "MarkovRecovery",
    "count_table",
    "fit_bayesian_network",
    "fit_hierarchical",
    "fit_markov_chain",
    "fit_markov_model",
    "fit_markov_random_field",
    "gamma_rates",
    "independence_test",
    "is_independent",
    "learn_essential_graph",
    "read_bif",
    "read_uai",
    "read_uai_evidence",
    "recover_markov_model",
    "write_bif",
    "write_uai",
]
