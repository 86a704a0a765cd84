"""Sphinx's settings for the manual. `make docs` builds it, with no network."""

import fastboot

project = "fastboot"
release = fastboot.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

# Headings get the anchors that GitHub gives them, so one link works in both places. A link to a
# page or a heading that does not exist is a warning.
myst_heading_anchors = 4
smartquotes_action = "De"  # dashes and ellipses only: "two-sided" must keep its straight quotes

# In a docstring, `name` is a link if the reference has that name, and otherwise plain code.
default_role = "py:obj"
autodoc_typehints = "none"  # the docstrings give the types in words; ArrayLike expands to 5 lines
autosummary_generate = False
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_attr_annotations = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = f"fastboot {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_js_files = ["copy.js"]
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {"index": [], "start": []}
html_theme_options = {
    "navbar_align": "left",
    "footer_start": [],
    "footer_end": [],
    "secondary_sidebar_items": ["page-toc"],
    "show_toc_level": 2,
}


def trim_examples(app, doctree):
    """Drop the blank line that doctest needs before the end of a code block."""
    from docutils import nodes  # pytest imports this file too, and may not have docutils

    for block in doctree.findall(nodes.literal_block):
        block.rawsource = block.astext().rstrip("\n")
        block[:] = [nodes.Text(block.rawsource)]


def setup(app):
    app.connect("doctree-read", trim_examples)
