"""Feature importance as bars."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hornbeam.api.booster import as_booster
from hornbeam.model.display.words import rounded, shortened
from hornbeam.model.formats.feature_map import FeatureMap
from hornbeam.model.importance import MEANINGS
from hornbeam.runtime.optional import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FEATURES = 30
_NAME_WIDTH = 48


def plot_importance(
    booster: Any,
    ax: "Axes | None" = None,
    *,
    height: float = 0.7,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = None,
    ylabel: str | None = None,
    fmap: FeatureMap = "",
    importance_type: str = "gain",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str | None = None,
    **kwargs: Any,
) -> "Axes":
    """Draw the importance of a model's features, or a dict of scores, with the greatest on top.

        plot_importance(booster, importance_type="total_gain").figure.savefig("importance.png")

    The axis names the kind of importance. 30 features are drawn unless ``max_num_features`` says otherwise.
    ``values_format`` is such as ``"{v:.2f}"``, and other keywords go to matplotlib's ``barh``.
    """
    require("matplotlib", "plot_importance")
    import matplotlib.pyplot as plt

    if isinstance(booster, Mapping):
        scores = dict(booster)
        meaning = "Importance"
    else:
        scores = as_booster(booster).get_score(fmap, importance_type)
        meaning = f"{importance_type.replace('_', ' ').capitalize()} ({MEANINGS[importance_type]})"
    if not scores:
        raise ValueError("there is no importance to plot, since no tree has a split")
    if max_num_features is not None and max_num_features < 1:
        raise ValueError(f"max_num_features must be 1 or more, not {max_num_features!r}")
    shown = sorted(scores, key=scores.__getitem__)[-(max_num_features or _MOST_FEATURES) :]
    names = [shortened(str(name), _NAME_WIDTH) for name in shown]
    values = [scores[name] for name in shown]
    if ax is None:
        size = 6 + 0.07 * max(map(len, names)), 1.3 + 0.26 * len(shown)
        _, ax = plt.subplots(figsize=size, layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    bars = ax.barh(range(len(shown)), values, height=height, **kwargs)
    ax.set_yticks(range(len(shown)), names, parse_math=False, usetex=False)
    if show_values:
        texts = [rounded(value) if values_format is None else values_format.format(v=value) for value in values]
        ax.bar_label(bars, texts, padding=3, fontsize="small")
    ax.margins(x=0.12)
    ax.set(xlim=xlim, ylim=ylim or (-0.7, len(shown) - 0.3), axisbelow=True)
    part = f"Top {len(shown):,} of {len(scores):,} features" if len(shown) < len(scores) else ""
    ax.set(title=title, xlabel=meaning if xlabel is None else xlabel, ylabel=part if ylabel is None else ylabel)
    ax.grid(False)
    if grid:
        ax.grid(axis="x", alpha=0.3)
    return ax
