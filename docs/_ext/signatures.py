"""Shows signatures in the words that users know, and warns if one still has a private name."""

import inspect
import re
from typing import Any

from docutils import nodes
from numpy.typing import ArrayLike
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.typing import ExtensionMetadata, stringify_annotation

logger = logging.getLogger(__name__)

# Python expands an alias before Sphinx sees it.
SHORTER = {
    re.escape(stringify_annotation(ArrayLike, "smart")): "ArrayLike",
    r"~?numpy\.ndarray\[tuple\[[^]]+\], ~?numpy\.dtype\[([\w.~]+)\]\]": r"NDArray[\1]",
    # A private protocol, which these two fulfil.
    r"[\w.~]*\bObservable\b": "~segre.phylo.Alignment | ~segre.phylo.PatternCounts",
    # Type variables.
    r"[\w.~]*\b_?Model(_co)?\b": "Model",
    # A quoted annotation has no module, and an estimator has this name too.
    r"(?<=: )RBM\b": "~segre.boltzmann.RBM",
}


def shortened(text: str) -> str:
    for pattern, short in SHORTER.items():
        text = re.sub(pattern, short, text)
    return text


def with_short_types(directive: Any) -> type:
    """autodoc's own event sees neither overloads nor the types of attributes."""

    def run(self: Any) -> Any:
        self.arguments[0] = shortened(self.arguments[0])
        if "type" in self.options:
            self.options["type"] = shortened(self.options["type"])
        return directive.run(self)

    return type(directive.__name__, (directive,), {"run": run})


def hide_private_constructor(
    app: Sphinx, kind: str, name: str, value: Any, *_: Any
) -> tuple[str, None] | None:
    """A result that has a private field is made by segre alone."""
    if kind == "class" and any(name[0] == "_" for name in inspect.signature(value).parameters):
        return "", None
    return None


def check_signatures(app: Sphinx, tree: nodes.document) -> None:
    for signature in tree.findall(addnodes.desc_signature):
        if re.search(r"\b_[A-Za-z]", signature.astext()):
            logger.warning("a private name shows in %s", signature.astext(), location=signature)


def setup(app: Sphinx) -> ExtensionMetadata:
    directives = app.registry.domains["py"].directives
    for kind in ("attribute", "class", "function", "method", "property"):
        app.add_directive_to_domain("py", kind, with_short_types(directives[kind]), override=True)
    app.connect("autodoc-process-signature", hide_private_constructor)
    app.connect("doctree-read", check_signatures)
    return {"parallel_read_safe": True}
