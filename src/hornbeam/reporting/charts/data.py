"""Histograms and heat maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.model.display.words import shortened
from hornbeam.reporting.charts.axes import HALF, SMALL, as_svg, new_axes, show_dates
from hornbeam.reporting.profile import Floats, Histogram


def histogram(bars: Histogram, size: str = "low", x: str = "") -> str:
    ax = new_axes({"small": SMALL, "low": (HALF[0], 2.4), "tall": HALF}[size], x, "Rows" * (size != "small"))
    ax.stairs(bars.counts, bars.edges, fill=True, color="#5b96c7")
    ax.grid(False, axis="x")
    if bars.edges.dtype.kind == "M":
        show_dates(ax)
    return as_svg(ax)


def heat_map(
    values: Floats, rows: Sequence[str], columns: Sequence[str], is_signed: bool, x: str = "", y: str = ""
) -> str:
    """Correlations, or else counts, which are shaded by their share of the row."""
    ax = new_axes((HALF[0], 4.6 if len(rows) > 5 else HALF[1]), x, y)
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
    return as_svg(ax)
