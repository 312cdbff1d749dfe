"""The settings of the manual's site, which `make docs` builds."""

import sys
from pathlib import Path

import segre

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "segre"
author = "The segre developers"
project_copyright = f"2026, {author}"
release = segre.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_click",
    "api_reference",
    "navigation",
    "signatures",
]

myst_heading_anchors = 4
# Names such as --seed and "N/A" are typed as they are shown.
smartquotes = False

# In a docstring, `name` is a link if something public has that name, and otherwise code.
default_role = "py:obj"
autodoc_member_order = "groupwise"
autosummary_generate = False
maximum_signature_line_length = 88
napoleon_google_docstring = False
napoleon_attr_annotations = False
# Parameters that share a description stay on one line.
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"segre {release}"
html_copy_source = False
