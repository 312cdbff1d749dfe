"""A path diagram's likelihood, as a function of its free parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import lapack

from segre._core.arrays import Floats, Indices
from segre._core.fitting import Stopping
from segre.gaussian._matrices import block, inverse, pivoted_root, rescaled, spreads, standardised
from segre.gaussian._parameters import Entry
from segre.gaussian._scoring import Descent, Point, Tangents, likelihood_at, minimise

Mask = NDArray[np.bool]

# Of a matrix whose columns have length 1, a pivot below this is zero.
_NULL = 1e-10
# The Jacobian is probed in this many more random directions than there are parameters.
_SPARE_PROBES = 20


@dataclass(frozen=True)
class Diagram:
    """Values for all parameters, of which the masks say which are free to change."""

    coefficients: Floats
    errors: Floats
    free_coefficients: Mask
    free_errors: Mask
    observed: list[int]

    @cached_property
    def _places(self) -> tuple[tuple[Indices, ...], tuple[Indices, ...]]:
        return np.nonzero(self.free_coefficients), np.nonzero(np.triu(self.free_errors))

    @property
    def entries(self) -> list[Entry]:
        """The free parameters, in the order of `parameters`."""
        return [
            Entry(is_coefficient, row, column)
            for is_coefficient, places in zip((True, False), self._places, strict=True)
            for row, column in np.transpose(places).tolist()
        ]

    @property
    def parameters(self) -> Floats:
        return np.concatenate([self.coefficients[self._places[0]], self.errors[self._places[1]]])

    def at(self, parameters: Floats) -> "Diagram":
        coefficients, errors = self._matrices(parameters)
        return replace(self, coefficients=coefficients, errors=errors)

    def _matrices(self, parameters: Floats) -> tuple[Floats, Floats]:
        (arrows, arcs), coefficients, errors = (
            self._places,
            self.coefficients.copy(),
            self.errors.copy(),
        )
        coefficients[arrows] = parameters[: len(arrows[0])]
        errors[arcs] = errors[arcs[::-1]] = parameters[len(arrows[0]) :]
        return coefficients, errors

    def given_parents(
        self, nodes: Sequence[int], parents: Sequence[int], sample: Floats
    ) -> "Diagram":
        """The equations of `nodes` alone, with their other parents' covariance held at `sample`."""
        kept, own = np.ix_(*[[*nodes, *parents]] * 2), np.arange(len(sample)) < len(nodes)
        rows, square = own[:, None], np.outer(own, own)
        return Diagram(
            self.coefficients[kept] * rows,
            self.errors[kept] * square + sample * np.outer(~own, ~own),
            self.free_coefficients[kept] & rows,
            self.free_errors[kept] & square,
            list(range(len(sample))),
        )

    def _geometry(self, parameters: Floats) -> tuple[Floats, Tangents] | None:
        """The covariance of the observed variables, and its derivatives."""
        coefficients, errors = self._matrices(parameters)
        count, (arrows, arcs) = len(errors), self._places
        try:
            paths = np.linalg.inv(np.eye(count) - coefficients)
        except np.linalg.LinAlgError:
            return None
        seen = paths[self.observed]
        across = seen @ errors @ paths.T
        tangents = Tangents(
            np.hstack([seen, across]),
            np.concatenate([arrows[0], arcs[0]]),
            np.concatenate([arrows[1] + count, arcs[1]]),
            np.where(self._is_variance, 0.5, 1),
        )
        return across[:, self.observed], tangents

    @cached_property
    def _is_variance(self) -> Mask:
        arrows, arcs = self._places
        return np.concatenate([np.zeros(len(arrows[0]), bool), arcs[0] == arcs[1]])

    def likelihood(self, parameters: Floats, sample: Floats) -> Point | None:
        geometry = self._geometry(parameters)
        return likelihood_at(*geometry, sample) if geometry else None

    def descend(self, start: Floats, sample: Floats, stopping: Stopping) -> Descent | None:
        lower = np.where(self._is_variance, 0, -np.inf)
        return minimise(lambda theta: self.likelihood(theta, sample), start, stopping, lower)

    def identification(self) -> tuple[int, Mask]:
        """The model's dimension, and the parameters that can move while the covariance does not.

        Both are those of random values, since the estimate may be a special point.
        """
        rng, (arrows, _) = np.random.default_rng(0), self._places
        values = rng.uniform(0.5, 0.9, len(self._is_variance)) * rng.choice(
            [-1, 1], len(self._is_variance)
        )
        values[: len(arrows[0])] /= np.sqrt(self.free_coefficients.sum(axis=1))[arrows[0]]
        values[self._is_variance] = 1 + np.abs(values[self._is_variance])
        geometry = self._geometry(values)
        assert geometry, "random coefficients do not have the eigenvalue 1"
        covariance, tangents = geometry
        information = standardised(tangents.gram(np.diag(spreads(covariance) ** -2)))
        is_loose = np.zeros(len(values), bool)
        if pivoted_root(information, _NULL)[0].shape[1] == len(values):
            return len(values), is_loose
        # The information squares the Jacobian's condition, so the Jacobian has the last word.
        probes = rng.normal(size=(2, len(values) + _SPARE_PROBES, len(covariance)))
        left, right = probes / spreads(covariance) @ tangents.basis
        jacobian = left[:, tangents.first] * right[:, tangents.second]
        jacobian += left[:, tangents.second] * right[:, tangents.first]
        lengths = np.linalg.norm(jacobian, axis=0)
        root, order = linalg.qr(jacobian / np.where(lengths, lengths, 1), mode="r", pivoting=True)
        rank = int(np.count_nonzero(np.abs(np.diagonal(root)) > _NULL))
        if rank < len(values):
            null = np.linalg.solve(root[:rank, :rank], root[:rank, rank:])
            is_loose[order] = np.r_[
                np.abs(null).max(axis=1) > 1e-6, np.ones(len(values) - rank, bool)
            ]
        return rank, is_loose

    def variances(self) -> Floats:
        """Of each free parameter's estimate from one sample; NaN if the information is none."""
        unknown, geometry = np.full(len(self._is_variance), np.nan), self._geometry(self.parameters)
        if not len(unknown) or not geometry or (inner := self._inner(*geometry)) is None:
            return unknown
        information = geometry[1].gram_from(inner) / 2
        scale = spreads(information)
        root, order = pivoted_root(rescaled(information, 1 / scale), _NULL / 100)
        if not (rank := root.shape[1]):
            return unknown
        # Holding the redundant parameters still does not change the variances of identified ones.
        solved = lapack.dtrtri(root[:rank], lower=True)[0]
        is_tied = np.abs(root[rank:] @ solved).max(axis=0, initial=0) > 1e-5
        unknown[order[:rank]] = np.where(is_tied, np.nan, np.square(solved).sum(axis=0))
        unknown /= scale**2
        return unknown

    def _inner(self, covariance: Floats, tangents: Tangents) -> Floats | None:
        """The products of the basis through the precision, in closed form where they have one.

        Multiplying them out would lose every digit when variables are nearly collinear.
        """
        count, basis = len(self.errors), tangents.basis
        is_whole = len(self.observed) == count
        if (found := inverse(self.errors if is_whole else covariance)) is None:
            return None
        inner = linalg.block_diag(found[0], covariance) if is_whole else basis.T @ found[0] @ basis
        # These columns of the basis are those of the covariance.
        own = np.add(self.observed, count)
        inner[own], inner[:, own] = basis, basis.T
        return np.asarray(inner, np.float64)

    def regressed(self, joint: Floats) -> "Diagram":
        """Least squares for each equation, from a covariance of all variables, hidden or not.

        For a DAG this is the maximum. The errors' covariances are shrunk until they are possible.
        """
        coefficients = np.where(self.free_coefficients, 0, self.coefficients)
        for node in np.flatnonzero(self.free_coefficients.any(axis=1)):
            parents = np.flatnonzero(self.free_coefficients[node])
            rows = joint[parents]
            unexplained = rows[:, node] - rows @ coefficients[node]
            coefficients[node, parents] = np.linalg.solve(rows[:, parents], unexplained)
        return self.with_residuals(coefficients, joint)

    def with_residuals(self, coefficients: Floats, joint: Floats) -> "Diagram":
        """With these coefficients, and errors like the residuals that they leave."""
        residuals = np.eye(len(joint)) - coefficients
        errors = np.where(self.free_errors, residuals @ joint @ residuals.T, self.errors)
        tied = np.flatnonzero(np.count_nonzero(errors, axis=1) > 1)
        is_variance = np.eye(len(joint), dtype=bool)
        # Free covariances shrink, and then free variances grow, to make room for fixed ones.
        for attempt in range(40 if len(tied) else 0):
            if inverse(standardised(block(errors, tied)) - 0.05 * np.eye(len(tied))):
                break
            if attempt < 10:
                errors[self.free_errors & ~is_variance] *= 0.7
            else:
                errors[tied, tied] *= np.where(self.free_errors[tied, tied], 1.2, 1)
        return replace(self, coefficients=coefficients, errors=errors)
