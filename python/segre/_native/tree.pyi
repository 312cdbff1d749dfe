from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segre._core.arrays import Floats, Indices
from segre._native.runtime import Runtime

__all__ = [
    "expected_counts",
    "joint_tensor",
    "log_likelihoods",
    "most_probable_states",
    "posteriors",
    "sample",
]

_Model: TypeAlias = tuple[Indices, Indices, Indices, Floats, Floats]
_Evidence: TypeAlias = tuple[NDArray[Any], NDArray[np.uintp], int, Floats]

def expected_counts(
    runtime: Runtime, model: _Model, evidence: _Evidence, weights: Floats, out: Floats
) -> float: ...
def joint_tensor(runtime: Runtime, model: _Model, nodes: Sequence[int], out: Floats) -> None: ...
def log_likelihoods(runtime: Runtime, model: _Model, evidence: _Evidence, out: Floats) -> None: ...
def most_probable_states(
    runtime: Runtime,
    model: _Model,
    evidence: _Evidence,
    nodes: Sequence[int],
    out: NDArray[np.int32],
) -> None: ...
def posteriors(
    runtime: Runtime, model: _Model, evidence: _Evidence, nodes: Sequence[int], out: Floats
) -> None: ...
def sample(runtime: Runtime, model: _Model, seed: int, out: NDArray[Any]) -> None: ...
