"""Strategies, laws and slow, obvious references, for testing segre and code like it.

`segre.testing.strategies` and `segre.testing.laws` need Hypothesis (the ``testing`` extra);
`segre.testing.reference` does not.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from segre.testing import laws, reference, strategies

__all__ = ["laws", "reference", "strategies"]


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"segre.testing.{name}")
    raise AttributeError(f"module 'segre.testing' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name[0] == "_")})
