"""Figures and text. Nothing imports matplotlib until a picture is drawn."""

import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from segre._core.errors import InputError
from segre._core.optional import require
from segre._core.warn import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, ACCENT, FAINT = "#1a1a1a", "#0b5fa5", "#9a9a9a"
# Held while matplotlib's settings or the warning filters are changed, which all threads share.
PROCESS_SETTINGS = threading.RLock()
_MISSING_GLYPH = r"Glyph \d+ .*missing from|Matplotlib currently does not support"


def require_matplotlib() -> None:
    require("matplotlib", "matplotlib", "drawing a picture")


def new_figure(inches: tuple[float, float], **options: Any) -> "Figure":
    require_matplotlib()
    from segre.plot._figure import NotebookFigure

    return NotebookFigure(figsize=inches, **options)


def axes_or_new(ax: "Axes | None", inches: tuple[float, float]) -> "Axes":
    check_axes(ax)
    return new_figure(inches, layout="constrained").add_subplot() if ax is None else ax


def check_axes(ax: object) -> None:
    require_matplotlib()
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes | None):
        raise InputError(f"ax has type {type(ax).__name__}; give one matplotlib Axes, or None")


@contextmanager
def missing_glyphs(labels: Iterable[str]) -> Iterator[list[str]]:
    """Gathers matplotlib's warnings of letters that no font has, while `labels` are drawn.

    Catching warnings upsets those of every thread, so it is done only where one may come.
    """
    missing: list[str] = []
    if all(label.isascii() for label in labels):
        yield missing
        return
    with PROCESS_SETTINGS, warnings.catch_warnings(record=True, action="always") as caught:
        yield missing
    for message in (warning.message for warning in caught):
        if re.match(_MISSING_GLYPH, str(message)):
            missing.append(str(message))
        else:
            warn(message)


def figure_of(ax: "Axes") -> "Figure":
    figure: Any = ax.figure
    # A subfigure's own `figure` is the whole.
    whole: Figure = figure.figure
    return whole


def as_text(labels: Iterable[str]) -> dict[str, Any]:
    """Properties that draw users' `labels` letter for letter, in fonts that have them."""
    require_matplotlib()
    from matplotlib import font_manager, rcParams

    def lacking(letters: set[str], path: str) -> set[str]:
        font = font_manager.get_font(path)
        return {letter for letter in letters if not font.get_char_index(ord(letter))}

    families = list(rcParams["font.family"])
    letters = lacking(set("".join(labels)), font_manager.findfont(font_manager.FontProperties()))
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name, font.fname)):
        # Last Resort has a placeholder for every letter.
        if letters and font.style == "normal" and "resort" not in font.name.lower():
            try:
                rest = lacking(letters, font.fname)
            except (OSError, RuntimeError):  # Removed since it was listed, or not scalable.
                continue
            families += [font.name] * (rest != letters)
            letters = rest
    return {"parse_math": False, "usetex": False, "family": families}
