"""The colours, sizes and axes that all charts share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from hornbeam.model.display.words import shortened

BLUE = "#2b6ca3"
ORANGE = "#c8642c"
GREY = "#9aa5b1"
SERIES_COLORS = (ORANGE, "#2f7d55", "#8a4fa8", "#1d9aa8", "#c2a01e", "#52606d")
SMALL = (2.7, 1.6)
THIRD = (3.7, 2.6)
HALF = (5.6, 3.3)
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hornbeam",
    "text.parse_math": False,
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e8ecf0",
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "legend.frameon": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_axes(size: tuple[float, float], x: str = "", y: str = "") -> Axes:
    ax = Figure(size, layout="constrained").add_subplot(xlabel=shortened(x, 60), ylabel=shortened(y, 40))
    ax.grid()
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4 if size == SMALL else 6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(tick_label))
    return ax


def tick_label(value: float, _: object) -> str:
    return EngFormatter(sep="")(value) if 1e6 <= abs(value) < 1e9 else f"{value:,.7g}".replace("-", "\N{MINUS SIGN}")


def show_dates(ax: Axes, most_ticks: int = 5) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=most_ticks)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def show_log_ticks(axis: Axis) -> None:
    is_narrow = np.ptp(np.log10(axis.get_view_interval())) < 3
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
    axis.set_major_formatter(FuncFormatter(tick_label))
    axis.set_minor_locator(NullLocator())


def draw_dots(ax: Axes, x: Any, y: Any, **style: Any) -> None:
    usual: dict[str, Any] = {"s": 7, "alpha": 0.55}
    ax.scatter(x, y, linewidths=0, rasterized=True, **usual | style)


def as_svg(ax: Axes) -> str:
    text = io.StringIO()
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.savefig(text, format="svg", dpi=170, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]
