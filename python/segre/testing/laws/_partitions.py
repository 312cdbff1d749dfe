"""Laws of the partition functions of Boltzmann machines."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from segre._core.arguments import RandomState
from segre._core.arrays import Floats
from segre._core.errors import InputError
from segre.testing import reference
from segre.testing.laws._search import Function, Law, check, one_of
from segre.testing.laws._trial import Trial


def check_log_partition(
    function: Function,
    *,
    family: Literal["rbm", "ising"] = "rbm",
    spins: tuple[int, int] = (0, 1),
    max_examples: int = 50,
    rtol: float = 1e-9,
    skip: str | Iterable[str] = (),
    rng: RandomState = 0,
) -> None:
    """Check an exact log partition function.

    The laws are ``independence``, ``relabelling``, ``definition`` and ``overflow``.

    Parameters
    ----------
    family
        For ``"rbm"`` the call is ``function(weights, visible_bias, hidden_bias)``, with weights of
        shape ``(visible, hidden)``. For ``"ising"`` it is ``function(couplings, fields)``; the
        couplings J are symmetric with a zero diagonal, and a state's log weight is h·x + xᵀJx/2.
    spins
        The two values of a unit: ``(0, 1)`` or ``(-1, 1)``.
    """
    one_of(family, "family", "rbm", "ising")
    if not any(np.array_equal(spins, allowed) for allowed in [(0, 1), (-1, 1)]):
        raise InputError(f"spins is {spins!r}; give (0, 1) or (-1, 1)")

    def case(trial: Trial) -> list[Floats]:
        """The couplings, then each layer's biases."""
        if family == "rbm":
            n = trial.integer(1, 4)
            # With square weights a transposition raises no error, so they come often.
            m = trial.choice(n, trial.integer(1, 5))
            return [trial.whole_numbers(*shape) / 2 for shape in [(n, m), (n,), (m,)]]
        n = trial.integer(1, 7)
        upper = np.zeros((n, n))
        upper[np.triu_indices(n, 1)] = trial.whole_numbers(n * (n - 1) // 2) / 2
        return [upper + upper.T, trial.whole_numbers(n) / 2]

    def by_enumeration(couplings: Floats, *biases: Floats) -> float:
        if family == "rbm":
            upper = np.pad(couplings, [(0, couplings.shape[1]), (len(couplings), 0)])
            couplings = upper + upper.T
        return reference.ising_log_partition(couplings, np.concatenate(biases), spins)

    def independence(trial: Trial) -> None:
        """Without couplings, log Z is the sum of each unit's own."""
        couplings, *biases = case(trial)
        expected = np.logaddexp(*np.outer(spins, np.concatenate(biases))).sum()
        trial.equal(trial.array((), np.zeros_like(couplings), *biases), expected)

    def relabelling(trial: Trial) -> None:
        """Reordering the units, or exchanging the two layers of an RBM, changes nothing."""
        couplings, *biases = case(trial)
        expected = trial.array((), couplings, *biases)
        orders = [trial.permutation(len(bias)) for bias in biases]
        moved = [bias[order] for bias, order in zip(biases, orders, strict=True)]
        found = trial.array((), couplings[np.ix_(orders[0], orders[-1])].T, *reversed(moved))
        trial.equal(found, expected, "the second answer")

    def definition(trial: Trial) -> None:
        """Z is the sum of the weights of all states."""
        parameters = case(trial)
        trial.equal(trial.array((), *parameters), by_enumeration(*parameters))

    def overflow(trial: Trial) -> None:
        """log Z is right even where Z, or a factor of it, is beyond the range of a float."""
        scale = trial.choice(1000, 100, 30)
        parameters = [scale * values for values in case(trial)]
        trial.equal(trial.array((), *parameters), by_enumeration(*parameters), scale=scale)

    laws: list[Law] = [independence, relabelling, definition, overflow]
    check(function, laws, max_examples, rtol, skip, rng)
