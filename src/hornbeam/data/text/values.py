"""Reads text as numbers or times, value by value, as a model's schema says that they are written."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import DATE_ORDERS, Notation, ReadingRules, Schema
from hornbeam.data.text.column import TRUTHS, TextColumn
from hornbeam.data.text.dates import POSIX_LAST_YEAR, ParsedDates, check_centuries, parse_dates, parse_span
from hornbeam.data.text.numbers import (
    ParsedNumbers,
    commonest_unit,
    in_unit,
    is_currency,
    parse_numbers,
)
from hornbeam.data.text.reading import Parsed, Reading


def read_values(columns: Mapping[int, TextColumn], schema: Schema, reading: Reading) -> dict[int, NDArray[np.float64]]:
    """By feature, the value of each of its labels, with NaN for those that mean missing or do not occur."""
    values: dict[int, NDArray[np.float64]] = {}
    pending: list[tuple[int, NDArray[np.bool_], Parsed]] = []
    for feature, column in columns.items():
        column = column.stripped()  # noqa: PLW2901
        notation = schema.rules.notation(feature)
        is_present = column.is_quantity(schema.rules.markers, notation.unit)
        values[feature] = _read_words(column, is_present, schema, feature, reading)
        is_left = is_present & np.isnan(values[feature])
        if is_left.any():
            parsed = _parse(column.select(is_left), schema, feature, reading)
            expected = notation.date_order if parsed.matter == "date_order" else notation.decimal or "point"
            reading.observe(
                column.title, parsed.matter, parsed.shown(), None if schema.rules.lacks_notations else expected
            )
            pending.append((feature, is_left, parsed))
    for feature, is_left, parsed in pending:
        values[feature][is_left] = _choose(parsed, schema.rules.notation(feature), schema.rules, reading)
    reading.check_assumptions()
    return values


def _read_words(
    column: TextColumn, is_present: NDArray[np.bool_], schema: Schema, feature: int, reading: Reading
) -> NDArray[np.float64]:
    """The values that are no numbers or dates: true and false, and durations such as "1:30:00". All others are NaN."""
    levels = schema.categories.get(feature)
    is_boolean = schema.types is not None and schema.types[feature] == "i"
    if schema.kinds.get(feature) in ("duration", "time of day"):
        unit = schema.rules.notation(feature).unit
        values = np.array([parse_span(label, unit) for label in column.labels])
    elif is_boolean or (levels is not None and levels.position_of.keys() <= {0, 1}):
        values = np.array([TRUTHS.get(label.lower(), np.nan) for label in column.labels])
    else:
        return np.full(len(column.labels), np.nan)
    if (
        is_boolean
        and (is_other := is_present & np.isnan(values) & ~column.where({"0", "1", "0.0", "1.0"}.__contains__)).any()
    ):
        raise ValueError(f"{column.cite(is_other)} is neither true nor false; {reading.advice()}")
    return np.where(is_present, values, np.nan)


def _parse(column: TextColumn, schema: Schema, feature: int, reading: Reading) -> Parsed:
    if schema.kinds.get(feature) != "datetime":
        return parse_numbers(column)
    notation = schema.rules.notation(feature)
    known = reading.date_order or notation.date_order
    may_start_with_year = known == "year-first" or not (known or schema.rules.lacks_notations)
    orders = [order for order in DATE_ORDERS if order != "year-first" or may_start_with_year]
    return parse_dates(column, orders, notation.last_year or POSIX_LAST_YEAR)


def _choose(parsed: Parsed, notation: Notation, rules: ReadingRules, reading: Reading) -> NDArray[np.float64]:
    way = notation.date_order if parsed.matter == "date_order" else notation.decimal
    if way is None and rules.lacks_notations:
        way = reading.infer(parsed.column.title, parsed.matter)
    elif way is None and parsed.matter == "decimal":
        way = reading.default_mark(parsed)
    values = reading.choose(parsed, way, reading.advice())
    if isinstance(parsed, ParsedDates):
        if notation.last_year is None and not rules.lacks_notations:
            check_centuries(parsed, values)
        return values
    assert isinstance(parsed, ParsedNumbers)
    values = np.where(np.isin(values, rules.numeric_markers), np.nan, values)
    if rules.lacks_notations and set(parsed.units.tolist()) <= {"", "%"}:
        return np.where(parsed.units == "%", values / 100, values)
    given = commonest_unit(parsed)
    unit = notation.unit or (given if is_currency(given) else "")  # a currency does not change a number's size
    return in_unit(parsed, values, unit, reading.advice())
