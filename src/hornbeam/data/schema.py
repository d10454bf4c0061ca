"""What a table's columns mean. A model keeps the schema of the table it was trained on."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

MAX_LEVELS = 65_000
"""The most levels that a feature may have in training. Input for prediction may have more."""

PROSE = "prose"
"""The kind of a column of free text. No tree splits on it: derived features read its words."""

DATE_ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}
"""Where the year, the month and the day stand among a date's three numbers."""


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


@dataclass(frozen=True)
class Notation:
    """How the training data wrote one column of numbers or dates. None means that it did not show."""

    decimal: str | None = None
    """Either "point" or "comma"."""

    unit: str = ""
    """Such as "kg", "$" or "%". Percentages are held as fractions. For durations, see ``dates.IN_MINUTES``."""

    largest: float | None = None
    """The size of the largest percentage, as a fraction. It tells a later 0.05 from a 5 that has lost its sign."""

    date_order: str | None = None
    """One of "day-first", "month-first" and "year-first"."""

    last_year: int | None = None
    """A year of two digits is this one, or one of the 99 before it."""


@dataclass(frozen=True)
class ReadingRules:
    """What training decided about the way that values are written. The defaults suit a table that needs no parsing."""

    notations: Mapping[int, Notation] = field(default_factory=dict, hash=False)
    """By feature, where it is not the default."""

    markers: tuple[str, ...] = ()
    """Texts that mean missing. One that spells a number, such as "-200", also stands for that number."""

    merges_spellings: bool = False
    """Labels that differ only in letter case, width, spacing or a final full stop are one level."""

    merges_names: bool = False
    """The same holds for the names of columns."""

    empty: frozenset[int] = frozenset()
    """The features that had no value in training, so that their type is unknown."""

    lacks_notations: bool = False
    """The model is from format 1, which did not record them, so each table must show its own."""

    def notation(self, feature: int) -> Notation:
        return self.notations.get(feature, PLAIN)

    @cached_property
    def marker_set(self) -> frozenset[str]:
        return frozenset(self.markers)

    @cached_property
    def numeric_markers(self) -> list[float]:
        """The markers that spell finite numbers."""
        numbers = []
        for marker in self.markers:
            with suppress(ValueError):
                numbers.append(float(marker))
        return list(filter(math.isfinite, numbers))

    @cached_property
    def percentages(self) -> list[int]:
        """The features that were written with a percent sign."""
        return [feature for feature, notation in self.notations.items() if notation.unit == "%"]


PLAIN = Notation()
NO_RULES = ReadingRules()


@dataclass(frozen=True, eq=False)
class Schema:
    """Names and kinds of the features. Only the unusual ones are listed: there may be millions.

    A model's schema is the one description of its columns: ``conform`` applies it on every route.
    """

    n_features: int
    names: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None
    """XGBoost's ``feature_types``: float, int, i, q or c."""

    categories: dict[int, Categories] = field(default_factory=dict)
    kinds: dict[int, str] = field(default_factory=dict)
    """What a column was before it became numbers or levels, where that matters: "datetime",
    "duration" or "time of day". All three are held as seconds. The other kind is ``PROSE``."""

    missing: float = math.nan
    """The value that stands for missing, besides NaN."""

    absent_is_missing: bool = False
    """XGBoost's reading of an entry that a sparse matrix does not store. Otherwise it is zero."""

    open_ended: bool = False
    """The table is sparse and was read from LIBSVM text, whose width is merely its highest index so far."""

    rules: ReadingRules = NO_RULES

    @property
    def absent(self) -> float:
        """The value of an entry that a sparse matrix does not store."""
        return math.nan if self.absent_is_missing or self.missing == 0 else 0.0

    @property
    def prose(self) -> list[int]:
        """The features that hold free text."""
        return [feature for feature, kind in self.kinds.items() if kind == PROSE]

    def describe(self, feature: int) -> str:
        """A feature as an error message names it."""
        return f"column {feature if self.names is None else repr(self.names[feature])}"
