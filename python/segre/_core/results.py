"""The base of immutable results."""

from typing import Any

import numpy as np

from segre._core.arrays import frozen


class FrozenArrays:
    """Keeps the arrays of a frozen dataclass read-only, also after pickling or copying."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                frozen(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        FrozenArrays.__post_init__(self)
