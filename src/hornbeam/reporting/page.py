"""The parts of a page, and the one place where they become HTML. The template escapes all text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from hornbeam.model.formats.atomic import write_atomically
from hornbeam.model.formats.escapes import visible
from hornbeam.runtime.optional import require


@dataclass(frozen=True)
class Bar:
    """A table's cell with a bar behind its text. ``length`` is from 0 to 1."""

    length: float
    text: str


@dataclass(frozen=True)
class HtmlTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Bar]]
    left: Sequence[int] = (0,)
    """The columns that hold words. The others are set to the right."""

    best: int | None = None
    """The row to mark."""


@dataclass(frozen=True)
class Card:
    """A chart as SVG, a table, or both."""

    title: str
    svg: str = ""
    table: HtmlTable | None = None
    note: str = ""


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]
    size: str = "half"
    """How much of the page's width each takes: "small", "third", "half" or "full"."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | HtmlTable | Cards]


def require_libraries() -> None:
    for package in ("jinja2", "matplotlib"):
        require(package, "an HTML report")


def write_page(path: Path, title: str, make_sections: Callable[[], Sequence[Section]]) -> None:
    require_libraries()
    import jinja2

    from hornbeam.reporting.charts.axes import house_style

    with house_style():
        sections = make_sections()
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["visible"] = visible
    template = environment.from_string(files("hornbeam.reporting").joinpath("page.html").read_text("utf-8"))
    write_atomically(path, template.render(title=title, sections=sections).encode())
