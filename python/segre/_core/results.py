"""What results share."""

from typing import Any, Self

import numpy as np

from segre._core.arrays import frozen
from segre._core.stored import Stored


class FrozenArrays(Stored):
    """Keeps the arrays of a frozen dataclass read-only, also after pickling or copying."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                frozen(value)

    def _replace(self, **changes: Any) -> Self:
        """A copy with other fields, which the caller has checked."""
        changed = object.__new__(type(self))
        changed.__setstate__(vars(self) | changes)
        return changed

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _aligned(value) for name, value in state.items()})
        FrozenArrays.__post_init__(self)


def _aligned(value: Any) -> Any:
    """An array that came over a network may start at any byte, and the kernels refuse that."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value
