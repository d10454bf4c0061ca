"""A first look at a table: its columns, its target, and what goes with what."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hornbeam.api.docstrings import with_entries_of
from hornbeam.automl.dataset import read_dataset
from hornbeam.automl.exposure import are_counts
from hornbeam.automl.roles import RoleNames, Roles
from hornbeam.automl.target import TargetColumn
from hornbeam.io.cells import new_reading
from hornbeam.io.columns import Column, Kind, as_frame, describe_columns
from hornbeam.io.formats import as_path, check_output, read_source
from hornbeam.io.source import ReadOptions, one_or_several
from hornbeam.io.table import account, fit_and_read, read_table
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
    """What ``explore`` returns. Print it for a summary, or ``save`` it as a page.

    Attributes
    ----------
    rows : int
        The number of rows that were described.
    columns : polars.DataFrame
        A row for each ``column``, with its ``kind``, its numbers of ``missing`` and ``distinct`` values, and its
        ``mean``, ``deviation``, ``least``, ``median``, ``greatest`` and ``skew``. ``explains`` is the share of the
        target's variation that the column explains by itself, and orders the rows. A share near 1 suggests that the
        column leaks the target.
    histograms : dict
        For each column of numbers or times, a histogram with its ``counts`` and ``edges``.
    levels : dict of str to dict
        For each text or boolean column, the counts of its commonest levels.
    correlations : polars.DataFrame
        Pearson's correlations among the numeric columns and a numeric target. The rows are in the order of the columns.
    target : str or None
        The name of the target, if one was given.
    classes : dict of str to int
        The number of rows in each class. It is empty unless the target has classes.
    distributions : list
        The ``scale``, ``moments`` and ``histogram`` of a numeric target and, unless it has negative values, of its
        logarithm.
    understood : list of str
        Lines that say how the table was read, and what was left out or changed.
    roles : RoleNames
        With a target, the names of the columns that were given as ``weight``, ``exposure``, ``group`` and ``time``.
    is_counts : bool
        Whether the target is whole numbers, of which many are 0.
    advises : bool
        Whether ``advice`` may speak of the target's scale. A report turns it off for a model that has a link of its
        own.
    source : pathlib.Path or None
        The file that was read, or None for a frame.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> found = hornbeam.explore(patients, "target")
    >>> first, second, correlation = found.strongest_pairs()[0]
    >>> first, second, round(correlation, 2)
    ('s1', 's2', 0.9)
    """

    source: Path | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page with the summary, the histograms and the correlations. It needs the extra ``report``.

        Parameters
        ----------
        path : path
            The file to write, in a folder that exists.

        Examples
        --------
        >>> import hornbeam
        >>> import pandas as pd
        >>> hornbeam.explore(pd.DataFrame({"area": [48, 75, 52, 61]})).save("flats.html")
        """
        output = Path(path).expanduser()
        check_output(output, [self.source] if self.source and self.source.exists() else [])
        write_page(output, self.source.name if self.source else "A table", lambda: data_sections(self))


@with_entries_of(read_table)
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
    table
        As for ``read_table``.
    target : str, optional
        The name of the column to predict. With it, the columns that explain most of it are listed first.
    task : {"regression", "classification"}, optional
        How to treat the target. By default, that is inferred from its values.
    drop, text
        As for ``read_table``.
    weight : str, optional
        A column with each row's weight. It applies to the share of the target that each column explains, while the
        other figures count each row once.
    exposure : str, optional
        A column to which the target is in proportion, such as a policy's years. The shares that the columns explain are
        then those of the rate.
    group : str, optional
        A column of groups, such as a customer's id. It is no feature in training, so it is not described.
    time : str, optional
        A column of dates or numbers that orders the rows. It is described like any other, and cannot be combined
        with ``group``.
    **options
        As for ``read_table``.

    Returns
    -------
    Exploration
        Print it for a summary, or ``save`` it as an HTML page. Its ``columns`` and ``correlations`` are polars frames.

    Raises
    ------
    ValueError
        If the table cannot be read, or lacks a column that is named.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> found = hornbeam.explore(patients, "target")
    >>> found.columns["column"].head(2).to_list()  # the columns that explain most
    ['s5', 'bmi']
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
