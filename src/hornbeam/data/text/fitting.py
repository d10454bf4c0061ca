"""Decides, in training, what a column of text holds and how its values are written."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Notation
from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.dates import (
    ORDERS,
    POSIX_LAST_YEAR,
    ParsedDates,
    fit_last_year,
    may_start_with_year,
    parse_dates,
)
from hornbeam.data.text.numbers import (
    TRUTHS,
    ParsedNumbers,
    commonest_unit,
    in_unit,
    is_currency,
    is_unit_rare,
    parse_numbers,
    unit_key,
)
from hornbeam.data.text.reading import Parsed, Reading

_SAMPLE_LABELS = 500
_MAY_BE_QUANTITY = re.compile(r"(?:[^\W\d_]{0,9}\W{1,3}|USD|EUR|Rs)?\d|[+-]?inf$", re.IGNORECASE)
_CODE = re.compile(r"[0-9]+(?:[A-Z]{1,3}|[a-z]|st|nd|rd|th)|[A-Za-z]{1,3}[0-9]+[A-Za-z]?")
_MOST_UNITS = 5  # more different endings than this are parts of names or codes
_FEW_LEVELS = 30
_ROWS_TO_A_CODE = 3
_MANY_ROWS, _SOME_ROWS, _SOME_SHARE = 100, 10, 0.02  # of values that are no numbers, and yet no stray words


class Finding(NamedTuple):
    kind: Literal["number", "boolean", "datetime", "text", "codes"]
    """Codes are text of which much looks like numbers."""

    parsed: Parsed | None = None
    """For numbers and datetimes."""


def find_kind(column: TextColumn, reading: Reading) -> Finding:
    """What most of a column's values are. ``column`` has no padding and no markers, and at least one label."""
    if len(column.labels) <= 6 and all(label.lower() in TRUTHS for label in column.labels):
        return Finding("boolean")
    if not may_be_quantities(column.labels):
        return Finding("text")
    numbers = _parse_numbers(column)
    values = numbers.column
    parsed: Parsed = numbers
    finding = Finding("number", numbers)
    if not _is_most(values, numbers.looks_numeric):
        parsed = parse_dates(values, list(ORDERS), POSIX_LAST_YEAR)
        finding = Finding("datetime", parsed)
        if 2 * values.counts[parsed.is_readable].sum() <= values.n_values:
            return Finding("text")
        parsed = _in_usual_orders(parsed)
    elif _has_names_for_units(numbers):
        return Finding("text")
    elif _are_codes(numbers):
        return Finding("codes")
    reading.observe(column.title, parsed.matter, parsed.shown())
    return finding


def as_numbers(column: TextColumn, reading: Reading) -> Finding:
    """For a column that must hold numbers, whatever most of its values are."""
    numbers = _parse_numbers(column)
    reading.observe(column.title, numbers.matter, numbers.shown())
    return Finding("number", numbers)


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


def feature_type(finding: Finding, notation: Notation, values: NDArray[np.float64]) -> str:
    """XGBoost's name for a column of numbers or datetimes with these values."""
    are_whole = np.isfinite(values).all() and (values == np.floor(values)).all()
    return "int" if are_whole and finding.kind == "number" and notation.unit != "%" else "float"


def _is_most(column: TextColumn, chosen: NDArray[np.bool_]) -> bool:
    """Whether these labels are half of the rows, or half of the distinct values."""
    return bool(2 * column.counts[chosen].sum() >= column.n_values or 2 * chosen.sum() >= len(chosen))


def _has_names_for_units(numbers: ParsedNumbers) -> bool:
    """Whether the endings are names, as in "1 Low", "2 High" or the seats "12A" and "12F", rather than units."""
    if len(set(numbers.units.tolist()) - {""}) < 2:
        return False
    labels_by_unit = defaultdict(list)
    for label, unit in zip(numbers.column.labels, numbers.units.tolist(), strict=True):
        labels_by_unit[unit_key(unit)].append(label)
    bare = labels_by_unit.pop("", [])
    if len(labels_by_unit) < 2 or 2 * len(bare) > len(numbers.units):
        return False
    if len(labels_by_unit) > _MOST_UNITS:
        return True
    labels = [label for group in labels_by_unit.values() for label in group]
    if all(map(_CODE.fullmatch, labels)):
        return len(labels) <= 2 * _FEW_LEVELS or len(labels_by_unit) > 3
    has_own_number = all(len(group) == 1 for group in labels_by_unit.values())
    return (
        has_own_number and any(len(unit) > 3 for unit in labels_by_unit) and not any(map(is_currency, labels_by_unit))
    )


def _are_codes(numbers: ParsedNumbers) -> bool:
    """Whether whole numbers are mixed with too many other labels to be a quantity, as in 1, 2, 2A or 0, 1, 2, 3+."""
    column = numbers.column
    values = numbers.lowest
    has_unit = numbers.units != ""
    is_odd = ~numbers.is_readable
    if is_unit_rare(numbers):
        is_odd |= has_unit & column.where(lambda label: label[0].isdecimal() and label[-1].isalpha())
    elif has_unit.any() and column.select(has_unit).where(_CODE.fullmatch).all():
        is_odd |= ~has_unit & (values != 0)  # a plain 1 among many 2A and 3B
    n_odd = column.counts[is_odd].sum()
    if n_odd < min(_MANY_ROWS, max(_SOME_ROWS, _SOME_SHARE * column.n_values)) or (values[~is_odd] % 1).any():
        return False
    if _ROWS_TO_A_CODE * len(column.labels) > column.n_values:
        return False
    return len(column.labels) <= _FEW_LEVELS or bool(column.select(is_odd).where(_CODE.fullmatch).all())


def _in_usual_orders(parsed: Parsed) -> Parsed:
    """A short year comes first only on the user's word, since nearly any date with one could be read that way."""
    return replace(parsed, ways={order: values for order, values in parsed.ways.items() if order != "year-first"})


def fit_notation(parsed: Parsed, reading: Reading, advice: str) -> tuple[Notation, NDArray[np.float64]]:
    """How a column is written, and its labels' values. ``find_kind`` has seen all the table's columns by now."""
    if isinstance(parsed, ParsedDates):
        return _fit_dates(parsed, reading, advice)
    assert isinstance(parsed, ParsedNumbers)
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
