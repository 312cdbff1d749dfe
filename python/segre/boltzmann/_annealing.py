"""Annealed importance sampling (Neal, 2001), forward and in reverse."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from segre._core.arguments import as_integer
from segre._core.arrays import Floats
from segre._core.results import FrozenArrays
from segre._core.runtime import require_memory
from segre._core.warn import warn
from segre.boltzmann._inputs import Booleans, Words, draw_uniform, pack

_PILOT_CHAINS, _FEWEST_RESAMPLED, _QUENCH_STEPS = 64, 256, 10
_STEP_CHOICES = 1000, 4000, 16000
# The search for enough steps ends at this share of effective chains, or this much work for a chain.
_ENOUGH, _MOST_WORK = 0.6, 2**31
# Fewer effective chains say little of the weights' variance.
_TOO_FEW = 20


@dataclass(frozen=True, eq=False)
class Estimate(FrozenArrays):
    """An annealed estimate. It is no number itself, so that it cannot pass for an exact value.

    Attributes
    ----------
    quantity
        ``"log partition function"`` or ``"log-likelihood"``.
    estimate, standard_error, interval
        The estimate, its standard error, and a 95% interval. They know only of the modes that
        some chain found.
    effective_sample_size
        How many equally weighted chains would be as precise.
    n_steps, is_reverse
        The temperatures that each chain passed, and in which direction. A forward run tends to put
        the partition function too low, and a reverse one too high.
    log_weights
        Each chain's own estimate of the log partition function.
    """

    __module__ = "segre.boltzmann"

    quantity: str
    estimate: float
    standard_error: float
    interval: tuple[float, float]
    effective_sample_size: float
    n_steps: int
    is_reverse: bool
    log_weights: Floats = field(repr=False)

    @property
    def n_chains(self) -> int:
        return len(self.log_weights)

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"<Estimate of the {self.quantity}: {self.estimate:.3f}, 95% interval {low:.3f} to "
            f"{high:.3f}, from {self.effective_sample_size:.0f} of {self.n_chains} chains>"
        )


class Annealer(Protocol):
    """A machine as annealing sees it: at β, a state weighs its true weight to the power β."""

    n_units: int
    # The multiply-adds of one step of one chain.
    cost: int

    def states_of(self, observed: Booleans, rng: "np.random.Generator") -> Words: ...

    def observed(self, states: Words, rng: "np.random.Generator") -> Booleans: ...

    def carry(self, path: Floats, states: Words, rng: "np.random.Generator") -> Floats:
        """Move `states` along `path` in place; return the chains' log importance weights."""


def anneal(
    machine: Annealer,
    starts: int | Words,
    n_steps: int | None,
    rng: "np.random.Generator",
    offset: float,
) -> Estimate:
    """Run `starts` chains forward, or run these states in reverse. `offset` is added to log Z.

    Pilot runs choose the path. Their chains are not reused, which would bias the estimate.
    """
    steps = (
        _enough_steps(machine, rng) if n_steps is None else as_integer(n_steps, "n_steps", low=1)
    )
    path = _path(machine, steps, rng)
    count = starts if isinstance(starts, int) else len(starts)
    forward = _forward(machine, count, path, rng)[0]
    _warn_if_unreliable(forward, machine, rng)
    if isinstance(starts, int):
        return _summarise(forward.log_weights + offset, steps, is_reverse=False)
    logs = machine.n_units * math.log(2) - machine.carry(path[::-1].copy(), starts, rng)
    reverse = _summarise(logs + offset, steps, is_reverse=True)
    # Reverse chains never see a mode that is rare in the model but catches forward ones.
    ends = [*reverse.interval, *(end + offset for end in forward.interval)]
    if forward.estimate + offset - reverse.estimate > 1 + 4 * forward.standard_error:
        message = "the reverse estimate is below a forward one, so samples are unlike the model's"
        warn(message, RuntimeWarning)
    return replace(reverse, interval=(min(ends), max(ends)))


def cool(machine: Annealer, count: int, n_steps: int, rng: "np.random.Generator") -> Booleans:
    """Observed states at the end of the path, resampled so that each mode has its true share."""
    n_chains = max(count, _FEWEST_RESAMPLED)
    found, states = _forward(machine, n_chains, _path(machine, n_steps, rng), rng)
    _warn_if_unreliable(found, machine, rng)
    passed = np.cumsum(np.exp(found.log_weights - found.log_weights.max()))
    # Evenly spaced draws repeat no chain more than its weight requires.
    draws = (rng.permutation(count) + rng.random()) / max(count, 1) * passed[-1]
    return machine.observed(states[np.searchsorted(passed[:-1], draws, side="right")], rng)


def _forward(
    machine: Annealer, count: int, path: Floats, rng: "np.random.Generator"
) -> tuple[Estimate, Words]:
    states = draw_uniform(count, machine.n_units, rng)
    logs = machine.n_units * math.log(2) + machine.carry(path, states, rng)
    return _summarise(logs, len(path) - 1, is_reverse=False), states


def _log_weights(machine: Annealer, states: Words, rng: "np.random.Generator") -> Floats:
    return machine.carry(np.array([0.0, 1.0]), states.copy(), rng)


def _warn_if_unreliable(found: Estimate, machine: Annealer, rng: "np.random.Generator") -> None:
    """Z is at least the weight of any states. Quenches, from all off to all on, find heavy ones."""
    states = pack(
        rng.random((_PILOT_CHAINS, machine.n_units)) < np.linspace(0, 1, _PILOT_CHAINS)[:, None]
    )
    machine.carry(np.ones(_QUENCH_STEPS + 1), states, rng)
    least = float(np.logaddexp.reduce(_log_weights(machine, np.unique(states, axis=0), rng)))
    if (gap := least - found.estimate) > 0.1 + 5 * found.standard_error:
        fault = f"the chains missed a mode, so that their log Z is at least {gap:.2g} too low"
    elif found.effective_sample_size < min(_TOO_FEW, found.n_chains / 2):
        fault = (
            f"{found.effective_sample_size:.1f} of {found.n_chains} chains are effective, too few "
            "to trust"
        )
    else:
        return
    warn(f"{fault}; give more chains or a larger n_steps", RuntimeWarning)


def _path(machine: Annealer, n_steps: int, rng: "np.random.Generator") -> Floats:
    """Inverse temperatures from 0 to 1, whose steps add about equal variance to the weights.

    The energy keeps its first spread until that can order the units, and then falls as 1/β.
    """
    require_memory(24 * n_steps, f"a path of {n_steps} steps", "give a smaller n_steps")
    spread = _log_weights(machine, draw_uniform(_PILOT_CHAINS, machine.n_units, rng), rng).std()
    bend = math.log1p(spread / math.sqrt(machine.n_units + 1)) + 1e-3
    path: Floats = np.expm1(np.linspace(0, bend, n_steps + 1))
    return path / float(path[-1])


def _enough_steps(machine: Annealer, rng: "np.random.Generator") -> int:
    for n_steps, more in itertools.pairwise(_STEP_CHOICES):
        if more * machine.cost > _MOST_WORK:
            return n_steps
        pilot = _forward(machine, _PILOT_CHAINS, _path(machine, n_steps, rng), rng)[0]
        if pilot.effective_sample_size >= _ENOUGH * _PILOT_CHAINS:
            return n_steps
    return _STEP_CHOICES[-1]


def _summarise(logs: Floats, n_steps: int, *, is_reverse: bool) -> Estimate:
    """Forward weights average to Z, and reverse ones to 1/Z."""
    from scipy.special import stdtrit

    sign = -1 if is_reverse else 1
    shift = (sign * logs).max()
    weights = np.exp(sign * logs - shift)
    estimate = sign * float(shift + np.log(weights.mean()))
    effective = float(weights.sum() ** 2 / np.square(weights).sum())
    sampling = float(weights.std(ddof=1) / weights.mean()) / math.sqrt(len(logs))
    # Where all states weigh the same, rounding is all the error there is.
    error = math.hypot(sampling, 1e-12 * max(1.0, abs(estimate)))
    # Skewed weights put the logarithm of their mean off centre; this covers the longer side.
    half = float(stdtrit(max(effective - 1, 1.0), 0.975)) * error * (1 + 2 * sampling)
    interval = estimate - half, estimate + half
    quantity = "log partition function"
    return Estimate(quantity, estimate, error, interval, effective, n_steps, is_reverse, logs)
