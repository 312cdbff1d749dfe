"""Hypothesis strategies and slow, obvious references, for testing segre and code like it.

`segre.testing.strategies` needs Hypothesis (the ``testing`` extra); `segre.testing.reference`
needs NumPy alone.
"""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("reference", "strategies"):
        return importlib.import_module(f"segre.testing.{name}")
    raise AttributeError(f"module 'segre.testing' has no attribute {name!r}")
