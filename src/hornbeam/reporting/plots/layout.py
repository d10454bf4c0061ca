"""Where the boxes of a tree go, in points.

Places are worked out as (along, across): along the way from the root to the leaves, and across it.
"""

import textwrap
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from hornbeam.model.display.folding import ShownNode

FONT_SIZE = 9.0
SMALL_FONT_SIZE = 7.0
LINE_HEIGHT = 10.5
_PADDING = (10.0, 4.0)
_WRAP = 26


@dataclass(eq=False)
class Box:
    entry: ShownNode
    lines: list[tuple[str, float]]
    """Each line's text and font size."""

    length: float
    breadth: float
    start: float = 0.0
    """Along, at the edge that faces the root."""

    middle: float = 0.0
    """Across, at the centre."""


@dataclass(frozen=True)
class TreeLayout:
    boxes: dict[ShownNode, Box]
    direction: str
    length: float
    breadth: float
    approach: float
    """The length of an edge's last stretch, which bears its answer."""

    @property
    def is_sideways(self) -> bool:
        return self.direction in ("LR", "RL")

    @property
    def size(self) -> tuple[float, float]:
        """Width and height."""
        return (self.length, self.breadth) if self.is_sideways else (self.breadth, self.length)

    def point(self, along: float, across: float) -> tuple[float, float]:
        """x and y, where y grows downward."""
        along = self.length - along if self.direction in ("RL", "BT") else along
        return (along, across) if self.is_sideways else (across, along)


def lay_out(entries: list[ShownNode], direction: str, with_stats: bool) -> TreeLayout:
    """Each branch gets a band of its own, so nothing overlaps. A parent lies between its children."""
    sideways = direction in ("LR", "RL")
    approach, gap = (54.0, 4.0) if sideways else (20.0, 8.0)
    boxes = {entry: _box(entry, sideways, with_stats) for entry in entries}
    lengths: dict[int, float] = {}
    for entry, box in boxes.items():
        lengths[entry.node.depth] = max(lengths.get(entry.node.depth, 0), box.length)
    starts = list(accumulate((length + approach + 8 for length in lengths.values()), initial=0.0))
    bands: dict[ShownNode, float] = {}
    for entry in reversed(entries):
        own = max(boxes[entry].breadth, 0 if sideways else _text_width(entry.answer, SMALL_FONT_SIZE)) + gap
        bands[entry] = max(own, sum(bands[child] for child in entry.children))
    edges = {entries[0]: 0.0}
    for entry in entries:
        edge = edges[entry] + (bands[entry] - sum(bands[child] for child in entry.children)) / 2
        for child in entry.children:
            edges[child], edge = edge, edge + bands[child]
    for entry in reversed(entries):
        box = boxes[entry]
        near = edges[entry]
        far = edges[entry] + bands[entry]
        middle = sum([boxes[child].middle for child in entry.children] or [near, far]) / 2
        reach = (box.breadth + gap) / 2
        box.start = starts[entry.node.depth]
        box.middle = min(max(middle, near + reach), far - reach)
    return TreeLayout(boxes, direction, starts[-1] - approach - 8, bands[entries[0]], approach)


def _box(entry: ShownNode, sideways: bool, with_stats: bool) -> Box:
    if entry.is_folded:
        count, values = entry.text.split(", ")
        lines = [(f"node {entry.node.number}: {count}", SMALL_FONT_SIZE), (values, SMALL_FONT_SIZE)]
    else:
        lines = [(line, FONT_SIZE) for line in textwrap.wrap(entry.text, _WRAP, break_on_hyphens=False)]
    lines += [(entry.statistics, SMALL_FONT_SIZE)] if with_stats else []
    width = max(_text_width(*line) for line in lines) + _PADDING[0]
    height = len(lines) * LINE_HEIGHT + _PADDING[1]
    return Box(entry, lines, *((width, height) if sideways else (height, width)))


@lru_cache(maxsize=1024)
def _text_width(text: str, size: float) -> float:
    width, _, _ = text_to_path.get_text_width_height_descent(text or " ", FontProperties(size=size), ismath=False)
    return 1.04 * width  # fitting glyphs to pixels can widen them
