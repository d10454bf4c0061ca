"""A column of text as its distinct values, and the ways in which text says "no value"."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

TRUTHS = {"true": 1.0, "false": 0.0}

USUAL_MARKERS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
"""What means missing in any column of a raw table, unless the user says otherwise."""

_BLANKS = frozenset({
    *map(str.lower, USUAL_MARKERS), "none", "nat", "n.a.", "n.a", "na.",
    "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?",
    *(mark * length for mark in "-.\u2013\u2014" for length in range(1, 9)),
})  # fmt: skip
_LONGEST_VALUE = 100  # no number or date is longer, so the patterns never meet longer text


@dataclass(frozen=True)
class TextColumn:
    title: str
    """As a message names it: "column 'price'"."""

    labels: list[str]
    """The distinct values."""

    counts: NDArray[np.intp]
    """The number of rows that hold each."""

    find_first_rows: Callable[[], NDArray[Any]] | None = None
    """Gives the number of the first row that holds each, if that is known. Only an error needs them."""

    @classmethod
    def of(cls, title: str, labels: NDArray[Any], positions: NDArray[Any], rows: NDArray[Any] | None = None) -> Self:
        """From each row's position among the labels, or -1. ``rows`` has their numbers, if those are not 0, 1, ..."""

        def find_first_rows() -> NDArray[Any]:
            first = np.zeros(len(labels) + 1, np.intp)
            first[positions[::-1]] = np.arange(len(positions))[::-1]  # the last write wins
            return first[:-1] if rows is None else rows[first[:-1]]

        return cls(title, labels.tolist(), count_positions(positions, len(labels)), find_first_rows)

    @classmethod
    def of_labels(cls, title: str, labels: list[str]) -> Self:
        """Where it is not known which rows hold each label, or how many."""
        return cls(title, labels, np.ones(len(labels), np.intp))

    @property
    def n_values(self) -> int:
        return int(self.counts.sum())

    def select(self, chosen: NDArray[np.bool_]) -> "TextColumn":
        """The same column with only some of its labels."""
        if chosen.all():
            return self
        find = self.find_first_rows
        labels = list(compress(self.labels, chosen.tolist()))
        return TextColumn(self.title, labels, self.counts[chosen], None if find is None else lambda: find()[chosen])

    def joined(self, later: "TextColumn") -> "TextColumn":
        """The labels of two parts of one column, both of which know their rows."""
        assert self.find_first_rows is not None
        assert later.find_first_rows is not None
        both = self.labels + later.labels
        position_of = {label: position for position, label in enumerate(dict.fromkeys(both))}
        positions = np.fromiter(map(position_of.__getitem__, both), np.intp, len(both))
        counts = np.bincount(positions, np.concatenate([self.counts, later.counts])).astype(np.intp)
        first_rows = np.full(len(position_of), np.iinfo(np.int64).max)
        np.minimum.at(first_rows, positions, np.concatenate([self.find_first_rows(), later.find_first_rows()]))
        return TextColumn(self.title, list(position_of), counts, lambda: first_rows)

    def stripped(self) -> "TextColumn":
        """Without the padding of its labels, which may then repeat."""
        return TextColumn(self.title, list(map(str.strip, self.labels)), self.counts, self.find_first_rows)

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        """Which labels pass a test."""
        return np.fromiter(map(bool, map(test, self.labels)), np.bool_, len(self.labels))

    def is_label(self, markers: Collection[str]) -> NDArray[np.bool_]:
        """Which labels occur, and are no markers of a missing value."""
        return (self.counts > 0) & ~self.where(frozenset(markers).__contains__)

    def is_quantity(self, markers: Collection[str], unit: str = "") -> NDArray[np.bool_]:
        """The same among numbers or dates, where "-" and "none" are missing too, and so are "$ -" and "null kg"."""
        blanks = _blanks_with(unit.lower()) if unit else _BLANKS
        is_blank = np.fromiter(map(blanks.__contains__, map(str.lower, self.labels)), np.bool_, len(self.labels))
        return self.is_label(markers) & ~is_blank

    def cite(self, faulty: NDArray[np.bool_]) -> str:
        """The start of a message about the first of the faulty labels."""
        places = np.flatnonzero(faulty)
        if self.find_first_rows is None:
            return f"{self.title}: {self.labels[places[0]]!r:.80}"
        rows = self.find_first_rows()[places]
        n_others = int(self.counts[places].sum()) - 1
        others = f" (and {n_others:,} more)" if n_others else ""
        return f"{self.title}, row {rows.min()}{others}: {self.labels[places[rows.argmin()]]!r:.80}"


def count_positions(positions: NDArray[Any], n_labels: int) -> NDArray[np.intp]:
    """How many rows hold each label. A missing one, at -1, is not counted."""
    return np.bincount(positions.astype(np.intp) + 1, minlength=n_labels + 1)[1:]


@lru_cache(maxsize=256)
def _blanks_with(unit: str) -> frozenset[str]:
    pairs = [pair for blank in _BLANKS for pair in ((blank, unit), (unit, blank))]
    return _BLANKS.union(gap.join(pair) for pair in pairs for gap in ("", " "))


def is_blank(label: str) -> bool:
    """Whether a label means missing among numbers or dates. Elsewhere it may be a level."""
    return label.lower() in _BLANKS


def find_shapes(labels: Sequence[str], digits: dict[int, int]) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct shapes of some labels, and the position of each label's shape among them.

    A shape is a label with its digits replaced as ``digits`` says: "31/01/2024" may have the shape "11/11/1111".
    A column has few shapes, so that a slow pattern need only be matched against those.
    """
    joined = "\n".join(labels).translate(digits).split("\n")  # far quicker than translating each label
    if not labels or len(joined) != len(labels) or max(map(len, joined)) > _LONGEST_VALUE:
        joined = [label.translate(digits) if len(label) <= _LONGEST_VALUE else "" for label in labels]
    position_of = {shape: position for position, shape in enumerate(dict.fromkeys(joined))}
    return list(position_of), np.fromiter(map(position_of.__getitem__, joined), np.intp, len(joined))
