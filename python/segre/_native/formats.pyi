from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from segre._native.runtime import Runtime

__all__ = ["read_alignment", "read_newick", "read_species", "read_tree"]

# Parents, names, lengths and support.
_Nodes: TypeAlias = tuple[
    NDArray[np.int64], list[str | None], NDArray[np.float64], NDArray[np.float64]
]

# Names, alphabet, codes, format and warnings.
def read_alignment(
    runtime: Runtime, path: str
) -> tuple[list[str], str, NDArray[np.int8], str, list[str]]: ...
def read_newick(runtime: Runtime, text: bytes) -> _Nodes: ...
def read_species(
    runtime: Runtime, path: str, samples: Sequence[str]
) -> tuple[list[tuple[str, str]], list[str]]: ...
def read_tree(runtime: Runtime, path: str) -> _Nodes: ...
