"""Strategies, laws and slow, obvious references, for testing segre and code like it.

`segre.testing.strategies` and `segre.testing.laws` need Hypothesis (the ``testing`` extra);
`segre.testing.reference` does not.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from segre._core.lazy import on_first_use

if TYPE_CHECKING:
    from segre.testing import laws, reference, strategies

__all__ = ["laws", "reference", "strategies"]
# The exports are whole modules, so only the listing is shared with the other lazy packages.
_, __dir__ = on_first_use(__name__, [])


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"segre.testing.{name}")
    raise AttributeError(f"module 'segre.testing' has no attribute {name!r}")
