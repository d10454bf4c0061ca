"""Dates, times and durations as people write them, as seconds. A time without an offset is taken as UTC."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import DATE_ORDERS
from hornbeam.data.text.column import TextColumn, find_shapes, is_blank
from hornbeam.data.text.reading import Parsed

POSIX_LAST_YEAR = 2068

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}

# The patterns are matched against shapes, in which 1 stands for any digit.
_DIGITS = str.maketrans("0123456789", "1" * 10)
_GAP = r"[-/., 年月]+"
_ZONES = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "CET": 1,
    "CEST": 2,
    "EDT": -4,
    "EST": -5,
    "CDT": -5,
    "MDT": -6,
    "PDT": -7,
    "PST": -8,
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_AFTER_SECONDS = (
    r"(?:[.,](?P<fraction>1{1,9})1*)?(?: ?(?P<half>[ap])m)?"
    rf"(?: ?(?P<sign>[+-])(?P<zone_hours>11):?(?P<zone_minutes>11)?)?(?: ?(?P<zone>{'|'.join(_ZONES)}))?"
)
_STAMPS = (
    re.compile(
        rf"{_WEEKDAY}(?P<first>1{{1,4}}|[a-z]{{3,9}})(?:st|nd|rd|th)?{_GAP}"
        rf"(?P<second>11?|[a-z]{{3,9}})(?:st|nd|rd|th)?{_GAP}(?P<third>1{{1,4}})日?"
        rf"(?:(?:T|,? +(?=11?:))(?P<hour>11?)(?::(?P<minute>11)(?::(?P<seconds>11))?)?{_AFTER_SECONDS})?",
        re.IGNORECASE,
    ),
    re.compile(  # ISO 8601 without separators
        rf"(?P<first>1111)(?P<second>11)(?P<third>11)T(?P<hour>11)(?P<minute>11)(?P<seconds>11)?{_AFTER_SECONDS}"
    ),
)

# Months, quarters and weeks. These patterns are matched against the labels themselves, since a column has few.
_YEAR = r"(?P<year>(?:19|20)[0-9]{2})"
_PERIODS = tuple(
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_YEAR}(?:[-/]| ?M)(?P<month>0[1-9]|1[0-2])",
        rf"{_YEAR}年(?P<month>0?[1-9]|1[0-2])月",
        rf"(?P<month>0[1-9]|1[0-2]|[1-9](?=/))[-/.]{_YEAR}",
        rf"(?P<month>{'|'.join(_MONTHS)}){_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}(?P<month>{'|'.join(_MONTHS)})",
        rf"{_YEAR}[-/ ]?Q(?P<quarter>[1-4])",
        rf"Q(?P<quarter>[1-4])[-/ ]{_YEAR}",
        rf"{_YEAR}-?W(?P<week>0[1-9]|[1-4][0-9]|5[0-3])",
    )
)
_TWO_YEARS = re.compile(r"([0-9]{4})[-/]([0-9]{2})")
_EPOCH = dt.date(1970, 1, 1)

IN_MINUTES = "min"
"""The unit in the notation of durations whose two fields are minutes and seconds, and not hours and minutes."""

_SPAN = re.compile(r"(?:(-?[0-9]+) days?,? ?\+?)?(?:([0-9]+):([0-5][0-9])(?::([0-5][0-9])(?:\.([0-9]{1,9}))?)?)?")
_DAY = 86_400
_MINUTES_PER_USUAL_HOUR = 4  # counts of minutes reach this many times the median count of hours, at least

_CLEAR_YEARS = (1969, 2039)  # without a notation, other years of two digits could be in either century
_NEAR_FUTURE = 20  # years
_FAR_FUTURE = 50


@dataclass(frozen=True)
class ParsedDates(Parsed):
    has_short_year: NDArray[np.bool_]
    """For each label, whether its year has two digits."""


def parse_dates(column: TextColumn, orders: Sequence[str], last_year: int) -> ParsedDates:
    """Read each label in each of the ``orders``. A month's name, or a full year in front, settles the order."""
    shapes, shape_of = find_shapes(column.labels, _DIGITS)
    ways = {order: np.full(len(shape_of), np.nan) for order in orders}
    has_short_year = np.zeros(len(shape_of), np.bool_)
    for position, shape in enumerate(shapes):
        stamp = _match(shape)
        if stamp is None and not _may_be_period(shape):
            continue
        places = np.flatnonzero(shape_of == position)
        if stamp is None:
            starts = [period_start(column.labels[place]) for place in places.tolist()]
            for order in orders:
                ways[order][places] = starts
            continue
        labels = np.array([column.labels[place] for place in places.tolist()], f"U{len(shape)}")
        fields = _Fields(stamp, labels.view(np.uint32).reshape(len(places), -1))
        seconds, fraction = fields.time_of_day()
        for order in orders:
            ways[order][places] = fraction + (fields.days(order, last_year) * _DAY + seconds)
        has_short_year[places] = 4 not in (len(stamp["first"]) * stamp["first"].isdecimal(), len(stamp["third"]))
    return ParsedDates(column, "date_order", ways, has_short_year)


@lru_cache(maxsize=1 << 12)
def _match(shape: str) -> re.Match[str] | None:
    stamp = _STAMPS[0].fullmatch(shape) or _STAMPS[1].fullmatch(shape)
    names = [name.lower() for name in stamp.group("first", "second") if name.isalpha()] if stamp else []
    return stamp if len(names) < 2 and all(name in _MONTHS for name in names) else None


def _may_be_period(shape: str) -> bool:
    """Whether a label of this shape is a period, when its digits are those of a valid one."""
    return not math.isnan(period_start(shape.replace("1111", "2001")))


def period_start(label: str) -> float:
    """The first day of a month, a quarter or an ISO week, such as "2024-07", "Q3 2024" or "2024-W27"; or NaN."""
    period = next(filter(None, (pattern.fullmatch(label) for pattern in _PERIODS)), None)
    if period is None:
        return math.nan
    fields = period.groupdict()
    year = int(fields["year"])
    if "week" in fields:
        start = dt.date.fromisocalendar(year, 1, 1) + dt.timedelta(weeks=int(fields["week"]) - 1)
    elif "quarter" in fields:
        start = dt.date(year, 3 * int(fields["quarter"]) - 2, 1)
    else:
        start = dt.date(year, _MONTHS.get(fields["month"].lower()) or int(fields["month"]), 1)
    return (start - _EPOCH).total_seconds()


def are_periods(labels: Sequence[str]) -> bool:
    """Whether all labels are months, quarters or weeks. 10.2023 could be a number, so it needs one like 07.2023."""
    if any(math.isnan(period_start(label)) and not is_blank(label) for label in labels):
        return False
    periods = filterfalse(is_blank, labels)
    return any(not label.replace(".", "").isdecimal() or label.startswith("0") for label in periods)


def are_seasons(labels: Sequence[str]) -> bool:
    """Whether each label names two years in a row, as "2009-10" does, which could otherwise pass for a month."""
    pairs = map(_TWO_YEARS.fullmatch, labels)
    return all(pair and (int(pair[1]) + 1) % 100 == int(pair[2]) for pair in pairs)


class _Fields:
    """The numbers in labels of one shape. ``characters`` is (labels, length), of code points."""

    def __init__(self, stamp: re.Match[str], characters: NDArray[np.uint32]) -> None:
        self._stamp = stamp
        self._characters = characters

    def _number(self, name: str) -> NDArray[np.int64]:
        text = self._stamp[name] or ""
        if text.isalpha():
            return np.full(len(self._characters), _MONTHS[text.lower()])
        digits = self._characters[:, slice(*self._stamp.span(name))].astype(np.int64) - ord("0")
        return np.asarray(digits @ 10 ** np.arange(len(text), dtype=np.int64)[::-1])

    def days(self, order: str, last_year: int) -> NDArray[np.float64]:
        """The days since 1970, or NaN where the label is no date in that order."""
        names = ("first", "second", "third")
        first, second = self._stamp.group("first", "second")
        if first.isalpha():
            order = "month-first"
        elif len(first) == 4:
            order = "year-first"
        elif second.isalpha():
            order = "day-first"
        year_name, month_name, day_name = (names[place] for place in DATE_ORDERS[order])
        if len(self._stamp[year_name]) not in (2, 4) or len(self._stamp[day_name]) > 2 or first == "111":
            return np.full(len(self._characters), np.nan)
        year, month, day = map(self._number, (year_name, month_name, day_name))
        if len(self._stamp[year_name]) == 2:
            year = last_year - (last_year - year) % 100
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
        is_date = (year >= 1) & (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
        return np.where(is_date, dates.astype(np.int64), np.nan)

    def time_of_day(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The whole seconds since midnight in UTC, or NaN for no valid time; and the fraction of a second."""
        hour, minute, seconds = map(self._number, ("hour", "minute", "seconds"))
        is_time = (hour < 24) & (minute < 60) & (seconds <= 60)
        if half := self._stamp["half"]:
            is_time &= (hour >= 1) & (hour <= 12)
            hour = hour % 12 + 12 * (half.lower() == "p")
        offset = (self._number("zone_hours") * 60 + self._number("zone_minutes")) * (
            -1 if self._stamp["sign"] == "-" else 1
        )
        if not self._stamp["sign"]:
            offset = offset + 60 * _ZONES[(self._stamp["zone"] or "Z").upper()]
        fraction = self._number("fraction") / 10 ** len(self._stamp["fraction"] or "")
        return np.where(is_time, (hour * 60 + minute - offset) * 60 + seconds, np.nan), fraction


def years_of(seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.floor(seconds).astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970


def may_start_with_year(parsed: ParsedDates, order: str | None) -> bool:
    """Whether dates such as 23/01/05 make at least as much sense with the year first as in ``order``.

    Most dates with a short year read both ways. In the wrong order, the days become years that scatter over three
    decades, and the years become days that keep to a narrow range.
    """
    with_year_first = parsed.ways["year-first"]
    if not parsed.has_short_year.any() or np.isnan(with_year_first).any():
        return False
    as_read = parsed.ways[order or "day-first"]
    if np.isnan(as_read).any():
        return True
    has_few_days = len(as_read) >= 20 and np.ptp(years_of(with_year_first)) < 19
    return not np.array_equal(with_year_first, as_read) and bool(
        has_few_days or np.ptp(with_year_first) < np.ptp(as_read)
    )


def fit_last_year(parsed: ParsedDates, seconds: NDArray[np.float64], advice: str) -> int | None:
    """The end of the hundred years in which a column's years of two digits lie, now and later."""
    years = years_of(seconds)
    this_year = dt.date.today().year
    if parsed.has_short_year.any():
        first, last = _shortest_span(np.unique(years % 100))
        # As late as is likely: a span that has begun may reach further ahead than one that has not.
        first = this_year + 10 - (this_year + 10 - first) % 100
        last = first + (last - first) % 100
        if first <= this_year + 1 and this_year + _NEAR_FUTURE < last <= this_year + _FAR_FUTURE:
            raise ValueError(
                f"{parsed.column.cite(parsed.has_short_year & (years % 100 == last % 100))} may be in {last - 100} "
                f"or in {last}; write the years in full, or else {advice}"
            )
        if last > this_year + _NEAR_FUTURE:
            first = first - 100
            last = last - 100
    else:
        first = int(years.min())
        last = int(years.max())
    spare_years = 99 - (last - first)
    if spare_years < 0:
        return None
    return min(last + spare_years * 3 // 4, last + 2 * _NEAR_FUTURE)


def _shortest_span(short_years: NDArray[np.int64]) -> tuple[int, int]:
    """The first and the last of the shortest run of years that holds all the ascending ones. It may pass 99."""
    gaps = np.diff(short_years, append=short_years[0] + 100)
    if gaps.max() <= 2:  # a whole century has no gap to show where it starts, so it ends today
        return (dt.date.today().year + 1) % 100, dt.date.today().year % 100
    before_gap = int(gaps.argmax())
    return int(short_years[(before_gap + 1) % len(gaps)]), int(short_years[before_gap])


def check_centuries(parsed: ParsedDates, seconds: NDArray[np.float64]) -> None:
    """For a column whose training data did not place short years: refuse those that are not plain by themselves."""
    years = years_of(seconds)
    if (is_doubtful := parsed.has_short_year & ((years < _CLEAR_YEARS[0]) | (years > _CLEAR_YEARS[1]))).any():
        raise ValueError(f"{parsed.column.cite(is_doubtful)} may be in either century; write the year in full")


def parse_span(label: str, unit: str = "") -> float:
    """A duration or a time of day, such as "2 days 03:04:05.5" or "22:20", or NaN. ``unit`` is its notation's."""
    is_in_minutes = unit == IN_MINUTES and _has_two_fields(label)
    span = _SPAN.fullmatch(f"0:{label.zfill(len('00:00'))}" if is_in_minutes else label)
    if span is None:
        return np.nan
    days, hours, minutes, seconds, ticks = (int(part or 0) for part in span.groups())
    return float(ticks / 10 ** len(span[5] or "") + (days * _DAY + hours * 3600 + minutes * 60 + seconds))


def _has_two_fields(label: str) -> bool:
    return label.count(":") == 1 and "day" not in label


def unit_of_spans(labels: Sequence[str]) -> str:
    """``IN_MINUTES`` for spans that have hours only when they need them, as "59:20" and "1:04:45" do.

    Times of day may have two fields or three as well. But then the first fields of both kinds are of one size.
    """
    minutes = [int(label.partition(":")[0]) for label in labels if _has_two_fields(label)]
    hours = [int(label.partition(":")[0]) for label in labels if label.count(":") == 2 and "day" not in label]
    if not minutes or not hours or max(minutes) >= 60 or min(hours) == 0:
        return ""
    return IN_MINUTES if np.median(hours) < max(minutes) / _MINUTES_PER_USUAL_HOUR else ""


def spell_times(seconds: NDArray[Any], kind: str) -> list[str]:
    """Labels for times, which the functions above read back."""
    if kind != "datetime":
        return [str(dt.timedelta(seconds=value)) for value in seconds.tolist()]
    stamps = np.round(seconds * 1e6).astype("datetime64[us]")
    return [label.replace("T", " ").removesuffix(".000000") for label in stamps.astype(str).tolist()]
