"""Decides what kind of values a column holds, and converts a column to a given kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import polars as pl

from hornbeam.workflow.source import ReadOptions, Source
from hornbeam.workflow.values.dates import fitting_orders, looks_like_dates, parse_dates
from hornbeam.workflow.values.labels import find_levels, match_levels
from hornbeam.workflow.values.numbers import (
    are_plain_numbers,
    decimal_mark,
    fitting_marks,
    looks_numeric,
    parse_numbers,
    without_blanks,
)

_MISSING = frozenset({"?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
_TRUTHS = {"true": True, "false": False}
_VALUES = frozenset({*_TRUTHS, "inf", "infinity", "nan"})
_SAMPLE_ROWS, _GLANCE_ROWS = 2000, 200


class Kind(StrEnum):
    NUMBER = "number"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATETIME = "datetime"


@dataclass(frozen=True)
class Column:
    """What a model remembers of a column, so that it reads every later file alike."""

    name: str
    kind: Kind
    levels: Sequence[str] = ()


@dataclass(frozen=True)
class ColumnReader:
    """Reads the columns of one file. Names are in the file's spelling."""

    source: Source
    options: ReadOptions
    _latest: dict[str, pl.Series] = field(default_factory=dict)  # each step for a column starts from its text
    _counts: dict[str, dict[str, int]] = field(default_factory=dict)

    def kind(self, name: str) -> Kind | None:
        """The kind that most of the column's values have, or None if it has no values."""
        values = self.source.frame[name]
        if values.dtype != pl.String:
            return _declared_kind(values) if values.count() else None
        text = self.text(name).drop_nulls()
        if text.is_empty():
            return None
        labels = self._counts.get(name)
        if labels and all(map(_is_word, labels)):
            return Kind.TEXT
        text = text if len(text) <= _SAMPLE_ROWS else text.sample(_SAMPLE_ROWS, seed=0)
        if are_plain_numbers(text):
            return Kind.NUMBER
        text = without_blanks(text).drop_nulls()
        if looks_numeric(text):
            return Kind.NUMBER
        if looks_like_dates(text):
            return Kind.DATETIME
        return Kind.BOOLEAN if _are_truths(text) and _are_truths(self.text(name)) else Kind.TEXT

    def describe(self, name: str, kind: Kind) -> Column:
        """The column as one of this kind, with its levels if it is text."""
        if kind is not Kind.TEXT:
            return Column(name, kind)
        text = self.text(name)
        counts = self._counts.get(name) or _count(text)
        return Column(name, kind, find_levels(text, counts, self.source, self.options.case))

    def read(self, column: Column, advice: str = "mend it, or declare it with --missing") -> pl.Series:
        """The values as the column's kind, with null for missing. ``advice`` ends a message about a bad value."""
        name = self.source.find(column.name)
        if column.kind is Kind.TEXT:
            values = match_levels(self.text(name), column.levels, self.source, self.options.case)
        elif column.kind is Kind.NUMBER:
            values = self._numbers(name, advice)
        elif column.kind is Kind.BOOLEAN:
            values = self._booleans(name, advice)
        else:
            values = self._datetimes(name, advice)
        return values.alias(column.name)

    def text(self, name: str) -> pl.Series:
        """The values as text, with null for missing."""
        if name not in self._latest:
            self._latest.clear()
            self._counts.clear()
            self._latest[name] = self._text(name)
        return self._latest[name]

    def _text(self, name: str) -> pl.Series:
        values = self.source.frame[name]
        _declared_kind(values)
        text = values if self.source.separator else values.cast(pl.String).str.strip_chars()
        if values.dtype.is_float():  # whole numbers become floats in a frame as soon as one is missing
            text = text.str.strip_suffix(".0")
        markers = (_MISSING | {"", *self.options.missing}) - set(self.options.not_missing)
        if text.head(_GLANCE_ROWS).n_unique() <= _GLANCE_ROWS // 2:  # one count spares several passes over the rows
            counts = _count(text)
            self._counts[name] = {label: count for label, count in counts.items() if label not in markers}
            if len(self._counts[name]) == len(counts):
                return text
        missing = text.is_in(list(markers)).fill_null(False)
        return text.set(missing, None) if missing.any() else text

    @cached_property
    def _usual_mark(self) -> str | None:
        return decimal_mark(next(self.source.all_parts()) if self.source.all_parts else self.source)

    def _shown_elsewhere(self, name: str, fitting: Callable[[pl.Series], list[str]]) -> str | None:
        """The one way to read a column that another part of the file allows, so that parts read like the whole."""
        for part in self.source.all_parts() if self.source.all_parts else ():
            if len(ways := fitting(without_blanks(ColumnReader(part, self.options).text(name)))) == 1:
                return ways[0]
        return None

    def _mark(self, name: str) -> str | None:
        return self._shown_elsewhere(name, fitting_marks) or self._usual_mark

    def _numbers(self, name: str, advice: str) -> pl.Series:
        values = self.source.frame[name]
        if isinstance(values.dtype, pl.Duration):
            values = values.dt.total_microseconds() / 1e6
        elif values.dtype == pl.Time:
            values = values.to_physical() / 1e9
        elif values.dtype.is_decimal() or values.dtype == pl.Boolean:
            values = values.cast(pl.Float64)
        elif not values.dtype.is_numeric():
            text = without_blanks(self.text(name))
            values = parse_numbers(text, self.source, self.options.decimal, lambda: self._mark(name), advice)
        if self.options.missing:
            markers = pl.Series(self.options.missing).cast(pl.Float64, strict=False).drop_nulls().to_list()
            values = values.set(values.cast(pl.Float64).is_in(markers).fill_null(False), None)
        return values.fill_nan(None) if values.dtype.is_float() else values

    def _booleans(self, name: str, advice: str) -> pl.Series:
        text = without_blanks(self.text(name))
        spellings = {**_TRUTHS, "1": True, "0": False}
        values = text.str.to_lowercase().replace_strict(spellings, default=None, return_dtype=pl.Boolean)
        if values.count() < text.count():
            faulty = values.is_null() & text.is_not_null()
            raise ValueError(f"{self.source.cite(text, faulty)} is neither true nor false; {advice}")
        return values

    def _datetimes(self, name: str, advice: str) -> pl.Series:
        values = self.source.frame[name]
        if values.dtype in (pl.Date, pl.Datetime):
            return values.cast(pl.Datetime("us"))
        text, order = without_blanks(self.text(name)), self.options.date_order
        return parse_dates(text, self.source, order, lambda: self._shown_elsewhere(name, fitting_orders), advice)


def _is_word(label: str) -> bool:
    """Whether it can be nothing but a label."""
    is_plain = label.replace("_", "").isalnum() or not any(map(str.isnumeric, label))
    return is_plain and label[0].isalpha() and label.lower() not in _VALUES


def _count(text: pl.Series) -> dict[str, int]:
    return dict(text.drop_nulls().alias("label").value_counts().iter_rows())


def _are_truths(text: pl.Series) -> bool:
    return text.unique().str.to_lowercase().is_in(list(_TRUTHS)).all()


def _declared_kind(values: pl.Series) -> Kind:
    dtype = values.dtype
    if dtype == pl.Boolean:
        return Kind.BOOLEAN
    if dtype in (pl.Date, pl.Datetime):
        return Kind.DATETIME
    if dtype.is_numeric() or dtype.is_temporal():
        return Kind.NUMBER
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return Kind.TEXT
    raise ValueError(f"column {values.name!r} holds {dtype}, which cannot be learned from; use --drop")
