"""Hands a file's cells to the one reader of tables, ``conform``.

Text goes there as its distinct values. Most columns of a CSV file hold plain numbers, which would all be distinct,
so polars converts those beforehand wherever that cannot differ from what the reader would make of them.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl

from hornbeam.data.inputs.columns import InputColumn
from hornbeam.data.inputs.conform import conform
from hornbeam.data.inputs.frames import Frame, from_polars
from hornbeam.data.inputs.tables import from_frame
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.data.text.column import TextColumn, is_blank
from hornbeam.data.text.dates import are_periods
from hornbeam.data.text.numbers import parse_numbers
from hornbeam.data.text.reading import Reading
from hornbeam.errors import setting
from hornbeam.io.source import ReadOptions, Source

_GLANCE_ROWS = 20
_MARK_ROWS = 1000
_STARTS_A_NUMBER = re.compile(r"^[-+.0-9]", re.MULTILINE)
_SHOWS_POINT = r"(?m)^-?(?:0\.[0-9]|[0-9]{4,}\.|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})$)"  # as 0.5 and 1.25 do, but not 1.250


def new_reading(options: ReadOptions) -> Reading:
    """For one table, whose parts then share what their values show."""
    return Reading(options.decimal, options.date_order, options.case, takes_settings=True)


def in_part(reading: Reading, source: Source) -> Reading:
    """The same reading, with the rows' numbers and the notes of one part."""
    is_from_cells = bool(source.layout_flags)
    return replace(
        reading, separator=source.separator, lost_padding=is_from_cells, rows=source.rows.to_numpy(), notes=source.notes
    )


def title_of(name: str) -> str:
    """A column as a message names it."""
    return Schema(1, (name,)).describe(0)


def read_cells(
    source: Source, names: Sequence[str], marks: Mapping[str, str | None], markers: Collection[str], reading: Reading
) -> dict[str, InputColumn]:
    """Some columns of a part, by name. Those in ``marks`` may be numbers, with the decimal mark given there if any."""
    columns = {series.name: series for series in source.frame.get_columns()}
    texts = [columns[name] for name in names if name in marks and columns[name].dtype == pl.String]
    for series, shows_point in _plain_numbers(texts, [reading.decimal or marks[each.name] for each in texts], markers):
        columns[series.name] = series
        if shows_point:
            reading.observe(title_of(series.name), "decimal", {"point"}, "point")
    cells = {}
    for name in names:
        try:
            cells[name] = from_polars(columns[name])
        except ValueError as error:
            raise ValueError(f"{title_of(name)} cannot be used: {error}; name it in {setting('drop')}") from error
    return cells


def _plain_numbers(
    texts: Sequence[pl.Series], marks: Sequence[str | None], markers: Collection[str]
) -> list[tuple[pl.Series, bool]]:
    """The columns that hold only integers, or only numbers with an evident decimal point; and whether the latter."""
    whole = []
    fractional = []
    for text, mark in zip(texts, marks, strict=True):
        glance = "\n".join(filter(None, text.head(_GLANCE_ROWS).to_list()))
        if _STARTS_A_NUMBER.search(glance) or all(map(is_blank, glance.split("\n"))):
            if "." not in glance:
                whole.append((text, mark))
            elif mark != "comma" and not are_periods(glance.split("\n")):  # such as 07.2023
                fractional.append((text, bool(re.search(_SHOWS_POINT, glance))))
    found = []
    for (text, mark), numbers in zip(whole, _cast([text for text, _ in whole], pl.Int64), strict=True):
        if _loses_nothing(text, numbers, markers):
            found.append((numbers, False))
        elif mark != "comma":
            fractional.append((text, False))
    for (text, shows_point), numbers in zip(
        fractional, _cast([text for text, _ in fractional], pl.Float64), strict=True
    ):
        if _loses_nothing(text, numbers, markers) and (shows_point or text.str.contains(_SHOWS_POINT).any()):
            found.append((numbers, True))
    return found


def _cast(texts: Sequence[pl.Series], dtype: type[pl.DataType]) -> list[pl.Series]:
    """All in one call, which shares them among polars' threads."""
    return pl.DataFrame(texts).cast(dtype, strict=False).get_columns() if texts else []


def _loses_nothing(text: pl.Series, numbers: pl.Series, markers: Collection[str]) -> bool:
    """Whether all that did not convert means missing."""
    if numbers.null_count() == text.null_count():
        return True
    lost = text.filter(numbers.is_null() & text.is_not_null())
    has_numbers = numbers.null_count() < len(numbers)  # without any, "-" and "none" are labels
    return all(label in markers or (has_numbers and is_blank(label)) for label in lost.unique())


def observe_marks(frame: pl.DataFrame, markers: Collection[str], reading: Reading) -> None:
    """Record the decimal marks that the first rows of a frame's columns show, where those are all numbers."""
    for series in frame.head(_MARK_ROWS).select(pl.col(pl.String)):
        labels = series.drop_nulls().unique().to_list()
        text = TextColumn.of_labels(title_of(series.name), labels).stripped()
        parsed = parse_numbers(text.select(text.is_quantity(markers)))
        if parsed.is_readable.all():
            reading.observe(text.title, "decimal", parsed.shown())


def conform_cells(
    cells: Mapping[str, InputColumn], names: Sequence[str], source: Source, schema: Schema, reading: Reading
) -> Table:
    """A part's cells as a model reads them. ``names`` has the file's name for each of the model's features."""
    frame = Frame(tuple(names), (source.frame.height, len(names)), lambda feature: cells[names[feature]])
    table = conform(from_frame(frame, model=schema), schema, by_name=False, reading=in_part(reading, source))
    reading.check_assumptions()  # a part of plain numbers may belie an earlier one
    return table


def read_features(source: Source, names: Sequence[str], schema: Schema, reading: Reading) -> Table:
    """The same for a part whose cells are yet to be taken."""
    rules = schema.rules
    numbers = (j for j in range(schema.n_features) if j not in schema.categories and j not in schema.kinds)
    plain = (j for j in numbers if not rules.notation(j).unit and (schema.types is None or schema.types[j] != "i"))
    marks = {names[j]: rules.notation(j).decimal for j in plain}
    return conform_cells(read_cells(source, names, marks, rules.markers, reading), names, source, schema, reading)
