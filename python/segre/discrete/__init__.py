"""Distributions on finite state spaces: Markov models on trees, and their estimation."""

from segre.discrete._identifiability import Identifiability
from segre.discrete._substitution import gamma_rates
from segre.discrete.em import MarkovFit, fit_markov_model
from segre.discrete.markov import MarkovModel
from segre.discrete.spectral import MarkovRecovery, recover_markov_model

__all__ = [
    "Identifiability",
    "MarkovFit",
    "MarkovModel",
    "MarkovRecovery",
    "fit_markov_model",
    "gamma_rates",
    "recover_markov_model",
]
