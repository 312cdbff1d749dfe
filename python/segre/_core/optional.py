"""Packages that only some functions need."""

import importlib
from types import ModuleType


def require(module: str, package: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"{purpose} needs {package}; install it with: pip install {package}"
        raise ModuleNotFoundError(message, name=error.name) from error
