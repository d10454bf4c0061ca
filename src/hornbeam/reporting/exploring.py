"""A first look at a table: its columns, its target, and what goes with what."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import east_asian_width

import numpy as np
import polars as pl

from hornbeam.display.words import counted, rounded, shortened
from hornbeam.reporting import profile
from hornbeam.reporting.profile import Floats, Histogram
from hornbeam.workflow.columns import Column, ColumnReader, Kind
from hornbeam.workflow.dataset import read_dataset
from hornbeam.workflow.files.formats import as_path, check_output, read_source
from hornbeam.workflow.source import ReadOptions
from hornbeam.workflow.table import account, read_columns
from hornbeam.workflow.target import Target

_MOST_CORRELATED, _MOST_PAIRS, _MOST_PRINTED = 1000, 10, 40
_MOMENTS = ("mean", "deviation", "least", "median", "greatest", "skew")
_SCHEMA: dict[str, Any] = {"column": str, "kind": str, "missing": int, "distinct": int, "explains": float}


@dataclass(frozen=True)
class Distribution:
    """A quantity's values, on their own scale or as logarithms."""

    scale: str
    moments: dict[str, float | None]
    histogram: Histogram = field(repr=False)


@dataclass(frozen=True, repr=False)
class Exploration:
    """Print it for a summary, or ``save`` it as a page."""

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
    source: Path | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file, with histograms and correlations."""
        from hornbeam.reporting.data_sections import data_sections
        from hornbeam.reporting.page import write_page

        output = Path(path).expanduser()
        check_output(output, [self.source] if self.source and self.source.exists() else [])
        write_page(output, self.source.name if self.source else "A table", lambda: data_sections(self))

    def column_table(self) -> list[list[str]]:
        """A header, and each column's figures as text."""
        table = [["Column", "Kind", "Missing", "Distinct", "Values", *["Explains"] * (self.target is not None)]]
        for column in self.columns.iter_rows(named=True):
            missing = f"{column['missing']:,} ({column['missing'] / self.rows:.1%})" if column["missing"] else "0"
            cells = [shortened(column["column"], 32), column["kind"], missing, f"{column['distinct']:,}"]
            table.append([*cells, self._values(column), *([f"{column['explains']:.1%}"] if self.target else [])])
        return table

    def _values(self, column: dict[str, Any]) -> str:
        if (levels := self.levels.get(column["column"])) is not None:
            first = list(levels.items())[:2]
            return ", ".join(f"{shortened(level, 16)} {count / self.rows:.0%}" for level, count in first)
        if column["least"] is None:
            return ""
        if column["kind"] == Kind.DATETIME:
            return " to ".join(str(np.datetime64(int(column[end] // 86400), "D")) for end in ("least", "greatest"))
        return f"{rounded(column['least'])} to {rounded(column['greatest'])}, median {rounded(column['median'])}"

    def target_table(self) -> list[list[str]]:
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
        return [["Target", *map(str.capitalize, _MOMENTS)], *rows] if rows else []

    def advice(self) -> str:
        """Whether to model the target's logarithm."""
        if len(self.distributions) < 2:
            return "The target has negative values, so it has no logarithm." if self.distributions else ""
        plain, logged = (each.moments["skew"] or 0 for each in self.distributions)
        if plain < 1 or abs(logged) > plain / 2:
            return ""
        shift = " --param target_shift=1" * (self.distributions[0].moments["least"] == 0)
        return f"The logarithm is far less skewed: try --param target_transform=log{shift}."

    def strongest_pairs(self) -> list[tuple[str, str, float]]:
        if self.correlations.width < 2:
            return []
        names, matrix = self.correlations.columns, self.correlations.to_numpy()
        pairs = np.column_stack(np.triu_indices(len(names), 1))
        strengths = pl.Series(np.nan_to_num(np.abs(matrix[tuple(pairs.T)])))
        order = [k for k in strengths.arg_sort(descending=True).head(_MOST_PAIRS) if strengths[k] > 0]
        return [(names[i], names[j], float(matrix[i, j])) for i, j in pairs[order]]

    def summary(self, most_columns: int | None = _MOST_PRINTED) -> str:
        header, *rows = self.column_table()
        parts = ["\n".join(self.understood), _aligned(self.target_table()), self.advice()]
        parts.append(_aligned([header, *rows[:most_columns]]))
        if most_columns is not None and len(rows) > most_columns:
            parts[-1] += f"\nand {counted(len(rows) - most_columns, 'more column')}; --all lists them"
        if pairs := [[shortened(a, 32), shortened(b, 32), f"{r:+.2f}"] for a, b, r in self.strongest_pairs()]:
            parts.append(_aligned([["Most correlated", "with", "Pearson"], *pairs]))
        return "\n\n".join(filter(None, parts))

    def __repr__(self) -> str:
        return self.summary()


def explore(
    table: Any,
    target: str | None = None,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
    **options: Any,
) -> Exploration:
    """Describe a file or frame as training would read it. The keywords are the command line's flags.

    print(explore("claims.csv", "loss"))
    """
    reading = ReadOptions(**options)
    if target is not None:
        dataset = read_dataset(table, target, reading, task=task, drop=drop, text=text)
        understood = dataset.account(inferred=task is None)
        return describe(dataset.features, dataset.columns, dataset.target, dataset.labels, understood, as_path(table))
    source = read_source(table, reading)
    frame, columns = read_columns(ColumnReader(source, reading), drop, text, reading.keep)
    if not columns:
        raise ValueError(" ".join(["the table has no column to describe.", *source.notes]))
    understood = account(frame.height, columns, "column", list(source.notes))
    return describe(frame, columns, None, None, understood, as_path(table))


def describe(
    frame: pl.DataFrame,
    columns: Sequence[Column],
    target: Target | None,
    labels: Floats | None,
    understood: list[str],
    source: Path | None = None,
) -> Exploration:
    """``labels`` are the target's values or class positions, none of them missing."""
    outcome, classes, distributions = None, {}, []
    if target and labels is not None and target.classes:
        outcome = labels.astype(np.intp)
        counts = np.bincount(outcome, minlength=len(target.classes)).tolist()
        classes = dict(zip(map(str, target.classes), counts, strict=True))
    elif target and labels is not None:
        outcome, distributions = pl.Series(labels).rank().to_numpy(), _distributions(target.name, labels)
    rows = [_describe_column(values, column.kind, outcome) for values, column in zip(frame, columns, strict=True)]
    facts = pl.DataFrame(rows, _SCHEMA | dict.fromkeys(_MOMENTS, float))
    facts = facts.sort("explains", descending=True, maintain_order=True)
    numeric = [frame[name] for name in facts.filter(kind="number")["column"].head(_MOST_CORRELATED)]
    if target and distributions:
        numeric.insert(0, pl.Series(target.name, labels))
    matrix = profile.correlations(pl.DataFrame(numeric)) if numeric else np.empty((0, 0))
    return Exploration(
        rows=frame.height,
        columns=facts,
        histograms={values.name: profile.histogram(values) for values in frame if not profile.is_categorical(values)},
        levels={values.name: profile.commonest(values) for values in frame if profile.is_categorical(values)},
        correlations=pl.DataFrame({values.name: row for values, row in zip(numeric, matrix, strict=True)}),
        target=None if target is None or labels is None else target.name,
        classes=classes,
        distributions=distributions,
        understood=understood,
        source=source and source.absolute(),
    )


def _describe_column(values: pl.Series, kind: Kind, outcome: Any) -> dict[str, Any]:
    facts = {"column": values.name, "kind": str(kind), "missing": values.null_count()}
    facts["distinct"] = values.drop_nulls().n_unique()
    facts["explains"] = None if outcome is None else profile.explained_share(values, outcome)
    if profile.is_categorical(values):
        return facts
    return facts | profile.moments(profile.as_floats(values) / (1e6 if kind is Kind.DATETIME else 1))


def _distributions(name: str, labels: Floats) -> list[Distribution]:
    scales = {name: labels}
    if labels.min() > 0:
        scales[f"log({name})"] = np.log(labels)
    elif labels.min() == 0:
        scales[f"log({name} + 1)"] = np.log1p(labels)
    return [
        Distribution(scale, profile.moments(values), profile.histogram(pl.Series(values)))
        for scale, values in scales.items()
    ]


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
