"""Feature importance as bars."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hornbeam.api.booster import Booster, as_booster
from hornbeam.api.docstrings import with_entries_of
from hornbeam.model.display.words import rounded, shortened
from hornbeam.model.formats.feature_map import FeatureMap
from hornbeam.model.importance import MEANINGS
from hornbeam.runtime.optional import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FEATURES = 30
_NAME_WIDTH = 48


@with_entries_of(Booster.get_dump)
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
    """Draw the importance of a model's features as bars, with the greatest on top. It needs the extra ``plot``.

    Parameters
    ----------
    booster : Booster, estimator, path or dict
        A model from Hornbeam or XGBoost, or a dict of scores by feature name.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made, in a size that suits the features.
    height : float, default=0.7
        The thickness of a bar, where 1 leaves no gap between the bars.
    xlim : (float, float), optional
        The limits of the axis of importance. By default, they fit the bars.
    ylim : (float, float), optional
        The limits of the axis of features, on which the lowest bar is at 0. By default, they fit the bars.
    title : str or None, default="Feature importance"
        The title, or None for no title.
    xlabel : str, optional
        The label of the axis of importance. By default, it names the kind of importance.
    ylabel : str, optional
        The label of the axis of features. By default, it says how many features are shown, if some are left out.
    fmap
        As for ``Booster.get_dump``.
    importance_type : {"gain", "total_gain", "weight", "cover", "total_cover"}, default="gain"
        What to measure, as ``Booster.get_score`` explains. "gain" is the mean by which a feature's splits reduce the
        loss.
    max_num_features : int, optional
        The greatest number of features to draw. By default, it is 30.
    grid : bool, default=True
        Whether to draw vertical grid lines.
    show_values : bool, default=True
        Whether to write each value beside its bar.
    values_format : str, optional
        The format of those values, such as ``"{v:.2f}"``. By default, they are rounded to a few digits.
    **kwargs : object
        Further arguments for matplotlib's ``barh``, such as ``color``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If no tree has a split.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> ax = hornbeam.plot_importance(hornbeam.train({}, data), importance_type="total_gain")
    >>> ax.figure.savefig("importance.png")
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
