"""Charts of learning curves and of tuning trials."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hornbeam.reporting.charts.axes import (
    BLUE,
    GREY,
    HALF,
    ORANGE,
    SERIES_COLORS,
    THIRD,
    as_svg,
    new_axes,
    show_log_ticks,
)

_WIDE_RANGE = 30  # the ratio of the ends from which an axis is logarithmic


def curves(
    series: Mapping[str, Sequence[float]], metric: str, chosen: int | None, skip: float = 0, is_small: bool = False
) -> str:
    """Scores by round. The first rounds dwarf the rest, so a share ``skip`` of them may lie off the chart."""
    ax = new_axes(THIRD if is_small else HALF, "Round", metric)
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
    return as_svg(ax)


def member_curves(series: Mapping[str, Sequence[float]], metric: str, skip: float) -> str:
    """One curve for each member of a blend, with a dot at its last round. ``skip`` is as for ``curves``."""
    ax = new_axes((10, HALF[1]), "Round", metric)
    for (name, scores), color in zip(series.items(), cycle(SERIES_COLORS)):
        rounds = np.arange(1, len(scores) + 1)
        ax.plot(rounds, scores, "o-", markevery=[-1], ms=4, label=name, lw=1.4, color=color)
    _show_late_rounds(ax, series, skip)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return as_svg(ax)


def _show_late_rounds(ax: Axes, series: Mapping[str, Sequence[float]], skip: float) -> None:
    late = np.concatenate([scores[int(skip * len(scores)) :] for scores in series.values()])
    if 0 < (span := np.ptp(late)) < np.inf:
        ax.set_ylim(late.min() - 0.08 * span, late.max() + 0.08 * span)


def trials(
    places: Sequence[Any],
    scores: Sequence[float],
    pruned: Sequence[bool],
    best: int | None,
    earlier: float,
    x: str,
    metric: str,
    series: Sequence[str] = (),
    is_small: bool = False,
) -> str:
    """Each trial's score against its place: a number, or text, which is spaced evenly in the order given.

    ``series`` names a line for each trial to lie on.
    """
    ax = new_axes(THIRD if is_small else (HALF[0], 2.8), x, metric)
    if isinstance(places[0], str):
        names = list(dict.fromkeys(places))
        places = [names.index(place) for place in places]
        ax.set_xticks(range(len(names)), names)
    elif min(places) > 0 and max(places) > _WIDE_RANGE * min(places) and x != "Trial":
        ax.set_xscale("log")
        show_log_ticks(ax.xaxis)
    elif all(place % 1 == 0 for place in places):
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    colors = dict(zip(dict.fromkeys(series), cycle([BLUE, *SERIES_COLORS[1:]])))
    for name, color in colors.items():
        line = sorted((places[i], scores[i]) for i, own in enumerate(series) if own == name and not pruned[i])
        ax.plot([place for place, _ in line], [score for _, score in line], color=color, lw=1.2, label=name)
    fills = [GREY if is_pruned else colors[series[i]] if series else BLUE for i, is_pruned in enumerate(pruned)]
    ax.scatter(places, scores, c=fills, s=22, zorder=3)
    if best is not None:
        ax.scatter(places[best], scores[best], s=110, facecolors="none", edgecolors=ORANGE, lw=1.5, label="Chosen")
    ax.axhline(earlier, color=GREY, ls="--", lw=1, label="Best before")
    if not is_small:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return as_svg(ax)
