"""Dates and times as people write them. A time with an offset becomes UTC; one without is taken as UTC."""

from collections.abc import Callable

import polars as pl

from hornbeam.workflow.source import Source

_STAMP = (
    r"^(?<date>.{6,}?)(?:(?:T|,? +)(?<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?: ?[AaPp][Mm])?)"
    r" ?(?:Z|UTC|GMT|(?<sign>[+-])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?)?$"
)
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
_LONG_YEAR = {"%Y-%m-%d": "^[0-9]{4}-", "%d-%B-%Y": "-[0-9]{4}$", "%B-%d-%Y": "-[0-9]{4}$"}
_FORMATS = {  # each with the shape that it applies to, since %Y would also take two digits
    order: {**_LONG_YEAR, "%d-%B-%y": "-[0-9]{2}$", f"{start}-%Y": "-[0-9]{4}$", f"{start}-%y": "-[0-9]{2}$"}
    for order, start in (("day-first", "%d-%m"), ("month-first", "%m-%d"))
}


def _read(text: pl.Series, order: str) -> pl.Series:
    """The values under one order of day and month, with null where the text is no date under it."""
    distinct = text.drop_nulls().unique()
    parts = distinct.str.extract_groups(_STAMP).struct.unnest()
    date = pl.col("date").str.replace_all(r"[-/., ]+", "-")
    day = pl.coalesce(
        pl.when(date.str.contains(shape)).then(date.str.to_date(form, strict=False))
        for form, shape in _FORMATS[order].items()
    )
    clock = pl.col("clock").fill_null("0:00").str.replace(" ", "")
    time = pl.coalesce(clock.str.to_time(form, strict=False) for form in _CLOCKS)
    minutes = pl.col("hours").cast(int).fill_null(0) * 60 + pl.col("minutes").cast(int).fill_null(0)
    offset = pl.duration(minutes=pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes))
    stamps = parts.select(day.dt.combine(time, "us") - offset).to_series()
    return text.replace_strict(distinct, stamps, default=None, return_dtype=pl.Datetime("us"))


def looks_like_dates(text: pl.Series) -> bool:
    """Whether most values are dates."""
    if not text.str.contains("[0-9]{2}").any():
        return False
    return any(2 * _read(text, order).count() > text.count() for order in _FORMATS)


def fitting_orders(text: pl.Series) -> list[str]:
    """The orders of day and month under which every value is a date."""
    return [order for order in _FORMATS if _read(text, order).count() == text.count()]


def parse_dates(
    text: pl.Series, source: Source, order: str | None, shown_elsewhere: Callable[[], str | None], advice: str
) -> pl.Series:
    """Datetimes. ``advice`` ends the message about a value that is no date."""
    order = order or source.settled.get((text.name, "order"))
    readings = {candidate: _read(text, candidate) for candidate in ([order] if order else _FORMATS)}
    best = max(readings.values(), key=pl.Series.count)
    if best.count() < text.count():
        faulty = best.is_null() & text.is_not_null()
        raise ValueError(f"{source.cite(text, faulty)} is not a date such as 2024-01-31 or 31/01/2024; {advice}")
    first, *others = (order for order, values in readings.items() if values.count() == text.count())
    if others and best.equals(readings[others[0]]):
        return best
    order = shown_elsewhere() if others else first
    if order is None:
        raise ValueError(
            f"{source.cite(text, best != readings[others[0]])} may start with the day or the month; "
            "use --date-order day-first or --date-order month-first"
        )
    source.settled[text.name, "order"] = order
    return readings[order]
