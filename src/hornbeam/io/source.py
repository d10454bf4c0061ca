"""A file's columns before their meaning is known, and the user's word on how to read them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Literal

import polars as pl

from hornbeam.data.schema import DATE_ORDERS, ReadingRules, Schema
from hornbeam.data.text.column import USUAL_MARKERS
from hornbeam.data.text.labels import fold
from hornbeam.data.text.notes import Notes
from hornbeam.errors import listing


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. None means "as the file shows"."""

    encoding: str = "utf-8"
    separator: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    no_header: bool = False
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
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
        choices = {"decimal": ("point", "comma"), "date_order": tuple(DATE_ORDERS), "case": ("fold", "keep")}
        choices["totals"] = ("drop", "keep")
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {getattr(self, name)!r}")

    def rules(self, remembered: ReadingRules | None = None) -> ReadingRules:
        """What these options say about the meaning of values: for a new model, or on top of what one remembers."""
        if remembered is None:
            remembered = ReadingRules(markers=tuple(USUAL_MARKERS), merges_spellings=True, merges_names=True)
        return replace(
            remembered,
            markers=tuple(sorted({*remembered.markers, *self.missing} - set(self.not_missing))),
            merges_spellings=remembered.merges_spellings if self.case is None else self.case == "fold",
        )

    def applied_to(self, schema: Schema) -> Schema:
        """A model's schema, for reading one table with these options."""
        return replace(schema, rules=self.rules(schema.rules))


@dataclass
class Source:
    """Columns as a file holds them. Those of a delimited file are all text."""

    frame: pl.DataFrame
    rows: pl.Series
    """The number under which the user finds each row in the file."""

    separator: str | None = None
    notes: Notes = field(default_factory=Notes)

    layout_flags: str = ""
    """The flags that help if the table was sought in the wrong place."""

    def keep_rows(self, is_kept: pl.Series) -> None:
        self.frame = self.frame.filter(is_kept)
        self.rows = self.rows.filter(is_kept)

    @cached_property
    def _names(self) -> set[str]:
        return set(self.frame.columns)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self.frame.columns:
            spellings[fold(name)].append(name)
        return spellings

    def find(self, name: str) -> str:
        """The file's spelling of a column name."""
        if name in self._names:
            return name
        matches = self._spellings.get(fold(name), [])
        if len(matches) == 1:
            return matches[0]
        close = matches or get_close_matches(name, self.frame.columns, 1)
        if close:
            raise ValueError(f"the file has no column {name!r}; did you mean {close[0]!r}?")
        advice = f"; if those are not its names, use {self.layout_flags}" if self.layout_flags else ""
        raise ValueError(f"the file has no column {name!r}; it has {listing(self.frame.columns)}{advice}")


def one_or_several(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str | int | float) else list(values)
