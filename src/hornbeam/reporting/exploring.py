"""A first look at a table: its columns, its target, and what goes with what."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hornbeam.automl.dataset import read_dataset
from hornbeam.automl.exposure import are_counts
from hornbeam.automl.roles import RoleNames, Roles
from hornbeam.automl.target import TargetColumn
from hornbeam.io.cells import new_reading
from hornbeam.io.columns import Column, Kind, as_frame, describe_columns
from hornbeam.io.formats import as_path, check_output, read_source
from hornbeam.io.source import ReadOptions, one_or_several
from hornbeam.io.table import account, fit_and_read
from hornbeam.reporting import profile
from hornbeam.reporting.page import write_page
from hornbeam.reporting.profile import Floats
from hornbeam.reporting.sections.data import data_sections
from hornbeam.reporting.table_summary import MOMENTS, Distribution, TableSummary

_MOST_CORRELATED = 1000
_ZEROS_OF_COUNTS = 0.25  # the share of zeros from which a logarithm suits counts badly
_SCHEMA: dict[str, Any] = {"column": str, "kind": str, "missing": int, "distinct": int, "explains": float}


@dataclass(frozen=True, repr=False)
class Exploration(TableSummary):
    """Print it for a summary, or ``save`` it as a page."""

    source: Path | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file, with histograms and correlations."""
        output = Path(path).expanduser()
        check_output(output, [self.source] if self.source and self.source.exists() else [])
        write_page(output, self.source.name if self.source else "A table", lambda: data_sections(self))


def explore(
    table: Any,
    target: str | None = None,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
    weight: str | None = None,
    exposure: str | None = None,
    group: str | None = None,
    time: str | None = None,
    **options: Any,
) -> Exploration:
    """Describe a table as training would read it: its columns, its target and their correlations.

    Parameters
    ----------
    table : path or DataFrame
        A file, or a pandas, polars or Arrow table.
    target : str, optional
        The column to predict. With it, the columns that explain most of it are listed first.
    task : {"regression", "classification"}, optional
        By default, it is inferred from the target.
    drop : list of str, default=()
        Columns to leave out.
    text : list of str, default=()
        Columns that hold codes, not quantities, although they look like numbers.
    weight, exposure, group, time : str, optional
        Columns with a role, as in training. Only the time is described, and the first two apply to ``explains``.
    **options
        The command line's flags for reading a file, such as ``encoding="gbk"`` or ``separator=";"``.

    Returns
    -------
    Exploration
        Print it for a summary, or ``save`` it as an HTML page. ``columns`` and ``correlations`` are polars frames.

    Examples
    --------
    >>> found = explore("claims.csv", "loss")
    >>> print(found)
    >>> found.save("claims.html")
    """
    reading = ReadOptions(**options)
    names = RoleNames(weight, exposure, group, time)
    if target is not None:
        dataset = read_dataset(table, target, reading, task=task, drop=drop, text=text, prose=True, roles=names)
        understood = dataset.account(inferred=task is None)
        return describe(
            dataset.features, dataset.columns, dataset.target, dataset.labels, understood, as_path(table), dataset.roles
        )
    source = read_source(table, reading)
    names = names.found_in(source)
    unused = [*one_or_several(drop), *names.not_features()]
    read = fit_and_read(source, names.keeping_time(reading), new_reading(reading), unused, text, prose=True)
    frame = as_frame(read)
    columns = describe_columns(read.schema)
    if not columns:
        raise ValueError(" ".join(["the table has no column to describe.", *source.notes]))
    understood = account(frame.height, columns, "column", list(source.notes))
    return describe(frame, columns, None, None, understood, as_path(table))


def describe(
    frame: pl.DataFrame,
    columns: Sequence[Column],
    target: TargetColumn | None,
    labels: Floats | None,
    understood: list[str],
    source: Path | None = None,
    roles: Roles | None = None,
) -> Exploration:
    """``labels`` are the target's values or class positions, none of them missing."""
    frame = profile.in_plain_units(frame)
    roles = roles or Roles()
    sizes = roles.weights
    outcome: Any = None
    classes = {}
    distributions = []
    if target and labels is not None and target.classes:
        outcome = labels.astype(np.intp)
        counts = np.bincount(outcome, minlength=len(target.classes)).tolist()
        classes = dict(zip(map(str, target.classes), counts, strict=True))
    elif target and labels is not None:
        if roles.exposures is None:
            outcome = pl.Series(labels).rank().to_numpy()
        else:  # a rate's rank would show the exposure, since a short one seldom has an event
            outcome = labels / roles.exposures
            sizes = roles.exposures if sizes is None else sizes * roles.exposures
        distributions = _distributions(target.name, labels)
    rows = [
        _describe_column(values, column.kind, outcome, sizes) for values, column in zip(frame, columns, strict=True)
    ]
    facts = pl.DataFrame(rows, _SCHEMA | dict.fromkeys(MOMENTS, float))
    facts = facts.sort("explains", descending=True, nulls_last=True, maintain_order=True)
    numeric = [frame[name] for name in facts.filter(kind="number")["column"].head(_MOST_CORRELATED)]
    if target and distributions:
        numeric.insert(0, pl.Series(target.name, labels))
    matrix = profile.correlations(pl.DataFrame(numeric)) if numeric else np.empty((0, 0))
    measured = [values for values in frame if not (profile.is_categorical(values) or profile.is_prose(values))]
    return Exploration(
        rows=frame.height,
        columns=facts,
        histograms={values.name: profile.histogram(values) for values in measured},
        levels={values.name: profile.commonest(values) for values in frame if profile.is_categorical(values)},
        correlations=pl.DataFrame({values.name: row for values, row in zip(numeric, matrix, strict=True)}),
        target=None if target is None or labels is None else target.name,
        classes=classes,
        distributions=distributions,
        understood=understood,
        roles=roles.names,
        is_counts=labels is not None and not classes and _suit_poisson(labels),
        source=source and source.absolute(),
    )


def _suit_poisson(labels: Floats) -> bool:
    """Whole numbers that are often 0, and for which training with an exposure would choose Poisson's loss."""
    has_zeros = labels.min() == 0 and np.mean(labels == 0) >= _ZEROS_OF_COUNTS
    return bool(has_zeros and are_counts(labels))


def _describe_column(values: pl.Series, kind: Kind, outcome: Any, sizes: Floats | None) -> dict[str, Any]:
    facts = {"column": values.name, "kind": str(kind), "missing": values.null_count()}
    facts["distinct"] = values.drop_nulls().n_unique()
    if profile.is_prose(values):
        return facts | profile.moments(profile.as_floats(values.str.len_chars()))
    facts["explains"] = None if outcome is None else profile.explained_share(values, outcome, sizes)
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
