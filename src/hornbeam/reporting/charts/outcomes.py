"""Charts that compare predictions with true values."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import polars as pl

from hornbeam.model.display.words import shortened
from hornbeam.reporting.charts.axes import (
    BLUE,
    GREY,
    HALF,
    ORANGE,
    SERIES_COLORS,
    as_svg,
    draw_dots,
    new_axes,
    show_dates,
    show_log_ticks,
)
from hornbeam.reporting.outcomes import ThresholdCurve
from hornbeam.reporting.profile import Floats

_CURVE_POINTS = 300


def against_predictions(predictions: Floats, labels: Floats, lines: Mapping[str, Floats]) -> str:
    """``lines`` has (tenths, 2) arrays: a statistic of each tenth's predictions, and the same of its labels."""
    ax = new_axes(HALF, "Predicted", "Actual")
    draw_dots(ax, predictions, labels, color="#5b96c7", alpha=0.35)
    for (statistic, values), color in zip(lines.items(), SERIES_COLORS, strict=False):
        ax.plot(*values.T, "o-", c=color, lw=1.2, ms=3.5, label=f"Each tenth's {statistic}")
    ends = [predictions.min(), predictions.max()]
    ax.plot(ends, ends, color="#52606d", ls="--", lw=1, label="Actual equals predicted")
    if min(labels.min(), predictions.min()) > 0 and labels.max() > 10 * np.median(labels):
        ax.set(xscale="log", yscale="log", xlabel="Predicted (log scale)", ylabel="Actual (log scale)")
        for axis in (ax.xaxis, ax.yaxis):
            show_log_ticks(axis)
    ax.legend(loc="upper left")
    return as_svg(ax)


def calibration(tenths: pl.DataFrame, x: str, y: str) -> str:
    ax = new_axes(HALF, x, y)
    top = min(1.2 * tenths["predicted", "actual"].to_numpy().max(), 1)  # a rare class stays far below 1
    ax.plot([0, top], [0, top], color=GREY, ls="--", lw=1, label="Perfectly calibrated")
    ax.plot(tenths["predicted"], tenths["actual"], "o-", color=BLUE, lw=1.4, ms=4, label="Each tenth of the rows")
    ax.legend(loc="upper left")
    return as_svg(ax)


def lift(tenths: pl.DataFrame, x: str, y: str) -> str:
    ax = new_axes(HALF, x, y)
    places = tenths["key"].to_numpy() + 1
    ax.plot(places, tenths["predicted"], "o-", color=ORANGE, lw=1.4, ms=4, label="Predicted")
    ax.errorbar(
        places, tenths["actual"], 2 * tenths["error"], fmt="o", color=BLUE, lw=1, ms=4, capsize=2.5, label="Actual"
    )
    ax.set_xticks(range(1, 11))
    ax.set_ylim(bottom=0)
    ax.legend(loc="upper left")
    return as_svg(ax)


def lorenz(sizes: Floats, totals: Floats, gini: float, x: str) -> str:
    ax = new_axes(HALF, x, "Share of the actual total")
    ax.plot(*_thinned(sizes, totals), color=BLUE, lw=1.6, label=f"The model: Gini {gini:.3f}")
    ax.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1, label="A constant: Gini 0")
    ax.legend(loc="upper left")
    return as_svg(ax)


def _with_legend(curves: Mapping[str, ThresholdCurve]) -> tuple[float, float]:
    return HALF[0], HALF[1] + 0.1 * len(curves)


def roc(curves: Mapping[str, ThresholdCurve]) -> str:
    ax = new_axes(_with_legend(curves), "False positive rate", "Recall (true positive rate)")
    for (name, curve), color in zip(curves.items(), cycle([BLUE, *SERIES_COLORS])):
        label = f"Class {shortened(name, 18)}: AUC {curve.roc_area:.3f}"
        ax.plot(*_thinned(curve.false_positive_rate, curve.recall), color=color, lw=1.4, label=label)
    ax.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    return as_svg(ax)


def precision_recall(curves: Mapping[str, ThresholdCurve]) -> str:
    ax = new_axes(_with_legend(curves), "Recall", "Precision")
    for (name, curve), color in zip(curves.items(), cycle([BLUE, *SERIES_COLORS])):
        label = f"Class {shortened(name, 18)}: AP {curve.average_precision:.3f}"
        precision = np.append(curve.precision[1], curve.precision[1:])
        ax.plot(*_thinned(curve.recall, precision), color=color, lw=1.4, label=label, drawstyle="steps-pre")
        if len(curves) == 1:
            ax.axhline(curve.precision[-1], color=GREY, ls="--", lw=1)
    ax.set_ylim(-0.03, 1.03)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    return as_svg(ax)


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Points evenly spaced along a curve, few enough to keep the page small. Both ends stay."""
    lengths = np.append(0, np.hypot(np.diff(x), np.diff(y)).cumsum())
    reached = lengths.searchsorted(np.linspace(0, lengths[-1], _CURVE_POINTS))
    kept = np.unique([*np.maximum(reached - 1, 0), *reached])
    return x[kept], y[kept]


def over_time(periods: pl.DataFrame, x: str, y: str) -> str:
    ax = new_axes((10, 3), x, y)
    style = "o-" if periods.height <= 60 else "-"
    for name, color in (("actual", BLUE), ("predicted", ORANGE)):
        ax.plot(periods["key"].to_numpy(), periods[name], style, color=color, lw=1, ms=3, label=name.capitalize())
    if periods["key"].dtype == pl.Datetime:
        show_dates(ax, most_ticks=10)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return as_svg(ax)
