"""The state of reading one table, and the choice between two ways to read a value.

"1.234" reads under either decimal mark, and "01/02/2024" in either order. Such a value is *ambiguous*, and is read as
the model's notation says. A value that reads in one way only, such as "1,5", *shows* that way. In training, what is
shown settles the notation. In prediction it never changes a value: it can only lead to a refusal.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.notes import Notes
from hornbeam.errors import setting

Matter = Literal["decimal", "date_order"]

_DOUBTS = {
    "decimal": "may have a decimal mark or a thousands separator",
    "date_order": "may have its day, month and year in more than one order",
}
_EXPECTED = {"decimal": "a number", "date_order": "a date such as 2024-01-31 or 31/01/2024"}


@dataclass(frozen=True)
class Parsed:
    """A column's labels, none of them missing, under each way to read them."""

    column: TextColumn
    matter: Matter
    ways: dict[str, NDArray[np.float64]]
    """By way, such as "point" or "day-first", a value for each label. It is NaN where the label does not read so."""

    @cached_property
    def lowest(self) -> NDArray[np.float64]:
        """Each label's least value in any way, or NaN. For a label that is not ambiguous, that is its value."""
        return np.asarray(np.fmin.reduce(list(self.ways.values())))

    @property
    def is_readable(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.lowest)

    @property
    def is_ambiguous(self) -> NDArray[np.bool_]:
        return np.asarray(self.lowest < np.fmax.reduce(list(self.ways.values())))

    def shown(self) -> set[str]:
        """The ways that are the only ones for some label."""
        reads = {way: ~np.isnan(values) for way, values in self.ways.items()}
        has_one_way = np.sum(list(reads.values()), axis=0) == 1
        return {way for way, chosen in reads.items() if (chosen & has_one_way).any()}


@dataclass
class _NotationEvidence:
    """What a table has shown about one matter so far. Columns go by their titles."""

    shown: dict[str, set[str]] = field(default_factory=dict)
    anywhere: set[str] = field(default_factory=set)
    unexpected: set[str] = field(default_factory=set)
    """The ways that some column has shown against its own notation."""

    assumed: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The way in which a column's ambiguous values were read, and the message in case that proves doubtful."""


@dataclass(frozen=True)
class Reading:
    """The user's word on a table, and what its values have shown. The parts of one file share the latter."""

    decimal: str | None = None
    date_order: str | None = None
    case: str | None = None

    takes_settings: bool = False
    """Whether the caller can give those three, and the like. ``DMatrix`` and ``Booster`` cannot."""

    separator: str | None = None
    """That of a delimited file."""

    lost_padding: bool = False
    """The labels come from cells of a file, whose padding is gone."""

    rows: NDArray[Any] | None = None
    """The number under which the user finds each row, if that is not its position."""

    notes: Notes | None = None
    _evidence: dict[Matter, _NotationEvidence] = field(
        default_factory=lambda: {"decimal": _NotationEvidence(), "date_order": _NotationEvidence()}
    )

    def advice(self, is_training: bool = False) -> str:
        """The end of a message about a value that cannot be read."""
        if not self.takes_settings:
            return "mend it, or convert the column" + ", to a categorical type if it holds labels" * is_training
        if not is_training:
            return f"mend it, or declare it with {setting('missing')}"
        missing, text, drop = map(setting, ("missing", "text", "drop"))
        return f"mend it, declare it with {missing}, or name the column in {text} or {drop}"

    def observe(self, title: str, matter: Matter, shown: set[str], expected: str | None = None) -> None:
        """Record the ways that a column shows. All columns of a part are observed before any is read."""
        evidence = self._evidence[matter]
        evidence.shown.setdefault(title, set()).update(shown)
        evidence.anywhere |= shown
        evidence.unexpected |= shown - {expected}

    def infer(self, title: str, matter: Matter) -> str | None:
        """The way that the user gave, or else that the column shows, or else that the other columns agree on."""
        if given := self._given(matter):
            return given
        evidence = self._evidence[matter]
        ways = evidence.shown.get(title) or evidence.anywhere
        if not ways and matter == "decimal" and self.separator in (",", None):
            return "point"
        return next(iter(ways)) if len(ways) == 1 else None

    def default_mark(self, parsed: Parsed) -> str | None:
        """For a column whose training data had only plain numbers: the point, unless this table leaves it in doubt."""
        is_plain = self.separator is None and not any("," in label for label in parsed.column.labels)
        return "point" if is_plain or self.separator == "," or "point" in self._evidence["decimal"].anywhere else None

    def choose(self, parsed: Parsed, way: str | None, advice: str, is_strict: bool = False) -> NDArray[np.float64]:
        """Each label's value. ``way`` is for the ambiguous ones, or with ``is_strict`` for all."""
        column = parsed.column
        matter = parsed.matter
        only_way = self._given(matter) or (way if is_strict else None)
        values = parsed.ways[only_way] if only_way else parsed.lowest
        if np.isnan(values).any():
            raise ValueError(f"{column.cite(np.isnan(values))} is not {_EXPECTED[matter]}; {advice}")
        is_ambiguous = parsed.is_ambiguous
        if only_way or not is_ambiguous.any():
            return values
        if way is None or np.isnan(parsed.ways[way][is_ambiguous]).any():
            raise ValueError(self.doubt(parsed, is_ambiguous))
        assumed = self._evidence[matter].assumed
        if column.title not in assumed:
            assumed[column.title] = way, self.doubt(parsed, is_ambiguous)
        return np.where(is_ambiguous, parsed.ways[way], values)

    def check_assumptions(self) -> None:
        """Refuse a table with ambiguous values if it is evidently not written as they were taken to be."""
        for evidence in self._evidence.values():
            for title, (way, message) in evidence.assumed.items():
                if (evidence.shown.get(title) or evidence.unexpected) - {way}:
                    raise ValueError(message)

    def doubt(self, parsed: Parsed, is_ambiguous: NDArray[np.bool_]) -> str:
        """The message about values that read in several ways."""
        first = int(is_ambiguous.argmax())
        ways = [way for way, values in parsed.ways.items() if not np.isnan(values[first])]
        choices = " or ".join(setting(parsed.matter, way) for way in ways)
        remedy = f"use {choices}" if self.takes_settings else "convert the column, as hornbeam.read_table does"
        return f"{parsed.column.cite(is_ambiguous)} {_DOUBTS[parsed.matter]}; {remedy}"

    def _given(self, matter: Matter) -> str | None:
        return self.decimal if matter == "decimal" else self.date_order
