"""What a table's columns mean. A model keeps the schema of the table it was trained on."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

MAX_LEVELS = 65_000
"""The most levels that a feature may have in training. Input for prediction may have more."""


@dataclass(frozen=True, eq=False)
class Categories:
    """The levels of a categorical feature. Tables and trees refer to a level by its position."""

    labels: NDArray[Any]
    """Distinct labels, as integers, floats or Python strings."""

    coded: bool = False
    """The column held bare codes, which are the labels. A model file then lists a level by its
    code, and otherwise by its position. Codes need not ascend: training on appends new ones."""

    unknown_is_missing: bool = True
    """False for bare codes in a model from XGBoost, which sends an unknown code left. Such a
    code gets the position ``len(labels)``, which is in no node's set."""

    declared: bool = True
    """False if the column was plain text, whose type does not say that it holds levels."""

    @property
    def is_text(self) -> bool:
        return self.labels.dtype.kind in "OUT"

    @cached_property
    def position_of(self) -> dict[Any, int]:
        """Each label's position. As keys, integers and floats of equal value match exactly."""
        return {label: position for position, label in enumerate(self.labels.tolist())}


@dataclass(frozen=True, eq=False)
class Schema:
    """Names and kinds of the features. Only the unusual ones are listed: there may be millions."""

    n_features: int
    names: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None
    """XGBoost's ``feature_types``: float, int, i, q or c."""

    categories: dict[int, Categories] = field(default_factory=dict)
    kinds: dict[int, str] = field(default_factory=dict)
    """What a column was before it became numbers or levels, where that matters: "datetime",
    "duration" or "time of day". All three are held as seconds."""

    missing: float = math.nan
    """The value that stands for missing, besides NaN."""

    absent_is_missing: bool = False
    """XGBoost's reading of an entry that a sparse matrix does not store. Otherwise it is zero."""

    open_ended: bool = False
    """The table is sparse and was read from LIBSVM text, whose width is merely its highest index so far."""

    def describe(self, feature: int) -> str:
        """A feature as an error message names it."""
        return f"column {feature if self.names is None else repr(self.names[feature])}"
