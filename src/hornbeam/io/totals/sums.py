"""Finds the rows of a table whose numbers are the sums of other rows', and weighs that against chance.

A total follows the rows that it sums; the caller turns a table upside down to find totals that come first.
Evidence is the logarithm of how much likelier the numbers are if the rows are totals than if they are ordinary.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Flags = NDArray[np.bool_]
_SHARE_SUMMED = 0.7  # of the numbers in a row of totals; the others are means, years, ranks and the like
_LEAST_SHARE_SUMMED = 1 / 6
_MOST_FIRST_TOTALS = 4
_MOST_CANDIDATES = 6  # for each further total
_MOST_LEVELS = 3  # of totals directly below one another
_RECURRENCE_ROWS = 24
_MOST_SPACINGS_IN_A_GAP = 50
_MOST_WEIGHED = 30  # totals, which settle the matter for all the others
_MOST_COMPARED = 2000  # ordinary rows, or earlier totals


@dataclass(frozen=True)
class Proof:
    totals: list[int]
    """The rows, among those proposed, that are sums."""

    starts: list[int]
    """For each of the totals, the first row that it sums."""

    evidence: float


class Sums:
    """``values`` is (rows, columns), with NaN where a cell is no number."""

    def __init__(self, values: _Floats) -> None:
        self._values = values
        self._terms = np.where(np.isnan(values), 0.0, values)
        self._steps = _last_digits(self._terms)
        self._n_numbers = np.count_nonzero(self._terms, axis=1)
        self._has_negatives = (self._terms < 0).any(axis=0)
        self._running = _running_sums(self._terms)

    def first_totals(self) -> Iterator[tuple[int, int]]:
        """The likeliest (first row summed, total) at the top. The first row may be a grand total, so it may be left."""
        n_rows = len(self._values)
        for start in (0, 1) if n_rows > 3 else (0,):
            rows = np.arange(start + 2, n_rows)
            matches = self._match(rows, self._running[rows] - self._running[start], rows - start)
            matches[1:] &= ~matches[:-1]  # in a column that doubles, every row is about the sum of those above
            found = np.flatnonzero(self._is_promising(rows, matches))
            fullest = np.argsort(-matches[found].sum(axis=1), kind="stable")[:_MOST_FIRST_TOTALS]
            for position in sorted({*found[fullest], *found[-1:]}):
                yield start, int(rows[position])

    def heads_a_group(self, row: int) -> bool:
        """Whether the row is the sum of some that follow it, to more digits than often agree by chance."""
        ends = np.arange(row + 3, len(self._running))
        rows = np.full(len(ends), row)
        matches = self._match(rows, self._running[ends] - self._running[row + 1], ends - row)
        return bool(self._is_promising(rows, matches, least_odds=200).any())

    def chain(self, start: int, first: int) -> list[int]:
        """The totals that follow one another from ``first``, going by the columns that it sums."""
        rows = np.array([first])
        columns = self._match(rows, self._running[rows] - self._running[start], rows - start)[0]
        totals = [first]
        while (following := self._next_total(totals[-1] + 1, columns)) is not None:
            group, row = following
            totals += [*range(totals[-1] + 1, group), row]
        last_rows = list(range(totals[-1] + 1, len(self._values)))
        if 0 < len(last_rows) < _MOST_LEVELS and self.prove(totals + last_rows, start).totals == totals + last_rows:
            return totals + last_rows
        return totals

    def prove(self, proposed: Sequence[int], start: int) -> Proof:
        """Which of the rows, in rising order, sum the ordinary rows since ``start`` or since an earlier one of them."""
        is_ordinary = np.ones(len(self._values), bool)
        is_ordinary[[*range(start), *proposed]] = False
        running = _running_sums(self._terms * is_ordinary[:, None])
        boundaries = np.array([start, *(row + 1 for row in proposed)])
        totals = []
        first_terms = []
        evidence = np.zeros(len(self._steps))
        weighed: set[bytes] = set()
        for number, row in enumerate(proposed):
            # The latest boundary comes first, then the top of the table, which a grand total sums from.
            starts = np.r_[boundaries[number], start, boundaries[:number][::-1][:_MOST_COMPARED]]
            for tried in starts[:1], starts:
                rows = np.full(len(tried), row)
                matches = self._match(rows, running[row] - running[tried], rows - tried)
                if (is_enough := self._is_enough(rows, matches)).any():
                    break
            if not is_enough.any():
                continue
            totals.append(row)
            first_terms.append(int(tried[matches.sum(axis=1).argmax()]))
            # Equal totals, as in a design that repeats 1, 2, 3, are one coincidence and not many.
            if len(weighed) < _MOST_WEIGHED and self._terms[row].tobytes() not in weighed:
                weighed.add(self._terms[row].tobytes())
                evidence += self._evidence(row, first_terms[-1], is_ordinary)
        return Proof(totals, first_terms, float(np.maximum(evidence, math.log(1 - _SHARE_SUMMED)).sum()))

    def _match(self, rows: NDArray[np.intp], sums: _Floats, n_terms: NDArray[np.intp]) -> _Flags:
        """(rows, columns): where a value other than zero is its sum, but for the rounding of the terms."""
        values = self._values[rows]
        sizes = np.abs(values)
        rounding = self._steps * (0.5 + np.sqrt(np.maximum(n_terms, 0)))[:, None] + 1e-9 * sizes
        # A small number is allowed no rounding, or it would match whatever is near it.
        slack = np.where(rounding < 0.01 * sizes, rounding, 1e-9 * sizes)
        return np.asarray((np.abs(values - sums) <= slack) & (values != 0))

    def _is_enough(self, rows: NDArray[np.intp], matches: _Flags) -> _Flags:
        n_matches = matches.sum(axis=1)
        return np.asarray((n_matches > 0) & (n_matches >= _LEAST_SHARE_SUMMED * self._n_numbers[rows]))

    def _is_promising(self, rows: NDArray[np.intp], matches: _Flags, least_odds: float = 8) -> _Flags:
        """By a rough and generous measure of the evidence: the digits that agree, less the numbers that do not."""
        promising = self._is_enough(rows, matches)
        rows = rows[promising]
        matches = matches[promising]
        agreeing = np.log(1 + np.abs(self._terms[rows]) * matches / self._steps).sum(axis=1)
        others = (self._n_numbers[rows] - matches.sum(axis=1)) * math.log(1 - _SHARE_SUMMED)
        promising[promising] = agreeing + others > math.log(least_odds)
        return promising

    def _next_total(self, start: int, columns: _Flags) -> tuple[int, int] | None:
        """Where the next group begins, and its total in ``columns``.

        A row may be a sum by chance, so one is preferred that the table's end or a further total follows. After a
        small number, that total must be exact, as rounding could hide the row's place in it.
        """
        unconfirmed = None
        for group, row in islice(self._candidates(start, columns), _MOST_CANDIDATES):
            if row >= len(self._values) - _MOST_LEVELS:
                return group, row
            is_large = np.log(1 + np.abs(self._terms[row, columns]) / self._steps[columns]).sum() > math.log(1e4)
            for next_group, next_row in islice(self._candidates(row + 1, columns), _MOST_CANDIDATES):
                error = self._terms[next_row] - (self._running[next_row] - self._running[next_group])
                if is_large or (np.abs(error) < self._steps / 2)[columns].all():
                    return group, row
            if is_large:
                unconfirmed = unconfirmed or (group, row)
        return unconfirmed

    def _candidates(self, start: int, columns: _Flags) -> Iterator[tuple[int, int]]:
        """The nearest (first row of a group, its sum). Totals of totals may stand at ``start``, before the group."""
        n_rows = len(self._values)
        searched = start
        while searched < n_rows:
            end = min(start + max(8 * (searched - start), 64), n_rows)
            for group in range(start, min(start + _MOST_LEVELS, end)):
                if group > start and not self._may_be_grand(group - 1, start - 1, columns):
                    break
                rows = np.arange(max(group + 1, searched), end)
                sums = self._running[rows] - self._running[group]
                matches = self._match(rows, sums, rows - group)
                agrees = (matches | ((sums == 0) & (self._terms[rows] == 0)))[:, columns].all(axis=1)
                yield from ((group, int(row)) for row in rows[agrees & matches.any(axis=1)])
            searched = end

    def _may_be_grand(self, row: int, subtotal: int, columns: _Flags) -> bool:
        """Whether the row is at least as large as the subtotal above it, or negative terms may have made it smaller."""
        return bool(((self._terms[row] >= self._terms[subtotal]) | self._has_negatives)[columns].all())

    def _evidence(self, row: int, start: int, is_ordinary: _Flags) -> _Floats:
        """For each column, that ``row`` is the sum of the ordinary rows from ``start``."""
        terms = self._terms[start:row][is_ordinary[start:row]]
        total = self._values[row]
        sums = terms.sum(axis=0)
        matches = self._match(np.array([row]), sums[None], np.array([len(terms)]))[0]
        evidence = np.where(matches | (self._terms[row] == 0), 0.0, math.log(1 - _SHARE_SUMMED))
        # A copy of a single row proves nothing, and neither does a sequence that goes on growing.
        matches &= np.count_nonzero(terms, axis=0) > 1
        if row + 1 < len(is_ordinary) and is_ordinary[row + 1]:
            matches &= ~(np.abs(self._values[row + 1]) >= np.abs(total))
        sampled = np.arange(0, len(is_ordinary), 1 + len(is_ordinary) // _MOST_COMPARED)
        others = self._terms[sampled[is_ordinary[sampled] & (sampled != row)]]
        shapes = set()
        for column in np.flatnonzero(matches):
            # Columns in proportion, such as a price with and without tax, match or fail together.
            shape = f"{np.abs(terms[:, column]).max() / abs(total[column]):.3g}"
            if shape not in shapes:
                shapes.add(shape)
                chance = _chance(total[column], terms[:, column], others[:, column], self._steps[column])
                evidence[column] = math.log(_SHARE_SUMMED / chance)
        return evidence


def are_recurrences(values: _Floats) -> _Flags:
    """Which columns make each value of its neighbours, as Fibonacci's numbers or powers of two, up or down.

    Their rows are sums of others without being totals.
    """
    found = np.zeros(values.shape[1], bool)
    for rows in values[:_RECURRENCE_ROWS], values[:_RECURRENCE_ROWS][::-1]:
        pairs = rows[:-1] + rows[1:]
        for made in 2 * rows[:-1], pairs[:-1], pairs[:-2] + rows[2:-1]:
            actual = rows[len(rows) - len(made) :]
            holds = np.abs(actual - made) < 2e-3 * np.abs(actual)
            n_in_a_row = np.count_nonzero(holds[1:] & holds[:-1], axis=0)
            found |= (n_in_a_row > 0) & (2 * n_in_a_row >= len(holds) - 1)
    return found


def _last_digits(terms: _Floats) -> _Floats:
    """The place of each column's last digit: 1 for whole numbers, 0.01 for cents, and at most the twelfth."""
    powers = 10.0 ** np.arange(9)
    scaled = powers[:, None, None] * terms[:: 1 + len(terms) // 100]
    is_whole = (np.abs(scaled - np.rint(scaled)) <= 1e-13 * np.abs(scaled)).all(axis=1)
    steps = np.where(is_whole.any(axis=0), 1 / powers[is_whole.argmax(axis=0)], 1e-300)
    return np.asarray(np.maximum(steps, 1e-12 * np.abs(terms).max(axis=0, initial=0)))


def _running_sums(terms: _Floats) -> _Floats:
    """(rows + 1, columns): the sum of the rows above each row."""
    running = np.zeros((len(terms) + 1, terms.shape[1]))
    np.cumsum(terms, axis=0, out=running[1:])
    return running


def _chance(total: float, terms: _Floats, others: _Floats, step: float) -> float:
    """How likely an ordinary value of a column, such as the ``others``, is to come this close to the terms' sum."""
    size = abs(total)
    sizes = np.abs(others)
    closeness = (_spacing(np.append(terms[:_MOST_COMPARED], total), step) + 2 * abs(total - terms.sum())) / size
    if size <= 2 * sizes.max(initial=0):
        # Digits overstate the choices in a column of few values, such as sines of the months or logarithms of counts.
        closeness = np.maximum(closeness, _share_of_equal_pairs(sizes[sizes > 0]))
    as_large = (1 + np.count_nonzero(sizes >= size / 2)) / (1 + len(others))
    beyond_largest = min(1.0, 1.5 * max(sizes.max(initial=0), np.abs(terms).max()) / size) ** 2
    as_frequent = np.count_nonzero(others == total) / (1 + len(others))
    return float(min(1.0, max(closeness * as_large * beyond_largest, as_frequent)))


def _share_of_equal_pairs(values: _Floats) -> float:
    counts = np.unique(values.astype(np.float32), return_counts=True)[1]  # float32 hides the last digits' noise
    return float((counts * (counts - 1)).sum() / max(len(values) * (len(values) - 1), 1))


def _spacing(values: _Floats, step: float) -> float:
    """The largest number of which the values are multiples. Round numbers, or thirds, meet far more often."""
    points = np.unique(np.append(np.abs(values), 0))
    gap = np.diff(points).min()
    if gap > step and np.allclose(points / gap, np.rint(points / gap), rtol=0, atol=5e-3):
        return float(gap)
    # No two values need be neighbours: 0.6, 1.0 and 1.6 are multiples of half their least gap.
    spacings = gap / np.arange(2, _MOST_SPACINGS_IN_A_GAP + 1)
    multiples = points / spacings[:, None]
    fits = (np.abs(multiples - np.rint(multiples)) < 1e-4).all(axis=1) & (spacings > step)
    if fits.any():
        return float(spacings[fits.argmax()])
    return float(step * np.gcd.reduce(np.rint(points / step).astype(np.int64)))
