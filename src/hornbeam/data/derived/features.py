"""What a model's derived features are, and what they are called.

The trees read the model's columns first, and then its derived features. So with ``n`` columns, derived feature ``i`` is
the trees' feature ``n + i``. Arithmetic is in float32, on columns that are rounded to float32 first. Only
datetimes are read in float64.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import UnionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import NO_RULES, Schema

OPERATIONS = ("+", "-", "*", "/")
TIME_PARTS = ("hour", "weekday", "day", "month", "season", "days_between")
SCALED_BOUND = 3.0
"""A scaled column approaches this size, however far out its value lies."""

FARTHEST = 2.0**20
"""Distances from a column's centre are cut off at this, so that their squares stay finite."""

IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
"""The ranges of Chinese characters and Japanese kana, each of which counts as a word."""

_TERMS_IN_NAME = 5


@dataclass(frozen=True)
class Pair:
    """The sum, difference, product or ratio of two numeric columns. It is missing where that is not finite."""

    operation: str
    columns: tuple[int, int]


@dataclass(frozen=True)
class Scaling:
    """Puts a numeric column on a common scale, on which outliers count for little.

    With ``d = (value - centre) * factor``, the result is ``d / sqrt(1 + (d / SCALED_BOUND)**2)``. It is 0 for a
    missing value.
    """

    centre: float
    factor: float


@dataclass(frozen=True)
class Projection:
    """A weighted sum of scaled columns, added up in their order."""

    columns: tuple[int, ...]
    weights: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class TargetStatistic:
    """How far the mean target of the training rows with the same values in some columns lies from that of all rows.

    It is 0 for values that no training row had.
    """

    columns: tuple[int, ...]
    output: int | None
    """With more than two classes, the position of the class whose share is measured."""

    keys: NDArray[np.float32]
    """(entries, columns): a level's position, a number, or NaN for a missing number. No two entries are equal."""

    values: NDArray[np.float32]
    """(entries,), in standard deviations of the target."""


@dataclass(frozen=True)
class TimePart:
    """One of ``TIME_PARTS`` of a column of datetimes, or the days from one such column to another.

    The hour has a fraction. Monday is weekday 0, and March to May are season 0. The day and the month count from 1.
    """

    part: str
    columns: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms that a model knows in one column of prose. ``terms.py`` says what a term is."""

    terms: tuple[str, ...]
    rarities: NDArray[np.float32]
    """(terms,): for words, 1 less the logarithm of the share of rows that have them. Runs of characters count less."""


@dataclass(frozen=True, eq=False)
class TextScore:
    """A linear model of the target, from the known terms that a text has. Each counts once.

    It is the sum of their weights, divided by the square root of the sum of their squared rarities if that is above 1.
    """

    columns: tuple[int, ...]
    output: int | None
    """As in ``TargetStatistic``."""

    vocabulary: Vocabulary
    """All scores of a column share it."""

    weights: NDArray[np.float32]
    """(terms,)"""


@dataclass(frozen=True)
class HasWord:
    """1 if a text has a word or a pair of words, and else 0."""

    columns: tuple[int, ...]
    term: str


@dataclass(frozen=True)
class WordCount:
    """The number of words in a text. A missing text is an empty one, here and in the other features of prose."""

    columns: tuple[int, ...]


ProseFeature = TextScore | HasWord | WordCount
DerivedFeature = Pair | Projection | TargetStatistic | TimePart | ProseFeature


@dataclass(frozen=True, eq=False)
class DerivedFeatures:
    """The derived features of a model, in the order in which its trees number them."""

    features: tuple[DerivedFeature, ...]
    scalings: Mapping[int, Scaling] = field(default_factory=dict)
    """By column, for those that a projection reads."""

    @staticmethod
    def of(features: Sequence[DerivedFeature], scalings: Mapping[int, Scaling]) -> "DerivedFeatures | None":
        """None if there are no features. Scalings that no projection reads are left out."""
        scaled = sorted({j for feature in features if isinstance(feature, Projection) for j in feature.columns})
        return DerivedFeatures(tuple(features), {j: scalings[j] for j in scaled}) if features else None

    def __len__(self) -> int:
        return len(self.features)

    def of_kind(self, kind: type | UnionType) -> dict[int, Any]:
        """Those of one class, such as ``Pair``, by their place among the derived features."""
        return {place: feature for place, feature in enumerate(self.features) if isinstance(feature, kind)}

    @property
    def vocabularies(self) -> dict[int, Vocabulary]:
        """By column, for those that have a ``TextScore``."""
        return {score.columns[0]: score.vocabulary for score in self.of_kind(TextScore).values()}


def unnamed_tree_schema(schema: Schema, derived: DerivedFeatures) -> Schema:
    """Describes what the trees read, as ``with_derived`` returns it. Its missing values are all NaN."""
    return Schema(schema.n_features + len(derived), categories=schema.categories)


def tree_schema(schema: Schema, derived: DerivedFeatures | None) -> Schema:
    """The columns and then the derived features, each of which is named by its formula."""
    if derived is None:
        return schema
    columns = column_names(schema)
    names = dict.fromkeys(columns)
    for feature in derived.features:
        name = first_choice = formula(feature, columns, _TERMS_IN_NAME)
        copy = 1
        while name in names:
            copy += 1
            name = f"{first_choice} #{copy}"
        names[name] = None
    types = schema.types and (*schema.types, *["float"] * len(derived))
    return replace(schema, n_features=len(names), names=tuple(names), types=types, missing=math.nan, rules=NO_RULES)


def column_names(schema: Schema) -> tuple[str, ...]:
    """A column without a name is called f0, f1 and so on, as in XGBoost."""
    return schema.names or tuple(f"f{j}" for j in range(schema.n_features))


def as_written(term: str) -> str:
    """A word or a pair of words, without the spaces that a text's plain form added."""
    return re.sub(f"(?<=[{IDEOGRAPHS}]) (?=[{IDEOGRAPHS}])", "", term.strip())


def formula(feature: DerivedFeature, names: Sequence[str], most_terms: int | None = None) -> str:
    """Such as ``price / area``, ``mean_target(town, type)`` or ``0.8 scaled(age) - 1.2 scaled(income)``."""
    operands = [names[j] for j in feature.columns]
    if isinstance(feature, Pair):
        return f" {feature.operation} ".join(operands)
    if isinstance(feature, TimePart):
        return f"{feature.part}({', '.join(operands)})"
    if isinstance(feature, TargetStatistic):
        measured = "mean_target" if feature.output is None else f"share_of_class_{feature.output}"
        return f"{measured}({', '.join(operands)})"
    if isinstance(feature, TextScore):
        measured = "text_score" if feature.output is None else f"text_score_of_class_{feature.output}"
        return f"{measured}({operands[0]})"
    if isinstance(feature, HasWord):
        return f'has_word({operands[0]}, "{as_written(feature.term)}")'
    if isinstance(feature, WordCount):
        return f"word_count({operands[0]})"
    largest_first = sorted(zip(feature.weights, operands, strict=True), key=lambda term: -abs(term[0]))
    terms = [f"{'-' if weight < 0 else '+'} {abs(weight):.3g} scaled({name})" for weight, name in largest_first]
    shown = terms[:most_terms]
    text = " ".join(shown) + " + ..." * (len(shown) < len(terms))
    return text.removeprefix("+ ")
