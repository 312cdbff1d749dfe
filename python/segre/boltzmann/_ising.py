"""The Ising model."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from segre._core.arguments import draw_seed
from segre._core.arrays import Floats, Indices, as_integers, first_entry, frozen
from segre._core.errors import InputError
from segre._core.labels import as_names
from segre._core.runtime import require_memory, runtime
from segre._core.shards import Shards
from segre._native import boltzmann as native
from segre.boltzmann._inputs import Booleans, as_parameter, new_words, unpack
from segre.boltzmann._ising_chains import Chains
from segre.boltzmann._junction import JunctionTree, tree_if_quicker
from segre.boltzmann._machine import MAX_TERMS, Machine

_ROUNDING = 1e-12
_ENTRIES_AT_A_TIME = 1 << 20


class Ising(Machine):
    """An Ising model: ``p(s) ∝ exp(h·s + sᵀJs / 2)``, so each pair's coupling counts once.

    Exact answers sum over all states, or use a junction tree where the couplings are sparse.

    Parameters
    ----------
    couplings
        J: symmetric, with a zero diagonal. A SciPy sparse array is taken too.
    fields
        h.
    spins
        The two values of a spin: ``(0, 1)`` or ``(-1, 1)``. Data and samples use them.
    names
        The spins' names, by which the columns of data frames are then matched.

    Examples
    --------
    >>> pair = Ising([[0, 0.5], [0.5, 0]], [0, 0], spins=(-1, 1))
    >>> round(pair.log_partition(), 6)  # log(4 cosh 0.5)
    1.506409
    >>> pair.correlations().round(3)
    array([[1.   , 0.462],
           [0.462, 1.   ]])
    """

    __module__ = "segre.boltzmann"

    couplings: Floats
    fields: Floats

    def __init__(
        self,
        couplings: ArrayLike,
        fields: ArrayLike,
        *,
        spins: tuple[int, int] = (0, 1),
        names: Iterable[Hashable] | None = None,
    ) -> None:
        matrix, vector = as_parameter(couplings, "couplings"), as_parameter(fields, "fields")
        if vector.ndim != 1 or matrix.shape != vector.shape * 2:
            raise InputError(
                f"couplings has shape {matrix.shape} and fields {vector.shape}; "
                "give (n_spins, n_spins) and (n_spins,)"
            )
        vars(self).update(couplings=_symmetric(matrix), fields=vector, _values=as_spins(spins))
        vars(self)["names"] = as_names(names, self.n_spins)
        if self.spins[0] == -1:
            vars(self)["_offset"] = float(self.couplings.sum() / 2 - vector.sum())

    @property
    def spins(self) -> tuple[int, int]:
        return self._values

    @property
    def n_spins(self) -> int:
        return len(self.fields)

    def energy(self, x: ArrayLike) -> Floats:
        """``E(s) = −h·s − sᵀJs / 2`` for each row: ``p(s) = exp(−E(s)) / Z``."""
        return -self._log_weights_of(x)

    def means(self, *, max_terms: float | None = MAX_TERMS) -> Floats:
        """The exact ``E[sᵢ]``."""
        return self._moments(np.empty((0, 2), np.int64), max_terms)[0]

    def correlations(
        self, pairs: ArrayLike | None = None, *, max_terms: float | None = MAX_TERMS
    ) -> Floats:
        """The exact ``E[sᵢ sⱼ]``. Less the product of the means, it is the covariance.

        Parameters
        ----------
        pairs
            ``(n_pairs, 2)`` spins, to get one number for each and not the whole matrix. On a large
            sparse model coupled pairs come from one pass, and the whole matrix takes one a spin.
        """
        if pairs is None:
            require_memory(48 * self.couplings.size, "the matrix of correlations", "give pairs")
            rows, columns = np.triu_indices(self.n_spins)
            matrix = np.empty(self.couplings.shape)
            values = self._moments(np.column_stack([rows, columns]), max_terms)[1]
            matrix[rows, columns] = matrix[columns, rows] = values
            return matrix
        remedy = f"give spins from 0 to {self.n_spins - 1}"
        chosen = as_integers(pairs, "pairs", low=0, high=self.n_spins - 1, remedy=remedy)
        if chosen.size and (chosen.ndim != 2 or chosen.shape[1] != 2):
            raise InputError(f"pairs has shape {chosen.shape}; give (n_pairs, 2)")
        return self._moments(chosen.astype(np.int64).reshape(-1, 2), max_terms)[1]

    def _moments(self, pairs: Indices, max_terms: float | None) -> tuple[Floats, Floats]:
        if self._tree is None:
            self._require_reach(max_terms)
            matrix = np.empty(self.couplings.shape)
            total = native.ising_moments(runtime(), self._flat, matrix.reshape(-1))
            vars(self)["_log_partition"] = total + self._offset
            on, both_on = matrix.diagonal().copy(), matrix[*pairs.T]
        else:
            self._require_reach(max_terms, self._tree.n_passes(pairs))
            on, both_on = self._tree.chances(pairs)
        if self.spins[0] == 0:
            return on, both_on
        return 2 * on - 1, np.clip(4 * both_on - 2 * on[pairs].sum(axis=1) + 1, -1, 1)

    @cached_property
    def _tree(self) -> JunctionTree | None:
        return tree_if_quicker(self.couplings, self.fields, self.spins)

    @property
    def _n_terms(self) -> int:
        return super()._n_terms if self._tree is None else self._tree.n_terms

    def _require_reach(self, max_terms: float | None, n_sums: int = 1) -> None:
        super()._require_reach(max_terms, n_sums)
        if self._tree is not None:
            remedy = "use estimate_log_partition() or sample(method='gibbs')"
            require_memory(self._tree.n_bytes, f"the junction tree of {self!r}", remedy)

    @cached_property
    def _zero_one(self) -> tuple[Floats, Floats]:
        """The couplings and fields of the same distribution on zeros and ones."""
        if self.spins[0] == 0:
            return self.couplings, self.fields
        return 4 * self.couplings, 2 * (self.fields - self.couplings.sum(axis=1))

    @property
    def _flat(self) -> tuple[Floats, Floats]:
        return self._zero_one[0].reshape(-1), self._zero_one[1]

    @property
    def _n_observed(self) -> int:
        return self.n_spins

    @property
    def _size(self) -> tuple[int, int]:
        return self.n_spins, 1

    def _sum_shards(self, shards: Shards[Self]) -> float:
        return super()._sum_shards(shards) if self._tree is None else self._sum()

    def _sum(self) -> float:
        if self._tree is not None:
            return self._tree.field.log_partition()
        return native.ising_log_partition(runtime(), self._flat) + self._offset

    def _clamped(self, on: Booleans) -> tuple[Machine, float]:
        cut, state = len(on), self._shown(on)
        fields = self.fields[cut:] + self.couplings[cut:, :cut] @ state
        energy = state @ (self.fields[:cut] + self.couplings[:cut, :cut] @ state / 2)
        return Ising(self.couplings[cut:, cut:], fields, spins=self.spins), float(energy)

    def _log_weights(self, on: Booleans) -> Floats:
        out, step = np.empty(len(on)), max(1, _ENTRIES_AT_A_TIME // max(1, self.n_spins))
        for start in range(0, len(on), step):
            rows = self._shown(on[start : start + step]).astype(np.float64)
            out[start : start + step] = np.vecdot(rows, self.fields + rows @ self.couplings / 2)
        return out

    def _write_tensor(self, out: Floats) -> None:
        # The first axis is the highest bit of an entry's place.
        couplings, fields = (part[::-1].copy() for part in self._flat)
        native.ising_probabilities(runtime(), (couplings, fields), out)

    def _sample_exactly(self, count: int, rng: "np.random.Generator") -> Booleans:
        if self._tree is not None:
            return self._tree.field.sample(count, rng).astype(bool)
        states = new_words(count, self.n_spins)
        native.ising_sample(runtime(), self._flat, draw_seed(rng), states.reshape(-1))
        return unpack(states, self.n_spins)

    def _run_chains(self, on: Booleans, n_steps: int, rng: "np.random.Generator") -> Booleans:
        return self._annealer().sweep(on, n_steps, rng)

    def _annealer(self) -> Chains:
        return Chains(*self._zero_one)

    def __repr__(self) -> str:
        n_pairs = np.count_nonzero(self.couplings) // 2
        return f"<Ising model of {self.n_spins} spins {self.spins}, with {n_pairs} couplings>"


def as_spins(spins: Any) -> tuple[int, int]:
    for known in ((0, 1), (-1, 1)):
        with suppress(TypeError):  # pandas.NA is neither equal nor unequal.
            if np.array_equal(spins, known):
                return known
    raise InputError(f"spins is {spins!r}; give (0, 1) or (-1, 1)")


def _symmetric(couplings: Floats) -> Floats:
    """Differences of rounding between the triangles are averaged away."""
    if couplings.diagonal().any():
        entry = first_entry(couplings, np.diag(couplings.diagonal() != 0), "couplings")
        raise InputError(f"{entry}; give a zero diagonal, and put a spin's own term in fields")
    if np.array_equal(couplings, couplings.T):
        return couplings
    wrong = ~np.isclose(couplings, couplings.T, rtol=_ROUNDING, atol=_ROUNDING)
    if wrong.any():
        i, j = np.argwhere(wrong)[0]
        raise InputError(
            f"couplings[{i}, {j}] is {couplings[i, j]} and couplings[{j}, {i}] is "
            f"{couplings[j, i]}; give a symmetric matrix, such as J + J.T for a triangle J"
        )
    return frozen((couplings + couplings.T) / 2)
