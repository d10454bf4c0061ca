"""Charts of what the columns do to the predictions: SHAP values, partial dependence and a tree."""

from collections.abc import Mapping

import matplotlib as mpl
import matplotlib.style
import numpy as np
import polars as pl
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hornbeam.model.display.folding import fold_tree, tree_at
from hornbeam.model.display.words import shortened
from hornbeam.model.model import Model
from hornbeam.reporting.charts.axes import (
    BLUE,
    GREY,
    HALF,
    ORANGE,
    SERIES_COLORS,
    THIRD,
    as_svg,
    draw_dots,
    new_axes,
    show_dates,
)
from hornbeam.reporting.plots.drawing import Colors, draw
from hornbeam.reporting.plots.layout import lay_out
from hornbeam.reporting.profile import Floats, as_floats, commonest, is_categorical, is_prose

_LOW_TO_HIGH = mpl.colors.LinearSegmentedColormap.from_list("", ["#2b7bd0", "#9a5bb5", "#e8432e"])
_MOST_LEVELS = 10
_FEWEST_TO_NAME = 5  # rows of a level
_TREE_DEPTH = 4


def _jitter(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-1, 1, count)


def _relative_ranks(column: pl.Series) -> Floats:
    ranks = column.to_physical().cast(pl.Float64).rank()
    return as_floats((ranks - ranks.min()) / (ranks - ranks.min()).max()) if ranks.count() else as_floats(ranks)


def _ranks_of_levels(column: pl.Series, shap: Floats, width: int) -> tuple[Floats, str]:
    """Each row's place, from 0 to 1, among the levels in the order of their mean SHAP values, and the two ends."""
    rows = pl.DataFrame({"level": column.cast(pl.String), "shap": shap})
    means = rows.select(pl.when(pl.col("level").is_not_null()).then(pl.mean("shap").over("level"))).to_series()
    levels = rows.drop_nulls().group_by("level").agg(pl.mean("shap"), pl.len()).sort("shap", "level")
    named = levels.filter(pl.col("len") >= _FEWEST_TO_NAME)["level"]
    ends = f"{shortened(named[0], width)} \N{RIGHTWARDS ARROW} {shortened(named[-1], width)}" if len(named) > 1 else ""
    return _relative_ranks(means), ends


def swarm(features: pl.DataFrame, values: Floats, is_wide: bool) -> str:
    """A line of dots for each feature. It is thick where SHAP values crowd, and coloured by the feature's rank."""
    ax = new_axes((10 if is_wide else HALF[0], 0.8 + 0.27 * features.width), "SHAP value")
    level_ends = {}
    for line, (column, shap) in enumerate(zip(features, values.T, strict=True)):
        bins = ((shap - values.min()) / (np.ptp(values) or 1) * 60).astype(np.intp)
        counts = np.bincount(bins)
        heights = line + 0.38 * np.sqrt(counts[bins] / counts.max()) * _jitter(len(shap))
        if column.dtype == pl.Enum:
            ranks, level_ends[line] = _ranks_of_levels(column, shap, 20 if is_wide else 9)
        else:
            ranks = np.full(len(shap), np.nan) if is_prose(column) else _relative_ranks(column)
        draw_dots(ax, shap, heights, c=_LOW_TO_HIGH.with_extremes(bad="#7b8794")(ranks), s=5)
    ax.axvline(0, color=GREY, lw=0.8, zorder=0.8)
    ax.set_yticks(range(features.width), [shortened(name, 22) for name in features.columns])
    ax.set_ylim(features.width - 0.4, -0.6)
    right = ax.secondary_yaxis("right")
    right.set_ticks(list(level_ends), list(level_ends.values()))
    right.tick_params(length=0)
    right.spines[:].set_visible(False)
    bar = ax.figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=ax, aspect=45, pad=0.02)
    bar.set_ticks([0.02, 0.98], labels=["Low", "High"])
    bar.ax.tick_params(length=0)
    bar.ax.spines[:].set_visible(False)
    return as_svg(ax)


def dependence(column: pl.Series, shap: Floats) -> str:
    """A feature's SHAP values against its own values, or by its commonest levels."""
    absent = column.is_null().to_numpy()
    if is_categorical(column):
        ax = new_axes(THIRD, "SHAP value")
        text = np.array(list(map(str, column)))
        groups = [(shortened(level, 16), (text == level) & ~absent) for level in commonest(column, _MOST_LEVELS)]
        groups.sort(key=lambda group: shap[group[1]].mean())
        rest = ~np.any([absent, *(rows for _, rows in groups)], axis=0)
        groups = [group for group in [("(missing)", absent), ("(others)", rest), *groups] if group[1].any()]
        for line, (_, rows) in enumerate(groups):
            draw_dots(ax, shap[rows], line + 0.25 * _jitter(rows.sum()), color=BLUE)
        ax.set_yticks(range(len(groups)), [name for name, _ in groups])
        ax.set_ylim(-0.6, len(groups) - 0.4)
        ax.axvline(0, color=GREY, lw=0.8, zorder=0.8)
        return as_svg(ax)
    ax = new_axes(THIRD, y="SHAP value")
    values = column.drop_nulls().to_numpy()
    if (
        values.dtype.kind in "iuf"
        and len(values)
        and np.ptp(values.astype(float)) <= _MOST_LEVELS
        and (values % 1 == 0).all()
    ):
        values = values + 0.2 * _jitter(len(values))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    draw_dots(ax, values, shap[~absent], color=BLUE)
    ax.axhline(0, color=GREY, lw=0.8, zorder=0.8)
    if absent.any():
        ax.axhline(shap[absent].mean(), color=ORANGE, ls="--", lw=1, label="Mean where missing")
        ax.legend()
    if column.dtype == pl.Datetime:
        show_dates(ax)
    return as_svg(ax)


def tree(model: Model, number: int) -> str:
    entries = fold_tree(model.tree_schema, tree_at(model, number), max_depth=_TREE_DEPTH, width=32)
    layout = lay_out(entries, "LR", with_stats=False)
    ax = Figure(((layout.size[0] + 16) / 72, (layout.size[1] + 16) / 72)).add_axes((0, 0, 1, 1))
    return as_svg(draw(layout, ax, "", Colors(BLUE, ORANGE, None, None)))


def partial_dependence(points: pl.Series, means: Mapping[str, Floats], y: str, limits: tuple[float, float]) -> str:
    """The mean prediction at each point, with a line for each entry of ``means``, on a scale that covers ``limits``."""
    colors = [BLUE, *SERIES_COLORS]
    absent = points.is_null().to_numpy()
    if points.dtype == pl.String:
        ax = new_axes(THIRD, y)
        for (name, values), color in zip(means.items(), colors, strict=False):
            ax.plot(values, range(len(points)), "o", color=color, ms=5, label=shortened(name, 22))
        ax.set_yticks(range(len(points)), [shortened(level, 20) for level in points.fill_null("(missing)")])
        ax.set_ylim(len(points) - 0.4, -0.6)
        ax.update_datalim([(limit, 0) for limit in limits])
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        ax = new_axes(THIRD, y=y)
        for (name, values), color in zip(means.items(), colors, strict=False):
            ax.plot(
                points.drop_nulls().to_numpy(),
                values[~absent],
                "o-",
                color=color,
                lw=1.4,
                ms=3,
                label=shortened(name, 22),
            )
            if absent.any():
                ax.axhline(values[absent][0], color=color, ls="--", lw=1, label="If missing" * (len(means) == 1))
        ax.update_datalim([(0, limit) for limit in limits], updatex=False)
        if points.dtype == pl.Datetime:
            show_dates(ax)
        elif points.dtype.is_integer():
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.autoscale_view()
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return as_svg(ax)
