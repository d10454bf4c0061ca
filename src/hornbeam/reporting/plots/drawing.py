"""Drawing a tree's layout on matplotlib's axes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text

from hornbeam.model.display.folding import ShownNode
from hornbeam.reporting.plots.layout import LINE_HEIGHT, SMALL_FONT_SIZE, Box, TreeLayout, lay_out

_POINTS_PER_INCH = 72
_MARGIN = 8.0
_TITLE_HEIGHT = 40.0
_PAGE = (16 * _POINTS_PER_INCH, 16 * _POINTS_PER_INCH)  # room for a full tree of XGBoost's default depth
_LEAST_SCALE = 0.75
_MOST_INCHES = 150


class Colors(NamedTuple):
    yes: str
    no: str
    splits: str | None
    leaves: str | None


class _ScaledText(Text):
    """Text whose size is in the data's units, so that it keeps to its box when the figure is resized or zoomed."""

    def __init__(self, place: tuple[float, float], text: str, size: float, **options: Any) -> None:
        super().__init__(*place, text, size=size, parse_math=False, usetex=False, in_layout=False, **options)
        self._natural_size = size

    def draw(self, renderer: RendererBase) -> None:
        pixels_per_unit = abs(self.get_transform().get_matrix()[0, 0])
        self.set_fontsize(self._natural_size * pixels_per_unit / renderer.points_to_pixels(1))
        super().draw(renderer)


def first_legible(
    foldings: Iterable[list[ShownNode]], directions: Sequence[str], with_stats: bool, ax: Axes | None
) -> TreeLayout:
    """The first folding that can be read, or else the last. It takes the first direction that has room to spare."""
    for entries in foldings:
        layouts = [lay_out(entries, direction, with_stats) for direction in directions]
        best = max(layouts, key=lambda layout: min(_legibility(layout, ax), 1 / _LEAST_SCALE))
        if _legibility(best, ax) >= 1:
            break
    return best


def _legibility(layout: TreeLayout, ax: Axes | None) -> float:
    """The size that the text would have on the axes, or else on a page. Below 1 it is too small to read."""
    room = _PAGE if ax is None else [side * _POINTS_PER_INCH / ax.figure.dpi for side in ax.get_window_extent().size]
    return float(min(have / (need + 2 * _MARGIN) for have, need in zip(room, layout.size, strict=True)) / _LEAST_SCALE)


def draw(layout: TreeLayout, ax: Axes | None, title: str, colors: Colors) -> Axes:
    width, height = layout.size
    if ax is None:
        ax = _new_axes(max(width, 300) + 2 * _MARGIN, height + 2 * _MARGIN)
    ax.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(height + _MARGIN, -_MARGIN), aspect="equal")
    ax.set_axis_off()
    ax.set_title(title, fontsize=10)
    boxes = list(layout.boxes.values())
    greatest = max(abs(box.entry.value or 0) for box in boxes) or 1
    for box in boxes:
        _draw_box(ax, layout, box, _fill(box, colors, greatest))
        for child, color in zip(box.entry.children, (colors.yes, colors.no), strict=False):
            share = child.node.cover / boxes[0].entry.node.cover if boxes[0].entry.node.cover > 0 else 0
            _draw_edge(ax, layout, box, layout.boxes[child], color, 0.6 + 3.5 * min(max(share, 0), 1))
    return ax


def _new_axes(width: float, height: float) -> Axes:
    unit = max(_POINTS_PER_INCH, max(width, height) / _MOST_INCHES)
    figure = plt.figure(figsize=(width / unit, (height + _TITLE_HEIGHT) / unit))
    return figure.add_axes((0, 0, 1, height / (height + _TITLE_HEIGHT)))


def _fill(box: Box, colors: Colors, greatest: float) -> Any:
    """Leaves run from purple, below zero, to green."""
    if box.entry.is_folded:
        return "white"
    if box.entry.children:
        return colors.splits or "#eef2f6"
    return colors.leaves or colormaps["PRGn"](0.5 + 0.27 * (box.entry.value or 0) / greatest)


def _draw_box(ax: Axes, layout: TreeLayout, box: Box, fill: Any) -> None:
    x, y = layout.point(box.start + box.length / 2, box.middle)
    width, height = (box.length, box.breadth) if layout.is_sideways else (box.breadth, box.length)
    outline: dict[str, Any] = {
        "edgecolor": "#77808a",
        "linewidth": 0.6,
        "linestyle": "--" if box.entry.is_folded else "-",
    }
    corner = x - width / 2, y - height / 2
    ax.add_artist(FancyBboxPatch(corner, width, height, "round,pad=0,rounding_size=3", fc=fill, zorder=2, **outline))
    for number, (text, size) in enumerate(box.lines):
        baseline = y + (number - (len(box.lines) - 1) / 2) * LINE_HEIGHT + 0.33 * size
        color = "#4b535c" if size == SMALL_FONT_SIZE else "black"
        ax.add_artist(_ScaledText((x, baseline), text, size, ha="center", color=color))


def _draw_edge(ax: Axes, layout: TreeLayout, parent: Box, child: Box, color: str, thickness: float) -> None:
    """An elbow, as thick as the child's share of the cover."""
    bend = child.start - layout.approach
    path = [(parent.start + parent.length, parent.middle), (bend, parent.middle), (bend, child.middle)]
    xs, ys = zip(*(layout.point(*place) for place in [*path, (child.start, child.middle)]), strict=True)
    ax.plot(xs[:2], ys[:2], color="#77808a", linewidth=thickness, solid_capstyle="butt", zorder=1)
    ax.plot(xs[1:], ys[1:], color=color, linewidth=thickness, solid_capstyle="butt", zorder=1)
    place = layout.point(child.start - layout.approach / 2, child.middle)
    backing = {"facecolor": ax.figure.get_facecolor(), "edgecolor": "none", "boxstyle": "square,pad=0.12"}
    ax.add_artist(
        _ScaledText(place, child.entry.answer, SMALL_FONT_SIZE, ha="center", va="center", color=color, bbox=backing)
    )
