"""Sphinx's settings for the documentation site, which `make docs` builds."""

import inspect
import os
import re
from pathlib import Path

from sphinx.application import Sphinx

import hornbeam

project = "Hornbeam"
release = hornbeam.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False
smartquotes = False  # readers copy quoted values, such as "hist", into their code

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = False  # as on GitHub, "$1 or $2" is not a formula
myst_heading_anchors = 6  # every heading gets the anchor that GitHub gives it

autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"  # the docstrings give the types
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

DOCS = Path(__file__).resolve().parent

# Each of these files lies outside this folder, where Sphinx cannot link to it. A page here includes it.
INCLUDING_PAGES = {
    "../README.md": "index.md",
    "../CHANGELOG.md": "changelog.md",
    "../benchmarks/README.md": "running-benchmarks.md",
}
LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def with_site_links(text: str, folder: Path) -> str:
    """Markdown whose links work in the repository, from ``folder``, with links that work in the site."""

    def site_link(target: re.Match[str]) -> str:
        file = folder / target[0]
        if not file.is_file():  # it is code that looks like a link, or a broken link, of which MyST will warn
            return target[0]
        from_docs = Path(os.path.relpath(file, DOCS)).as_posix()
        return "/" + INCLUDING_PAGES.get(from_docs, from_docs)

    return LINK_TARGET.sub(site_link, text)


def read_page(app: Sphinx, name: str, content: list[str]) -> None:
    content[0] = with_site_links(content[0], (DOCS / name).parent)


def read_included_file(app: Sphinx, path: Path, including_page: str, content: list[str]) -> None:
    content[0] = with_site_links(content[0], (DOCS / path).parent)


def skip_foreign_method(app: Sphinx, what: str, name: str, member: object, *_: object) -> bool | None:
    """Leaves out the methods that a class inherits from scikit-learn, Spark or Python, which have their own manuals."""
    is_foreign = inspect.isroutine(member) and not str(getattr(member, "__module__", None)).startswith("hornbeam")
    return True if is_foreign else None  # None leaves the choice to autodoc


def setup(app: Sphinx) -> None:
    app.connect("source-read", read_page)
    app.connect("include-read", read_included_file)
    app.connect("autodoc-skip-member", skip_foreign_method)
