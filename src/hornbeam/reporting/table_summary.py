"""What a first look at a table finds, and the same as text."""

from dataclasses import dataclass, field
from typing import Any
from unicodedata import east_asian_width

import numpy as np
import polars as pl

from hornbeam.automl.roles import NO_ROLES, RoleNames
from hornbeam.errors import setting
from hornbeam.io.columns import Kind
from hornbeam.model.display.words import counted, rounded, shortened
from hornbeam.reporting.profile import Histogram

_MOST_PAIRS = 10
_MOST_PRINTED = 40
MOMENTS = ("mean", "deviation", "least", "median", "greatest", "skew")


@dataclass(frozen=True)
class Distribution:
    """A quantity's values, on their own scale or as logarithms."""

    scale: str
    moments: dict[str, float | None]
    histogram: Histogram = field(repr=False)


@dataclass(frozen=True, repr=False)
class TableSummary:
    """The figures that describe a table. ``Exploration`` is its public form, and explains the fields."""

    rows: int
    columns: pl.DataFrame
    """A row for each column. With a target, those that explain most of it come first."""

    histograms: dict[str, Histogram]
    levels: dict[str, dict[str, int]]
    """For each text or boolean column, the counts of its commonest levels."""

    correlations: pl.DataFrame
    """Among numeric columns and a numeric target. The rows are in the order of the columns."""

    target: str | None
    classes: dict[str, int]
    distributions: list[Distribution]
    """Of a numeric target and, unless it has negative values, of its logarithm."""

    understood: list[str]
    roles: RoleNames = field(default=NO_ROLES, kw_only=True)
    is_counts: bool = field(default=False, kw_only=True)
    """Whether the target is whole numbers, of which many are 0."""

    advises: bool = field(default=True, kw_only=True)
    """A model with a link of its own, such as the logarithm, needs no advice on the target's scale."""

    def column_table(self) -> list[list[str]]:
        """Lay out the figures of each column, as the summary prints them.

        Returns
        -------
        list of lists of str
            A header, and then a row of text for each column.
        """
        table = [["Column", "Kind", "Missing", "Distinct", "Values", *["Explains"] * (self.target is not None)]]
        for column in self.columns.iter_rows(named=True):
            missing = f"{column['missing']:,} ({column['missing'] / self.rows:.1%})" if column["missing"] else "0"
            cells = [shortened(column["column"], 32), column["kind"], missing, f"{column['distinct']:,}"]
            explains = "" if column["explains"] is None else f"{column['explains']:.1%}"
            table.append([*cells, self._values(column), *[explains] * (self.target is not None)])
        return table

    def _values(self, column: dict[str, Any]) -> str:
        if (levels := self.levels.get(column["column"])) is not None:
            first = list(levels.items())[:2]
            return ", ".join(f"{shortened(level, 16)} {count / self.rows:.0%}" for level, count in first)
        if column["least"] is None:
            return ""
        if column["kind"] == Kind.DATETIME:
            return " to ".join(str(np.datetime64(int(column[end] // 86400), "D")) for end in ("least", "greatest"))
        unit = " characters" * (column["kind"] == Kind.PROSE)
        return f"{rounded(column['least'])} to {rounded(column['greatest'])}{unit}, median {rounded(column['median'])}"

    def target_table(self) -> list[list[str]]:
        """Lay out the figures of the target, as the summary prints them.

        Returns
        -------
        list of lists of str
            A header, and then a row of text for each class, or for each scale of a numeric target. It is empty without
            a target.
        """
        if self.classes:
            counts = self.classes.items()
            return [
                ["Class", "Rows", "Share"],
                *([shortened(c, 40), f"{n:,}", f"{n / self.rows:.1%}"] for c, n in counts),
            ]
        rows = [
            [shortened(each.scale, 48), *("" if value is None else rounded(value) for value in each.moments.values())]
            for each in self.distributions
        ]
        return [["Target", *map(str.capitalize, MOMENTS)], *rows] if rows else []

    def advice(self) -> str:
        """Say whether to model the target as counts, or by its logarithm.

        Returns
        -------
        str
            A sentence that names the parameters to try, or says why there is no logarithm. It is empty if there is no
            advice.
        """
        if not self.advises or self.roles.exposure is not None:
            return ""
        if self.is_counts:
            return f"The target looks like counts: try {setting('params', {'objective': 'count:poisson'}, '--param')}."
        if len(self.distributions) < 2:
            return "The target has negative values, so it has no logarithm." if self.distributions else ""
        plain, logged = (each.moments["skew"] or 0 for each in self.distributions)
        if plain < 1 or abs(logged) > plain / 2:
            return ""
        shift = {"target_shift": 1} if self.distributions[0].moments["least"] == 0 else {}
        parameters = setting("params", {"target_transform": "log"} | shift, "--param")
        return f"The logarithm is far less skewed: try {parameters}."

    def strongest_pairs(self) -> list[tuple[str, str, float]]:
        """List the pairs of numeric columns that are most strongly correlated, in either direction.

        Returns
        -------
        list of (str, str, float)
            The two names and Pearson's correlation for up to 10 pairs, the strongest first.
        """
        if self.correlations.width < 2:
            return []
        names = self.correlations.columns
        matrix = self.correlations.to_numpy()
        pairs = np.column_stack(np.triu_indices(len(names), 1))
        strengths = pl.Series(np.nan_to_num(np.abs(matrix[tuple(pairs.T)])))
        order = [k for k in strengths.arg_sort(descending=True).head(_MOST_PAIRS) if strengths[k] > 0]
        return [(names[i], names[j], float(matrix[i, j])) for i, j in pairs[order]]

    def summary(self, most_columns: int | None = _MOST_PRINTED) -> str:
        """Describe the table as text, which is what printing this object shows.

        Parameters
        ----------
        most_columns : int or None, default=40
            The greatest number of columns to list. None lists them all.

        Returns
        -------
        str
            How the table was read, its target, any advice, its columns, and the strongest correlations.
        """
        header, *rows = self.column_table()
        parts = ["\n".join(self.understood), _aligned(self.target_table()), self.advice()]
        parts.append(_aligned([header, *rows[:most_columns]]))
        if most_columns is not None and len(rows) > most_columns:
            way_out = setting("most_columns", flag="--all")
            parts[-1] += f"\nand {counted(len(rows) - most_columns, 'more column')}; {way_out} lists them"
        if pairs := [[shortened(a, 32), shortened(b, 32), f"{r:+.2f}"] for a, b, r in self.strongest_pairs()]:
            parts.append(_aligned([["Most correlated", "with", "Pearson"], *pairs]))
        return "\n\n".join(filter(None, parts))

    def __repr__(self) -> str:
        return self.summary()


def _aligned(table: list[list[str]]) -> str:
    """A Chinese character takes two places on a terminal."""
    sizes = [[sum(1 + (east_asian_width(each) in "WF") for each in cell) for cell in row] for row in table]
    widths = [max(column) for column in zip(*sizes, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - size) for cell, size, width in zip(row, row_sizes, widths, strict=True)
        ).rstrip()
        for row, row_sizes in zip(table, sizes, strict=True)
    )
