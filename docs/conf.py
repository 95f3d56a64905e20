"""Sphinx's settings. Build with ``sphinx-build -W docs docs/_build``."""

import sklearn_bilevel

project, release = "sklearn_bilevel", sklearn_bilevel.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
default_role = "py:obj"
html_theme, html_title, html_show_copyright = "furo", project, False
myst_heading_anchors = 3
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
}
