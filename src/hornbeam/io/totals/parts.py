"""Takes the totals out of a file's parts, alike however large those are.

A table of many rows is searched only if a quick look finds cause, so an ordinary one costs next to nothing more.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.errors import setting
from hornbeam.io.source import ReadOptions, Source
from hornbeam.io.totals.numbers import MOST_COLUMNS, Marks, number_columns, read_values
from hornbeam.io.totals.search import BOTTOM_ROWS, find_totals, named_summaries
from hornbeam.io.totals.sums import Sums

_TOP_ROWS = 500  # which are searched in every table
_MOST_COLUMNS_HELD = 6  # of numbers, and as many of labels, while a table of more rows is searched


def without_totals(read: Callable[[], Iterator[Source]], options: ReadOptions) -> Iterator[Source]:
    """The parts that ``read`` yields, less their totals. A file of several parts is read again if it may have any."""
    if options.totals == "keep":
        yield from read()
        return
    parts = (part for part in read() if part.frame.height)
    first_parts = _first_parts(parts)
    if not first_parts:
        return
    start = _joined(first_parts)
    top = replace(start, frame=start.frame.head(_TOP_ROWS), rows=start.rows.head(_TOP_ROWS))
    marks = number_columns(top, options.decimal)
    if start.frame.height <= _TOP_ROWS:
        totals = _rows_to_leave_out(top, marks, options)
        yield from (_without(part, totals) for part in first_parts)
        return
    look = _QuickLook(top.frame, marks)
    left_out = None
    last_row_given = 0
    for part, following in pairwise(chain(first_parts, parts, [None])):
        assert part is not None
        if left_out is None and (suspects := look.suspects(part.frame, following is None, options.totals == "drop")):
            is_whole = not last_row_given and following is None
            held = {name: marks[name] for name in list(dict.fromkeys([*suspects, *marks]))[:_MOST_COLUMNS_HELD]}
            left_out = _rows_to_leave_out(_narrowed([part] if is_whole else read(), marks, held), held, options)
            if len(left_out) and left_out[0] <= last_row_given:
                raise ValueError(_question(left_out[0]))
        last_row_given = part.rows[-1]
        yield part if left_out is None else _without(part, left_out)


class _QuickLook:
    """A quick look at a table of many rows, which names the columns that may hold totals.

    The totals of small groups show in the top rows. That of a large group dwarfs the rows beside it, and the table
    begins or ends with one. One column is added up throughout, to notice a total in the part where it stands, or at
    the end if it also sums the rows below it.
    """

    def __init__(self, top: pl.DataFrame, marks: Marks) -> None:
        self._marks = marks
        values = read_values(top, marks)
        self._has_usual_gaps = np.isnan(values[:, -1:]).any()
        values = np.nan_to_num(values)
        ordinary = values[2:]  # the first two rows may be a grand total and a subtotal
        self._largest = np.abs(ordinary).max(axis=0)
        self._largest[self._largest == 0] = np.inf  # beside zeros, any value would seem large
        self._least_total = np.maximum(2 * self._largest, np.abs(ordinary.sum(axis=0)) / 2)
        self._at_top = self._names((np.abs(values[:2]) > self._least_total).any(axis=0))
        self._sum = 0.0
        self._greatest_size = 0.0
        self._first_value = values[0, -1] if marks else 0.0
        if marks and not self._at_top:
            found = find_totals(top, marks)
            sums = Sums(values)
            if rows := found.certain + found.doubtful or [row for row in (0, 1) if sums.heads_a_group(row)]:
                self._at_top = self._names(values[rows[0]] != 0)
            else:
                self._at_top = self._in_summaries(top.reverse())

    def suspects(self, part: pl.DataFrame, is_last: bool, is_thorough: bool) -> list[str]:
        """The parts must come in their order. With ``is_thorough``, every table is suspect."""
        if self._at_top or not self._marks:
            return self._at_top
        last_name = next(reversed(self._marks))
        values = read_values(part, {last_name: self._marks[last_name]})[:, 0]
        gaps = np.flatnonzero(np.isnan(values))
        values[gaps] = 0
        self._greatest_size = max(self._greatest_size, np.abs(values).max())
        if is_last and (names := self._in_summaries(part.tail(_TOP_ROWS))):
            return names
        if is_thorough or self._has_sum_of_all_above(values):
            return [last_name]
        has_sum_of_all_others = self._sum and np.isclose(2 * self._greatest_size, abs(self._sum), rtol=1e-3, atol=0)
        if is_last and has_sum_of_all_others:
            return [last_name]
        # A total leaves empty what it does not sum.
        if len(gaps) and not self._has_usual_gaps and (names := self._with_large(part[gaps[:BOTTOM_ROWS]], part)):
            return names
        return self._with_large(part.tail(BOTTOM_ROWS), part.tail(_TOP_ROWS)) if is_last else []

    def _in_summaries(self, rows: pl.DataFrame) -> list[str]:
        """The columns that have numbers in those of the last rows that are labelled as summaries."""
        if not (named := named_summaries(rows)):
            return []
        names = self._names(~np.isnan(read_values(rows[named], self._marks)).all(axis=0))
        return names[-1:] + names[:-1]  # only the first few are held, and the last column is the likeliest to be summed

    def _with_large(self, rows: pl.DataFrame, around: pl.DataFrame) -> list[str]:
        """The columns in which one of the rows dwarfs both the top of the table and the first rows of ``around``.

        The latter tell a total from the values of a column that grows, such as a running number.
        """
        sizes = np.abs(np.nan_to_num(read_values(rows, self._marks)))
        usual = np.abs(np.nan_to_num(read_values(around.head(_TOP_ROWS)[:-BOTTOM_ROWS], self._marks)))
        return self._names((sizes > np.maximum(self._least_total, 3 * usual.max(axis=0, initial=0))).any(axis=0))

    def _has_sum_of_all_above(self, values: NDArray[np.float64]) -> bool:
        running = self._sum + np.cumsum(values)
        self._sum = running[-1]
        large = np.abs(values) > self._largest[-1]
        above = running[large] - values[large]
        return any(np.isclose(values[large], sums, rtol=1e-4).any() for sums in (above, above - self._first_value))

    def _names(self, is_chosen: NDArray[np.bool_]) -> list[str]:
        return list(compress(self._marks, is_chosen))


def _first_parts(parts: Iterator[Source]) -> list[Source]:
    """All the parts, or enough of them to hold more than the top rows."""
    top = []
    n_rows = 0
    while n_rows <= _TOP_ROWS and (part := next(parts, None)):
        top.append(part)
        n_rows += part.frame.height
    return top


def _joined(parts: Sequence[Source]) -> Source:
    if len(parts) == 1:
        return parts[0]
    return replace(parts[0], frame=pl.concat(part.frame for part in parts), rows=pl.concat(part.rows for part in parts))


def _narrowed(parts: Iterable[Source], marks: Marks, held: Marks) -> Source:
    """All rows of the ``held`` numbers and of a few labels, so that the search of a large file takes little memory."""
    narrow = []
    for part in parts:
        labels = [name for name in part.frame.columns[:MOST_COLUMNS] if name not in marks][:_MOST_COLUMNS_HELD]
        numbers = pl.DataFrame(read_values(part.frame, held), list(held), orient="row")
        texts = [part.frame[name] for name in labels]
        first = part.frame[:, 0]
        if first.name in marks and first.dtype == pl.String:  # "Average" may stand below the years or the ids
            is_number = first.cast(pl.Float64, strict=False).is_not_null()
            texts.append(first.set(is_number, None).alias(""))  # no other column is without a name
        narrow.append(replace(part, frame=numbers.hstack(texts)))
    return _joined(narrow)


def _rows_to_leave_out(table: Source, marks: Marks, options: ReadOptions) -> NDArray[np.int64]:
    """By their numbers in the file, in rising order. ``skip_footer=0`` says that the last row is data."""
    totals = find_totals(table.frame, marks)
    kept = {table.frame.height - 1} if options.skip_footer == 0 else set()
    if (doubtful := {*totals.doubtful} - kept) and options.totals is None:
        raise ValueError(_question(table.rows[min(doubtful)]))
    return table.rows.to_numpy()[sorted({*totals.certain, *totals.doubtful} - kept)]


def _question(row: int) -> str:
    drop = setting("totals", "drop")
    keep = setting("totals", "keep")
    return f"row {row} looks like a row of totals; leave such rows out with {drop}, or use {keep}"


def _without(part: Source, left_out: NDArray[np.int64]) -> Source:
    if not len(left_out):
        return part
    is_total = pl.Series(np.isin(part.rows.to_numpy(), left_out))
    rows = part.rows.filter(is_total).to_list()
    part.notes.count(f"Totals of other rows are left out, unless {setting('totals', 'keep')} is given", len(rows), rows)
    return replace(part, frame=part.frame.filter(~is_total), rows=part.rows.filter(~is_total))
