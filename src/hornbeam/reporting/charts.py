"""The reports' charts, drawn by matplotlib as SVG.

Text stays text in the SVG, where matplotlib escapes it, so the browser's fonts show any script.
"""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from hornbeam.model.display.folding import fold_tree, tree_at
from hornbeam.model.display.words import shortened
from hornbeam.model.model import Model
from hornbeam.reporting.plots.drawing import Colors, draw
from hornbeam.reporting.plots.layout import lay_out
from hornbeam.reporting.profile import Floats, Histogram, as_floats, commonest, is_categorical

BLUE = "#2b6ca3"
ORANGE = "#c8642c"
GREY = "#9aa5b1"
_MEMBER_COLORS = (ORANGE, "#2f7d55", "#8a4fa8", "#1d9aa8", "#c2a01e", "#52606d")
_SMALL = (2.7, 1.6)
_THIRD = (3.7, 2.6)
_HALF = (5.6, 3.3)
_LOW_TO_HIGH = mpl.colors.LinearSegmentedColormap.from_list("", ["#2b7bd0", "#9a5bb5", "#e8432e"])
_MOST_LEVELS = 10
_TREE_DEPTH = 4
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


def _axes(size: tuple[float, float], x: str = "", y: str = "") -> Axes:
    ax = Figure(size, layout="constrained").add_subplot(xlabel=shortened(x, 60), ylabel=shortened(y, 40))
    ax.grid()
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4 if size == _SMALL else 6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick))
    return ax


def _tick(value: float, _: object) -> str:
    return EngFormatter(sep="")(value) if 1e6 <= abs(value) < 1e9 else f"{value:,.7g}".replace("-", "\N{MINUS SIGN}")


def _show_dates(ax: Axes) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _svg(ax: Axes) -> str:
    text = io.StringIO()
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.savefig(text, format="svg", dpi=170, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]


def histogram(bars: Histogram, size: str = "low", x: str = "") -> str:
    ax = _axes({"small": _SMALL, "low": (_HALF[0], 2.4), "tall": _HALF}[size], x, "Rows" * (size != "small"))
    ax.stairs(bars.counts, bars.edges, fill=True, color="#5b96c7")
    ax.grid(False, axis="x")
    if bars.edges.dtype.kind == "M":
        _show_dates(ax)
    return _svg(ax)


def heat_map(
    values: Floats, rows: Sequence[str], columns: Sequence[str], is_signed: bool, x: str = "", y: str = ""
) -> str:
    """Correlations, or else counts, which are shaded by their share of the row."""
    ax = _axes((_HALF[0], 4.6 if len(rows) > 5 else _HALF[1]), x, y)
    shades = values if is_signed else values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    ax.pcolormesh(shades, cmap="RdBu_r" if is_signed else "Blues", vmin=-is_signed, vmax=1, edgecolors="white", lw=0.5)
    ax.set_yticks(np.arange(len(rows)) + 0.5, [shortened(name, 18) for name in rows])
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(columns) > 3 else {}
    ax.set_xticks(np.arange(len(columns)) + 0.5, [shortened(name, 18) for name in columns], **slant)
    ax.invert_yaxis()
    ax.grid(False)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    for (i, j), value in np.ndenumerate(values):
        if np.isfinite(value):
            text = f"{value:.2f}".replace("0.", ".").replace("1.00", "1").replace("-.00", ".00")
            style: dict[str, Any] = {"color": "white" if abs(shades[i, j]) > 0.6 else "#1f2933", "in_layout": False}
            size = 6.5 if len(rows) > 8 else 8.5
            ax.text(
                j + 0.5, i + 0.5, text if is_signed else f"{value:.0f}", ha="center", va="center", size=size, **style
            )
    return _svg(ax)


def curves(
    series: Mapping[str, Sequence[float]], metric: str, chosen: int | None, skip: float = 0, is_small: bool = False
) -> str:
    """Scores by round. The first rounds dwarf the rest, so a share ``skip`` of them may lie off the chart."""
    ax = _axes(_THIRD if is_small else _HALF, "Round", metric)
    dashes = {color: cycle(["-", "--", ":", "-."]) for color in (BLUE, ORANGE)}
    for name, scores in series.items():
        color = BLUE if name.startswith("Train") else ORANGE
        style = "o" * (len(scores) < 3) + next(dashes[color])
        ax.plot(np.arange(1, len(scores) + 1), scores, style, label=name, lw=1.4, color=color)
    if chosen:
        ax.axvline(chosen, color=GREY, ls="--", lw=1, label=f"Rounds kept: {chosen:,}")
    if skip:
        _show_late_rounds(ax, series, skip)
    ax.legend()
    return _svg(ax)


def member_curves(series: Mapping[str, Sequence[float]], metric: str, skip: float) -> str:
    """One curve for each member of a blend, with a dot at its last round. ``skip`` is as for ``curves``."""
    ax = _axes((10, _HALF[1]), "Round", metric)
    for (name, scores), color in zip(series.items(), cycle(_MEMBER_COLORS)):
        rounds = np.arange(1, len(scores) + 1)
        ax.plot(rounds, scores, "o-", markevery=[-1], ms=4, label=name, lw=1.4, color=color)
    _show_late_rounds(ax, series, skip)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return _svg(ax)


def _show_late_rounds(ax: Axes, series: Mapping[str, Sequence[float]], skip: float) -> None:
    late = np.concatenate([scores[int(skip * len(scores)) :] for scores in series.values()])
    if 0 < (span := np.ptp(late)) < np.inf:
        ax.set_ylim(late.min() - 0.08 * span, late.max() + 0.08 * span)


def trials(
    scores: Sequence[float], pruned: Sequence[bool], earlier: float | None, metric: str, best: int | None
) -> str:
    ax = _axes((_HALF[0], 2.6), "Trial", metric)
    colors = [ORANGE if i == best else GREY if is_pruned else BLUE for i, is_pruned in enumerate(pruned)]
    ax.scatter(np.arange(1, len(scores) + 1), scores, c=colors, s=28)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if earlier is not None:
        ax.axhline(earlier, color=GREY, ls="--", lw=1, label="Best before this step")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return _svg(ax)


def _dots(ax: Axes, x: Any, y: Any, **style: Any) -> None:
    usual: dict[str, Any] = {"s": 7, "alpha": 0.55}
    ax.scatter(x, y, linewidths=0, rasterized=True, **usual | style)


def _jitter(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-1, 1, count)


def _relative_ranks(column: pl.Series) -> Floats:
    ranks = column.to_physical().cast(pl.Float64).rank()
    return as_floats((ranks - ranks.min()) / (ranks - ranks.min()).max()) if ranks.count() else as_floats(ranks)


def swarm(features: pl.DataFrame, values: Floats, is_wide: bool) -> str:
    """A line of dots for each feature. It is thick where SHAP values crowd, and coloured by the feature's rank."""
    ax = _axes((10 if is_wide else _HALF[0], 0.8 + 0.27 * features.width), "SHAP value")
    for line, (column, shap) in enumerate(zip(features, values.T, strict=True)):
        bins = ((shap - values.min()) / (np.ptp(values) or 1) * 60).astype(np.intp)
        counts = np.bincount(bins)
        heights = line + 0.38 * np.sqrt(counts[bins] / counts.max()) * _jitter(len(shap))
        ranks = np.full(len(shap), np.nan) if column.dtype == pl.Enum else _relative_ranks(column)
        _dots(ax, shap, heights, c=_LOW_TO_HIGH.with_extremes(bad="#7b8794")(ranks), s=5)
    ax.axvline(0, color=GREY, lw=0.8, zorder=0.8)
    ax.set_yticks(range(features.width), [shortened(name, 22) for name in features.columns])
    ax.set_ylim(features.width - 0.4, -0.6)
    if any(column.dtype != pl.Enum for column in features):
        bar = ax.figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=ax, aspect=45, pad=0.02)
        bar.set_ticks([0.02, 0.98], labels=["Low", "High"])
        bar.ax.tick_params(length=0)
        bar.ax.spines[:].set_visible(False)
    return _svg(ax)


def dependence(column: pl.Series, shap: Floats) -> str:
    """A feature's SHAP values against its own values, or by its commonest levels."""
    absent = column.is_null().to_numpy()
    if is_categorical(column):
        ax = _axes(_THIRD, "SHAP value")
        text = np.array(list(map(str, column)))
        groups = [(shortened(level, 16), (text == level) & ~absent) for level in commonest(column, _MOST_LEVELS)]
        groups.sort(key=lambda group: shap[group[1]].mean())
        rest = ~np.any([absent, *(rows for _, rows in groups)], axis=0)
        groups = [group for group in [("(missing)", absent), ("(others)", rest), *groups] if group[1].any()]
        for line, (_, rows) in enumerate(groups):
            _dots(ax, shap[rows], line + 0.25 * _jitter(rows.sum()), color=BLUE)
        ax.set_yticks(range(len(groups)), [name for name, _ in groups])
        ax.set_ylim(-0.6, len(groups) - 0.4)
        ax.axvline(0, color=GREY, lw=0.8, zorder=0.8)
        return _svg(ax)
    ax = _axes(_THIRD, y="SHAP value")
    values = column.drop_nulls().to_numpy()
    if (
        values.dtype.kind in "iuf"
        and len(values)
        and np.ptp(values.astype(float)) <= _MOST_LEVELS
        and (values % 1 == 0).all()
    ):
        values = values + 0.2 * _jitter(len(values))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _dots(ax, values, shap[~absent], color=BLUE)
    ax.axhline(0, color=GREY, lw=0.8, zorder=0.8)
    if absent.any():
        ax.axhline(shap[absent].mean(), color=ORANGE, ls="--", lw=1, label="Mean where missing")
        ax.legend()
    if column.dtype == pl.Datetime:
        _show_dates(ax)
    return _svg(ax)


def against_predictions(predictions: Floats, labels: Floats, tenths: pl.DataFrame) -> str:
    ax = _axes(_HALF, "Predicted", "Actual")
    _dots(ax, predictions, labels, color="#5b96c7", alpha=0.35)
    for statistic, color in (("mean", ORANGE), ("median", "#2f7d55")):
        ax.plot(
            tenths["predicted"], tenths[statistic], "o-", c=color, lw=1.2, ms=3.5, label=f"Each tenth's {statistic}"
        )
    ends = [predictions.min(), predictions.max()]
    ax.plot(ends, ends, color="#52606d", ls="--", lw=1, label="Actual equals predicted")
    if min(labels.min(), predictions.min()) > 0 and labels.max() > 10 * np.median(labels):
        ax.set(xscale="log", yscale="log", xlabel="Predicted (log scale)", ylabel="Actual (log scale)")
        for axis in (ax.xaxis, ax.yaxis):
            is_narrow = np.ptp(np.log10(axis.get_view_interval())) < 3
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
            axis.set_major_formatter(FuncFormatter(_tick))
            axis.set_minor_locator(NullLocator())
    ax.legend(loc="upper left")
    return _svg(ax)


def calibration(tenths: pl.DataFrame, x: str, y: str) -> str:
    ax = _axes(_HALF, x, y)
    ax.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1, label="Perfectly calibrated")
    ax.plot(tenths["predicted"], tenths["mean"], "o-", color=BLUE, lw=1.4, ms=4, label="Each tenth of the rows")
    ax.legend(loc="upper left")
    return _svg(ax)


def tree(model: Model, number: int) -> str:
    entries = fold_tree(model.tree_schema, tree_at(model, number), max_depth=_TREE_DEPTH, width=32)
    layout = lay_out(entries, "LR", with_stats=False)
    ax = Figure(((layout.size[0] + 16) / 72, (layout.size[1] + 16) / 72)).add_axes((0, 0, 1, 1))
    return _svg(draw(layout, ax, "", Colors(BLUE, ORANGE, None, None)))
