"""Searches a whole table for its totals.

Sums give them away. A label such as "Total", or cells that only these rows leave empty, propose sets of rows and
add to the evidence, which sums.py defines. Rows are counted from 0 at the table's first row of values.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.io.totals.numbers import MOST_COLUMNS, Marks, read_values
from hornbeam.io.totals.records import Verdict, judge_sums
from hornbeam.io.totals.summaries import (
    SUMMARY_ROWS,
    TOTAL,
    Label,
    find_summaries,
    is_statistic,
    named_statistic,
    read_label,
)
from hornbeam.io.totals.sums import Sums, are_recurrences

BOTTOM_ROWS = 60  # in which the last total may stand above notes
_LAST_ROWS = 4  # in which a row that is called a total is suspect, although it is no sum
_CERTAIN = math.log(1e6)
_DOUBTFUL = math.log(2e4)
_NAMED_EVIDENCE = _CERTAIN  # of a label such as "Total", given that the sums are right
_ALIKE_EVIDENCE = math.log(100)  # at most, of another label or an empty cell that only the totals have
_MOST_JUDGED = 200  # sums, whose other cells show whether all of them are totals
_GRAND_EVIDENCE = math.log(2e3)  # of the first or last row, in a table that has subtotals

_TOTAL_WORDS = (
    r"(?:grand|sub|sous)?[ -]?tota(?:l|ls|le|li|les|lt|al)|sum|summ[ae]|som|somme|som?ma|suma|(?:ins)?gesamt\w*|"
    r"(?:zwischen|end)summe|ergebnis|i alt|yhteensä|kokku|razem|ogółem|celkem|spolu|összesen|ukupno|skupaj|toplam|"
    r"jumlah|tổng(?: cộng)?|итого|всего|всього|разом|общо|σύνολο|المجموع|الإجمالي|סה.כ|कुल|รวม|합계|소계|총계"
)
_TOTAL_SIGNS = "[合小总總総][计計]"  # these are written without spaces around them
_TOTAL_LABEL = re.compile(rf"(?i)(?:^\W*|\s(?=\w+\W*$))(?:{_TOTAL_WORDS})(?!\w)|{_TOTAL_SIGNS}")
_TOTAL_ALONE = re.compile(rf"(?i)\W*(?:{_TOTAL_WORDS}|{_TOTAL_SIGNS})\W*")

_Floats = NDArray[np.float64]
_Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Totals:
    certain: list[int] = field(default_factory=list)
    doubtful: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class _Finding:
    evidence: float
    sums: list[int]
    lookalikes: list[int]
    """Rows that were proposed with the sums, but whose numbers do not add up."""

    spans: list[_Rows]
    """For each of the sums, the rows from its first term to its last. Other totals may be among them."""


def find_totals(frame: pl.DataFrame, marks: Marks) -> Totals:
    """Takes out the likeliest set of totals until none is left, so totals of totals follow their subtotals."""
    totals = Totals()
    if frame.height < 3 or not marks:
        return totals
    values = read_values(frame, marks)
    labels = _Labels(frame, marks, values)
    with_numbers = np.flatnonzero(~np.isnan(values).all(axis=1))  # notes and empty rows take no part
    # Means and the like go first, since a total below them does not include them.
    summaries = find_summaries(values, labels.statistics, with_numbers)
    left = np.setdiff1d(
        with_numbers, labels.without_totals(summaries.proven + summaries.lookalikes), assume_unique=True
    )
    summable = values[:, ~are_recurrences(values[left])]
    records: set[int] = set()  # they are sums, but they are data, which a real total may include
    while len(left) > 2 and summable.size:
        findings = [*_findings(summable, labels, left), *_findings(summable, labels, left[::-1])]
        findings += _total_among_its_terms(summable, labels, left)
        findings = [finding for finding in findings if records.isdisjoint(finding.sums)]
        if not findings:
            break
        best = max(findings, key=lambda finding: finding.evidence)
        evidence = best.evidence
        if len(totals.certain) > 1 and best.sums in ([left[0]], [left[-1]]):
            is_between = min(totals.certain) < best.sums[0] < max(totals.certain)
            evidence += 0 if is_between else _GRAND_EVIDENCE
        if evidence < _DOUBTFUL:
            break
        verdict = _verdict(best, frame, marks, values, labels)
        if verdict == "records":
            records.update(row for row in best.sums if not labels.says_total[row])
            continue
        is_certain = evidence >= _CERTAIN and verdict == "totals"
        (totals.certain if is_certain else totals.doubtful).extend(best.sums)
        totals.doubtful.extend(best.lookalikes)
        left = np.setdiff1d(left, best.sums + best.lookalikes)
    if unnamed := labels.without_totals(totals.certain + totals.doubtful):  # these had passed for data in the means
        retried = find_summaries(values, labels.statistics, np.setdiff1d(with_numbers, unnamed))
        summaries = max(summaries, retried, key=lambda each: each.evidence)
    # A single row may be a record that was filled in with the means.
    is_certain = summaries.evidence >= _CERTAIN and len(summaries.proven) > 1
    (totals.certain if is_certain else totals.doubtful).extend(labels.without_totals(summaries.proven))
    totals.doubtful.extend(labels.without_totals(summaries.lookalikes))
    left = np.setdiff1d(left, totals.certain + totals.doubtful, assume_unique=True)
    totals.doubtful.extend(row for row in labels.lone(_TOTAL_ALONE, left) if _resembles_total(values, row, left))
    return totals


def named_summaries(rows: pl.DataFrame) -> list[int]:
    """Those of the last rows whose label, such as "Total" or "Mean", may make them a summary."""
    found = []
    for column in rows[rows.columns[:MOST_COLUMNS]]:
        if column.dtype != pl.String:
            continue
        for row, text in enumerate(column.tail(SUMMARY_ROWS), max(rows.height - SUMMARY_ROWS, 0)):
            if named_statistic(text):
                label = read_label(text, int((column == text).sum()))
                if not (label.may_be_a_name and label.recurs):  # as the "N" of a column of "Y" and "N" does
                    found.append(row)
            elif text and _TOTAL_ALONE.fullmatch(text):
                found.append(row)
    return found


def _verdict(finding: _Finding, frame: pl.DataFrame, marks: Marks, values: _Floats, labels: "_Labels") -> Verdict:
    """Whether the sums are totals, going by their other cells."""
    if labels.says_total[finding.sums].mean() > 0.5:
        return "totals"
    is_term = np.ones(frame.height, bool)
    is_term[finding.sums + finding.lookalikes] = False
    groups = [span[is_term[span]] for span in finding.spans[:_MOST_JUDGED]]
    return judge_sums(frame, marks, values, finding.sums[:_MOST_JUDGED], groups)


def _findings(values: _Floats, labels: "_Labels", order: _Rows) -> Iterator[_Finding]:
    """The sets of rows that sum those before them in ``order``, which runs from the top or from the bottom."""
    sums = Sums(values[order])
    best_by_rows: dict[tuple[int, tuple[int, ...]], float] = {}
    for start, rows, evidence in _proposals(sums, labels, order):
        key = start, tuple(rows)
        best_by_rows[key] = max(evidence, best_by_rows.get(key, -math.inf))
    for (start, proposed), evidence in best_by_rows.items():
        if len(proposed) > 4 and len(sums.prove(proposed[:4], start).totals) < 3:
            continue  # a common label would take long to refute row by row
        proof = sums.prove(proposed, start)
        if proof.evidence > 0 and 4 * len(proof.totals) >= 3 * len(proposed):
            lookalikes = sorted({*proposed} - {*proof.totals})
            weight = evidence + proof.evidence - len(lookalikes)
            spans = [order[first:total] for first, total in zip(proof.starts, proof.totals, strict=True)]
            yield _Finding(weight, order[proof.totals].tolist(), order[lookalikes].tolist(), spans)


def _total_among_its_terms(values: _Floats, labels: "_Labels", rows: _Rows) -> Iterator[_Finding]:
    """A row that sums all those above and below it, as "World" does in a list of countries sorted by name."""
    terms = np.nan_to_num(values[rows])
    n_halves = (np.isclose(2 * terms, terms.sum(axis=0), rtol=0.01, atol=0) & (terms != 0)).sum(axis=1)
    position = int(n_halves.argmax())
    if not n_halves[position] or position in (0, len(rows) - 1):
        return
    row = int(rows[position])
    order = np.append(np.delete(rows, position), row)
    # The greatest of the powers of two is about the sum of the others, in whatever order they come.
    summable = values[order][:, ~are_recurrences(np.sort(terms, axis=0))]
    if summable.size and (proof := Sums(summable).prove([len(order) - 1], 0)).evidence > 0:
        evidence = _NAMED_EVIDENCE if labels.says_total[row] else 0.0
        yield _Finding(proof.evidence + evidence - math.log(len(rows)), [row], [], [order[:-1]])


def _proposals(sums: Sums, labels: "_Labels", order: _Rows) -> Iterator[tuple[int, list[int], float]]:
    """As (first row summed, totals, evidence apart from the sums), with rows by their place in ``order``."""
    if named := np.flatnonzero(labels.says_total[order]).tolist():
        yield 0, named, _NAMED_EVIDENCE
        if named[0] == 0 and len(named) > 1:  # a grand total above groups that end in their subtotals
            yield 1, named[1:], _NAMED_EVIDENCE
    for start, first in sums.first_totals():
        for rows in [first], sums.chain(start, first):
            # Any row might have been the sum of those above it, so each place counts against a total, but the last.
            lengths = np.diff([start - 1, *(row for row in rows[:30] if row < len(order) - 1)])
            yield start, rows, -float(np.log(lengths * (lengths + 1) / 2).sum()) - start
        for is_alike in labels.alike(int(order[first])):
            rows = (start + np.flatnonzero(is_alike[order[start:]])).tolist()
            if 2 * len(rows) <= len(order):
                yield start, rows, min(len(rows) * math.log(len(order) / len(rows)), _ALIKE_EVIDENCE)


def _resembles_total(values: _Floats, row: int, rows: _Rows) -> bool:
    """Whether the row, although it is no exact sum, is about as large as one, is the mean, or has gaps of its own."""
    others = values[rows[rows != row]]
    is_large = (values[row] >= 0.9 * np.nansum(others, axis=0)) & (values[row] > 0) & (len(others) > 2)
    is_gap = np.isnan(values[row]) & ~np.isnan(others).any(axis=0)
    return bool(is_large.mean() >= 0.5 or is_gap.any()) or is_statistic(values[row], others, "mean")


class _Labels:
    """What the cells other than the numbers say about each row."""

    def __init__(self, frame: pl.DataFrame, marks: Marks, values: _Floats) -> None:
        self._is_gap = np.isnan(values)
        # A label may stand in a column of numbers, such as that of the years.
        n_gaps = dict(zip(marks, self._is_gap.sum(axis=0), strict=True))
        self._columns = [
            column
            for column in frame[frame.columns[:MOST_COLUMNS]]
            if column.dtype == pl.String and n_gaps.get(column.name, math.inf) > column.null_count()
        ]
        self.says_total = np.zeros(frame.height, bool)
        self.statistics: dict[int, Label] = {}  # by row
        for column in self._columns:
            # Totals come at either end of a table, and the label of the subtotals between is known from those.
            ends = {*column.head(BOTTOM_ROWS), *column.tail(BOTTOM_ROWS)}
            if any(map(_says_total, ends)):
                words = list(filter(_says_total, column.unique()))
                self.says_total |= column.is_in(words).fill_null(False).to_numpy()
            for text in filter(named_statistic, ends):
                rows = (column == text).arg_true()
                label = read_label(text, len(rows))
                # A label of the row's own says more than one that it shares.
                self.statistics |= {row: label for row in rows if not label.recurs or row not in self.statistics}
        self.statistics |= dict.fromkeys(np.flatnonzero(self.says_total).tolist(), Label(TOTAL))

    def without_totals(self, rows: list[int]) -> list[int]:
        """Those of the rows that no label calls a total."""
        return [row for row in rows if not self.says_total[row]]

    def alike(self, row: int) -> Iterator[NDArray[np.bool_]]:
        """For each of the row's empty cells, and each label that it shares, the rows that have the same."""
        for column in self._columns:
            same = column.eq_missing(column[row]).to_numpy()
            if column[row] is None or same.sum() > 1:
                yield same
        yield from self._is_gap[:, self._is_gap[row]].T[:3]

    def lone(self, pattern: re.Pattern[str], rows: _Rows) -> set[int]:
        """The rows at either end of ``rows`` with a label that fits the pattern, and that no other row has."""
        found = set()
        ends = np.union1d(rows[:1], rows[-_LAST_ROWS:]).tolist() if len(rows) > 2 else []
        for column in self._columns:
            for row in ends:
                label = column[row]
                if label and pattern.fullmatch(label) and (column == label).sum() == 1:
                    found.add(row)
        return found


def _says_total(label: str | None) -> bool:
    return label is not None and len(label) < 80 and bool(_TOTAL_LABEL.search(label))
