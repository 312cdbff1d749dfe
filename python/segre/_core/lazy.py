"""Public names that load on first use, because every command imports their packages."""

import importlib
import sys
from collections.abc import Callable, Iterable
from typing import Any


def on_first_use(
    package: str, modules: Iterable[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's ``__getattr__`` and ``__dir__``. `modules` define the rest of its ``__all__``."""
    names = vars(sys.modules[package])

    def find(name: str) -> Any:
        if name in names["__all__"]:
            for module in modules:
                defined = vars(importlib.import_module(f"{package}.{module}"))
                if name in defined:
                    return names.setdefault(name, defined[name])
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: sorted({*names["__all__"], *(name for name in names if name[0] == "_")})
