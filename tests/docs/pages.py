"""Finds the manual's pages, and takes one apart into blocks of code and prose."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "benchmarks/*.md")
    for path in ROOT.glob(pattern)
    if "```{include}" not in path.read_text(encoding="utf-8")  # such a file only puts another page into the site
)
TUTORIALS = [page for page in PAGES if page.startswith("docs/tutorials/")]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    code: str
    output: str | None  # the ``text`` block that follows it at once
    line: int  # of its opening fence


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks_of(page):
    text = text_of(page)
    return [Block(*match.groups(), text.count("\n", 0, match.start()) + 1) for match in _FENCE.finditer(text)]


def prose_of(page):
    prose = _FENCE.sub("", text_of(page))
    assert "```" not in prose, f"{page} has a fence that is indented or not closed"
    return prose


def links_of(page):
    """The file and the anchor of each link and picture, but for those to other sites."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        name, _, anchor = target.partition("#")
        yield ((ROOT / page).parent / name).resolve() if name else ROOT / page, anchor


def pictures_of(page):
    return [file for file, _ in links_of(page) if file.suffix == ".png"]


def spans_of(page):
    """The pieces of code within its sentences and tables."""
    return re.findall(r"`([^`]+)`", prose_of(page))
