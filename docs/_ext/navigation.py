"""Adds Sphinx's directives to the pages as they are read, so that the files stay plain Markdown."""

import re

from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata


def toctree(entries: list[str], *options: str) -> str:
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


APPENDICES = {
    "api": toctree(["api/*"], ":glob:", ":maxdepth: 1"),
    "benchmarks": toctree(["benchmarks/*"], ":glob:", ":hidden:"),
    "command-line": """
## Every option

```{eval-rst}
.. click:: segre.cli:main
   :prog: segre
   :nested: full
```
""",
}


def sidebar(home: str) -> str:
    """A group for each section of the home page, of the pages that start its table's rows."""
    groups = []
    for section in home.split("\n## ")[1:]:
        rows = re.findall(r"^\| \[(.+?)\]\(([\w/-]+)\.md\)", section, re.MULTILINE)
        entries = [f"{title} <{page}>".replace("\\", "") for title, page in rows]
        groups.append(toctree(entries, f":caption: {section.splitlines()[0]}", ":hidden:"))
    return "".join(groups)


def append_directives(app: Sphinx, page: str, source: list[str]) -> None:
    source[0] += sidebar(source[0]) if page == app.config.root_doc else APPENDICES.get(page, "")


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("source-read", append_directives)
    return {"parallel_read_safe": True}
