"""A file's columns before their meaning is known, and the user's word on how to read them."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal

import polars as pl


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. None means "as the file shows"."""

    encoding: str = "utf-8"
    separator: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    no_header: bool = False
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    case: Literal["fold", "keep"] | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    sheet: str | None = None
    keep: Sequence[str] = ()
    header_rows: int | None = None
    totals: Literal["drop", "keep"] | None = None

    def __post_init__(self) -> None:
        for name in ("missing", "not_missing"):
            object.__setattr__(self, name, tuple(map(str, one_or_several(getattr(self, name)))))
        choices = {"decimal": ("point", "comma"), "date_order": ("day-first", "month-first"), "case": ("fold", "keep")}
        choices["totals"] = ("drop", "keep")
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{name} must be {allowed[0]!r} or {allowed[1]!r}, not {getattr(self, name)!r}")


class Notes:
    """What was left out or changed on the way, for the user to see. The parts of one file add up their counts."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, list[object]]] = {}

    def append(self, sentence: str) -> None:
        self._entries[sentence] = 0, []

    def count(self, event: str, n_rows: int, examples: Sequence[object] = ()) -> None:
        if n_rows:
            earlier, known = self._entries.get(event, (0, []))
            self._entries[event] = earlier + n_rows, list(dict.fromkeys([*known, *examples[:4]]))[:4]

    def __iter__(self) -> Iterator[str]:
        for event, (n_rows, examples) in self._entries.items():
            shown = f": {listing(examples[:3])}{' and others' * (len(examples) > 3)}" if examples else ""
            yield f"{event} ({n_rows:,} row{'s' * (n_rows > 1)}){shown}." if n_rows else event


@dataclass
class Source:
    """Columns as a file holds them. Those of a delimited file are all text."""

    frame: pl.DataFrame
    rows: pl.Series
    """The number under which the user finds each row in the file."""

    separator: str | None = None
    notes: Notes = field(default_factory=Notes)
    settled: dict[tuple[str, str], str] = field(default_factory=dict)
    """By column and matter, the decimal mark, date order or unit that this part or an earlier one has shown."""

    all_parts: "Callable[[], Iterator[Source]] | None" = None
    """Reads the file afresh, if this is only a part of it."""

    layout_flags: str = ""
    """The flags that help if the table was sought in the wrong place."""

    def find(self, name: str) -> str:
        """The file's spelling of a column name."""
        if name in self.frame:
            return name
        matches = [column for column in self.frame.columns if fold(column) == fold(name)]
        if len(matches) == 1:
            return matches[0]
        close = matches or get_close_matches(name, self.frame.columns, 1)
        if close:
            raise ValueError(f"the file has no column {name!r}; did you mean {close[0]!r}?")
        advice = f"; if those are not its names, use {self.layout_flags}" if self.layout_flags else ""
        raise ValueError(f"the file has no column {name!r}; it has {listing(self.frame.columns)}{advice}")

    def cite(self, values: pl.Series, faulty: pl.Series) -> str:
        """The start of a message about the first of a column's faulty values."""
        positions = faulty.arg_true()
        others = f" (and {len(positions) - 1:,} more)" if len(positions) > 1 else ""
        return f"column {values.name!r}, row {self.rows[positions[0]]}{others}: {values[positions[0]]!r:.80}"


def one_or_several(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str | int | float) else list(values)


def fold(text: str) -> str:
    """What remains of a name or label without its letter case, character width, padding and full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def listing(values: Sequence[object], limit: int = 8) -> str:
    """The first few values, quoted, so that control characters do not reach the terminal."""
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(f"{value!r:.40}" for value in values[:limit]) + more
