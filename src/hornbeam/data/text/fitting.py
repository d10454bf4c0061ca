"""Decides, in training, what a column of text holds and how its values are written."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import DATE_ORDERS, Notation
from hornbeam.data.text.codes import are_codes, are_names
from hornbeam.data.text.column import TRUTHS, TextColumn
from hornbeam.data.text.dates import (
    POSIX_LAST_YEAR,
    ParsedDates,
    are_periods,
    are_seasons,
    fit_last_year,
    may_start_with_year,
    parse_dates,
    parse_span,
    unit_of_spans,
)
from hornbeam.data.text.numbers import (
    ParsedNumbers,
    commonest_unit,
    in_unit,
    is_currency,
    is_unit_rare,
    parse_numbers,
)
from hornbeam.data.text.reading import Parsed, Reading

_SAMPLE_LABELS = 500
_MAY_BE_QUANTITY = re.compile(r"(?:[^\W\d_]{0,9}\W{1,3}|[a-z]{3}, [a-z]{3,9} |USD|EUR|Rs)?\d|[+-]?inf$", re.IGNORECASE)
_FEWEST_SPANS = 20  # fewer values such as "16:10" may be ratios or scores
_DAY = 86_400


class TextKind(NamedTuple):
    kind: Literal["number", "boolean", "datetime", "duration", "time of day", "text", "codes"]
    """Codes are text of which much looks like numbers."""

    parsed: Parsed | None = None
    """For numbers and times."""

    @property
    def time_kind(self) -> str | None:
        """The entry for the schema's ``kinds``."""
        return self.kind if self.kind in ("datetime", "duration", "time of day") else None


def find_kind(column: TextColumn, reading: Reading) -> TextKind:
    """What most of a column's values are. ``column`` has no padding and no markers, and at least one label."""
    if len(column.labels) <= 6 and all(label.lower() in TRUTHS for label in column.labels):
        return TextKind("boolean")
    if are_seasons(column.labels):
        return TextKind("text")
    if are_periods(column.labels):  # before numbers, which 07.2023 and 2023Q3 resemble
        periods = column.select(column.is_quantity(()))
        return TextKind("datetime", parse_dates(periods, list(DATE_ORDERS), POSIX_LAST_YEAR))
    if not may_be_quantities(column.labels):
        return TextKind("text")
    numbers = _parse_numbers(column)
    values = numbers.column
    parsed: Parsed = numbers
    finding = TextKind("number", numbers)
    if not _is_most(values, numbers.looks_numeric):
        parsed = parse_dates(values, list(DATE_ORDERS), POSIX_LAST_YEAR)
        finding = TextKind("datetime", parsed)
        if 2 * values.counts[parsed.is_readable].sum() <= values.n_values:
            return _find_spans(values)
        parsed = _in_usual_orders(parsed)
    elif are_names(numbers):
        return TextKind("text")
    elif are_codes(numbers):
        return TextKind("codes")
    reading.observe(column.title, parsed.matter, parsed.shown())
    return finding


def _find_spans(column: TextColumn) -> TextKind:
    """Times of day or durations, if all labels are such; or else text."""
    if len(column.labels) <= _FEWEST_SPANS or np.isnan(parse_span(column.labels[0])):
        return TextKind("text")
    seconds = np.array(list(map(parse_span, column.labels)))
    if np.isnan(seconds).any():
        return TextKind("text")
    if unit := unit_of_spans(column.labels):
        seconds = np.array([parse_span(label, unit) for label in column.labels])
    is_clock = not unit and seconds.max() < _DAY and not any("day" in label for label in column.labels)
    return TextKind("time of day" if is_clock else "duration", Parsed(column, "decimal", {"point": seconds}))


def as_numbers(column: TextColumn, reading: Reading) -> TextKind:
    """For a column that must hold numbers, whatever most of its values are."""
    numbers = _parse_numbers(column)
    reading.observe(column.title, numbers.matter, numbers.shown())
    return TextKind("number", numbers)


def _parse_numbers(column: TextColumn) -> ParsedNumbers:
    """Of the labels that do not mean missing."""
    values = column.select(column.is_quantity(()))
    numbers = parse_numbers(values)
    if numbers.is_readable.all() or not (unit := commonest_unit(numbers)):
        return numbers
    return parse_numbers(values.select(values.is_quantity((), unit)))


def may_be_quantities(labels: Sequence[str] | NDArray[Any]) -> bool:
    """A glance at some labels spares a column of words, or of codes such as "A17", its parsing."""
    step = len(labels) // _SAMPLE_LABELS + 1
    return any(_MAY_BE_QUANTITY.match(label.strip()) for label in labels[::step])


def feature_type(finding: TextKind, notation: Notation, values: NDArray[np.float64]) -> str:
    """XGBoost's name for a column of numbers or datetimes with these values."""
    are_whole = np.isfinite(values).all() and (values == np.floor(values)).all()
    return "int" if are_whole and finding.kind == "number" and notation.unit != "%" else "float"


def _is_most(column: TextColumn, chosen: NDArray[np.bool_]) -> bool:
    """Whether these labels are half of the rows, or half of the distinct values."""
    return bool(2 * column.counts[chosen].sum() >= column.n_values or 2 * chosen.sum() >= len(chosen))


def _in_usual_orders(parsed: Parsed) -> Parsed:
    """A short year comes first only on the user's word, since nearly any date with one could be read that way."""
    return replace(parsed, ways={order: values for order, values in parsed.ways.items() if order != "year-first"})


def fit_notation(parsed: Parsed, reading: Reading, advice: str) -> tuple[Notation, NDArray[np.float64]]:
    """How a column is written, and its labels' values. ``find_kind`` has seen all the table's columns by now."""
    if isinstance(parsed, ParsedDates):
        return _fit_dates(parsed, reading, advice)
    if not isinstance(parsed, ParsedNumbers):  # times of day and durations
        return Notation(unit=unit_of_spans(parsed.column.labels)), parsed.lowest
    mark = _fit_way(parsed, reading)
    unit = commonest_unit(parsed)
    if unit != "%" and not is_currency(unit) and is_unit_rare(parsed):  # a stray "2A" does not make the column amperes
        unit = ""
    values = in_unit(parsed, reading.choose(parsed, mark, advice, is_strict=True), unit, advice)
    largest = float(np.abs(values[np.isfinite(values)]).max(initial=0)) if unit == "%" else None
    return Notation(noteworthy_mark(mark, reading) if parsed.is_plain else mark, unit, largest), values


def noteworthy_mark(mark: str | None, reading: Reading) -> str | None:
    """For a column of plain numbers: the table's decimal mark, unless it is the point that any program writes."""
    return None if mark == "point" and not reading.decimal and reading.separator in (",", None) else mark


def _fit_way(parsed: Parsed, reading: Reading) -> str | None:
    """If the column shows several ways, the one that reads most of it: the other values are then its faults."""
    if len(parsed.shown()) > 1 and not getattr(reading, parsed.matter):
        return max(parsed.ways, key=lambda way: parsed.column.counts[~np.isnan(parsed.ways[way])].sum())
    return reading.infer(parsed.column.title, parsed.matter)


def _fit_dates(parsed: ParsedDates, reading: Reading, advice: str) -> tuple[Notation, NDArray[np.float64]]:
    usual = parsed if reading.date_order else _in_usual_orders(parsed)
    order = _fit_way(usual, reading)
    if not reading.date_order and may_start_with_year(parsed, order):
        raise ValueError(reading.doubt(parsed, parsed.has_short_year))
    seconds = reading.choose(usual, order, advice, is_strict=True)
    return Notation(date_order=order, last_year=fit_last_year(parsed, seconds, advice)), seconds
