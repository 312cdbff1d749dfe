"""`boltzmann`."""

import numpy as np

from segre import boltzmann
from segre.boltzmann import RBM, Ising

from ..calls import Made, call, queries, records
from .data import BITS, HALVES, MATRIX, VECTOR

NAMES, ROWS = ["a", "b", "c"], BITS[:, :3]
COUPLINGS = np.array([[0, 0.5, 0], [0.5, 0, -0.25], [0, -0.25, 0]])
MACHINE, SPINS = RBM(MATRIX.T / 8, -VECTOR / 4, HALVES), Ising(COUPLINGS, VECTOR / 4)


def _shared(model):
    return [
        call(model.estimate_log_likelihood, ROWS, n_chains=64, n_steps=10),
        call(model.estimate_log_partition, n_chains=64, n_steps=10),
        call(model.estimate_log_partition_reverse, model.sample(64, rng=0), n_steps=10),
        call(model.gibbs, ROWS),
        call(model.log_likelihood, ROWS),
        call(model.log_likelihoods, ROWS),
        call(model.log_partition),
        call(model.sample, 64, method="gibbs", n_steps=10),
    ]


CALLS = [
    call(RBM, MATRIX.T, VECTOR, HALVES, names=NAMES),
    call(RBM.from_sklearn, Made(MACHINE.to_sklearn)),
    call(MACHINE.free_energy, ROWS),
    call(MACHINE.gradient, ROWS),
    call(MACHINE.hidden_probabilities, ROWS),
    call(MACHINE.marginals),
    call(MACHINE.to_sklearn),
    call(MACHINE.visible_probabilities, BITS[:, :2]),
    call(Ising, COUPLINGS, VECTOR, names=NAMES),
    call(SPINS.correlations, np.array([[0, 1], [0, 2]])),
    call(SPINS.energy, ROWS),
    call(SPINS.means),
    call(boltzmann.fit_ising, ROWS, [(0, 1), (1, 2)], penalty=0.5, tolerance=1e-4),
    call(boltzmann.fit_rbm, ROWS, 1, penalty=0.5, tolerance=1e-2),
    call(boltzmann.fit_rbm_pcd, ROWS, 2, n_epochs=2),
    *_shared(MACHINE),
    *_shared(SPINS),
    *queries(MACHINE, SPINS),
    *records(MACHINE.marginals(), MACHINE.estimate_log_partition(n_steps=10, rng=0)),
    *records(boltzmann.fit_ising(ROWS)),
]
