"""Warnings that point at the user's own line."""

import inspect
import warnings


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside segre, through however many of its functions."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("segre."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
