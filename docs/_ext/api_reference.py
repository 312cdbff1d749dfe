"""Writes a page for each public module, and warns of a public name that the pages lack."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging
from sphinx.util.typing import ExtensionMetadata

import segre

logger = logging.getLogger(__name__)


def public_modules(module: ModuleType = segre) -> Iterator[ModuleType]:
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        name = f"{module.__name__}.{found.name}"
        # The commands have their own page.
        if not found.name.startswith("_") and name != "segre.cli":
            yield from public_modules(importlib.import_module(name))


def exports(module: ModuleType) -> dict[str, Any]:
    found = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def members(value: Any) -> list[str]:
    """The public methods, properties and fields that segre gives a class, inherited ones too."""
    bases = value.__mro__ if inspect.isclass(value) else ()
    ours = [base for base in bases if base.__module__.partition(".")[0] == "segre"]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    return sorted(name for name in names if not name.startswith("_"))


def entry(name: str, value: Any) -> str:
    if not inspect.isclass(value):
        return f".. auto{'function' if callable(value) else 'data'}:: {name}\n"
    kind = "exception" if issubclass(value, BaseException) else "class"
    listed = ", ".join(members(value))
    options = f"   :members: {listed}\n   :undoc-members:\n" if listed else ""
    return f".. auto{kind}:: {name}\n{options}"


def page(module: ModuleType) -> str:
    title, names = module.__name__, exports(module)
    summary = "".join(f"   {name}\n" for name in names)
    parts = [f"{title}\n{'=' * len(title)}\n", f".. automodule:: {title}\n"]
    parts += [f".. autosummary::\n   :signatures: none\n\n{summary}"] if names else []
    return "\n".join([*parts, *(entry(name, value) for name, value in names.items())])


def write_pages(app: Sphinx) -> None:
    folder = Path(app.srcdir) / "api"
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for module in public_modules():
        (folder / f"{module.__name__}.rst").write_text(page(module), encoding="utf-8")


def adapt_docstring(app: Sphinx, *event: Any) -> None:
    """Docstrings are written for `help`, where `.field` and a plural such as `Tree`s read well."""
    lines = event[-1]
    # Python gives this text to each field of a named tuple.
    lines[:] = [line for line in lines if not line.startswith("Alias for field number")]
    for at, line in enumerate(lines):
        line = re.sub(r"(?<![`\w])`(\.\w+)`", r"``\1``", line)
        lines[at] = re.sub(r"(?<!`)(`\w+`)s\b", r"\1\\ s", line)


def check_pages(app: Sphinx, env: BuildEnvironment) -> None:
    documented = env.domains.python_domain.objects
    for module in public_modules():
        for name, value in exports(module).items():
            path = f"{module.__name__}.{name}"
            for public in [path, *(f"{path}.{member}" for member in members(value))]:
                if public not in documented:
                    logger.warning("%s is public, and not in the API reference", public)


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-process-docstring", adapt_docstring)
    app.connect("env-check-consistency", check_pages)
    return {"parallel_read_safe": True}
