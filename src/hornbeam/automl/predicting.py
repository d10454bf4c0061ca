"""From a file of any size to a file of predictions, a part at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hornbeam.api.docstrings import with_entries_of
from hornbeam.automl.any_model import as_table_model, shap_scale
from hornbeam.automl.intervals import intervals
from hornbeam.automl.model import TableModel
from hornbeam.data.blocks import rows_of
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.fitting import find_kind
from hornbeam.data.text.identifiers import is_named_like_identifier, is_pandas_index
from hornbeam.data.text.labels import fold
from hornbeam.data.text.notes import Notes
from hornbeam.data.text.reading import Reading
from hornbeam.errors import listing, setting
from hornbeam.interpret import shap_values
from hornbeam.io.cells import new_reading, read_features
from hornbeam.io.formats import as_path, check_output, read_parts, write_table
from hornbeam.io.source import ReadOptions, Source, one_or_several
from hornbeam.io.table import read_table
from hornbeam.model.formats.feature_map import feature_name

_PART_BYTES = 1 << 23
_MOST_VALUES = 1 << 22  # in the output at one time, which SHAP values can make far wider than the input


@dataclass(frozen=True)
class WrittenPredictions:
    """What ``predict_file`` returns: an account of the file that it wrote.

    Attributes
    ----------
    rows : int
        The number of rows that were predicted.
    notes : list of str
        Sentences that say what was copied to the output, left out or changed.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> written = hornbeam.predict_file(hornbeam.train({}, data), X, "explained.csv", shap=True)
    >>> written.notes
    ["A row's SHAP values and base value add up to the prediction."]
    """

    rows: int
    notes: list[str]


@with_entries_of(read_table, TableModel.predict)
def predict_file(
    model: Any,
    table: Any,
    output: str | os.PathLike[str],
    *,
    id_columns: Sequence[str] | None = None,
    probabilities: bool = False,
    shap: bool = False,
    interval: float | None = None,
    threshold: float | None = None,
    **options: Any,
) -> WrittenPredictions:
    """Predict each row of a table, and write the predictions to a file. A large file is read a part at a time.

    Parameters
    ----------
    model : path, Booster, estimator, TableModel or Tuning
        A model from Hornbeam or XGBoost.
    table : path or frame
        A file that ``read_table`` reads, or a pandas, polars or Arrow table. It has the model's columns, in any order
        if the model knows their names.
    output : path
        The file to write. Its name ends in ``.csv``, ``.tsv``, ``.parquet``, ``.feather`` or ``.jsonl``. The
        predictions are in the column ``prediction``.
    id_columns : list of str, optional
        Columns to copy to the output. By default, these are the ones that are named like identifiers and are not
        features.
    probabilities
        As for ``TableModel.predict``.
    shap : bool, default=False
        Whether to write each feature's SHAP value too, as ``shap_<feature>``, and the ``base_value``.
    interval : float, optional
        The coverage, such as 0.9, of a prediction interval, which is written as ``lower`` and ``upper``. It needs a
        regression from ``AutoRegressor``, or from ``hornbeam train`` without parameters.
    threshold
        As for ``TableModel.predict``.
    **options
        As for ``read_table``.

    Returns
    -------
    WrittenPredictions
        It has the number of ``rows``, and ``notes`` on what was copied, left out or changed.

    Raises
    ------
    ValueError
        If the table lacks one of the model's columns or cannot be read, or if the model cannot give what is asked for.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> hornbeam.train({}, data).save_model("diabetes.json")
    >>> X.to_csv("patients.csv", index_label="id")
    >>> hornbeam.predict_file("diabetes.json", "patients.csv", "predictions.csv").rows
    442
    >>> hornbeam.read_table("predictions.csv", verbose=False).columns
    ['id', 'prediction']
    """
    path = Path(output).expanduser()
    check_output(path, filter(None, map(as_path, (model, table))))
    described = as_table_model(model)
    described.check_predicts(probabilities, threshold)
    settings = ReadOptions(**options)
    schema = described.booster._model.schema
    reading = new_reading(settings)
    width = described.booster._model.forest.n_outputs * (schema.n_features if shap else 1)
    n_rows = 0
    notes = Notes()

    def outputs() -> Iterator[pl.DataFrame]:
        nonlocal n_rows, notes
        for source in read_parts(table, settings, _PART_BYTES, schema):
            notes = source.notes
            copied = _id_columns(source, described, id_columns)
            if copied and source.layout_flags and not _drop_empty_rows(source):
                continue
            n_rows += source.frame.height
            features = read_for_model(source, schema, settings, reading, besides=copied)
            step = max(_MOST_VALUES // width, 1)
            for start in range(0, features.n_rows, step):
                rows = rows_of(features, start, min(start + step, features.n_rows))
                results = _results(described, rows, probabilities, shap, interval, threshold)
                if clashes := [name for name in copied if name in results]:
                    raise ValueError(
                        f"the output has its own column {clashes[0]!r}, so that cannot be in {_id_setting()}"
                    )
                yield results.select(*(source.frame[name][start : start + step] for name in copied), pl.all())

    written = write_table(outputs(), path)
    scale = [f"A row's SHAP values and base value add up to {shap_scale(described)}."] if shap else []
    return WrittenPredictions(n_rows, [*notes, *scale, *written])


def read_for_model(
    source: Source, schema: Schema, options: ReadOptions, reading: Reading, besides: Sequence[str]
) -> Table:
    """A part's features, read by the model's rules and the user's ``options``.

    If the model's features have no names, they are the part's columns in order, except for ``besides``.
    """
    names = _feature_names(schema)
    if schema.names is None and not set(names) <= set(source.frame.columns):
        names = _names_in_order(source, len(names), options, besides)
    table = read_features(source, list(map(source.find, names)), options.applied_to(schema), reading)
    table = replace(table, schema=schema)
    is_blank = np.ones(table.n_rows, np.bool_)
    for feature in range(schema.n_features):
        is_blank &= np.isnan(table.values(feature))
        if not is_blank.any():
            return table
    rows = source.rows.filter(is_blank)
    source.notes.count("Predicted although every feature is missing", len(rows), rows.head(4).to_list())
    return table


def _drop_empty_rows(source: Source) -> int:
    """Where rows have ids, one without any cell is a spacer and no record. Returns how many rows are left."""
    if all(column.has_nulls() for column in source.frame):
        is_used = source.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        source.notes.count("Empty rows are left out", len(is_used) - int(is_used.sum()))
        source.keep_rows(is_used)
    return source.frame.height


def _feature_names(schema: Schema) -> list[str]:
    return [feature_name(schema, feature) for feature in range(schema.n_features)]


def _id_setting() -> str:
    return setting("id_columns", flag="--id")


def _names_in_order(source: Source, n_features: int, options: ReadOptions, besides: Sequence[str]) -> list[str]:
    names = [name for name in source.frame.columns if name not in besides and not is_pandas_index(name)]
    if len(names) != n_features:
        raise ValueError(
            f"the model's {n_features:,} features have no names, so the file must have just as many columns, in "
            f"their order, but it has {len(names):,}: {listing(names)}; name the others in {_id_setting()}"
        )
    if source.layout_flags and options.skip_rows is None:
        _refuse_numbers_as_names(names)
    source.notes.append(f"The model's features have no names, and are taken to be {listing(names)}.")
    return names


def _refuse_numbers_as_names(names: list[str]) -> None:
    """They are likely the first row of values, unless they count the columns, as pandas writes them."""
    header = TextColumn.of_labels("the header", names)
    if names != [str(position) for position in range(len(names))] and find_kind(header, Reading()).kind == "number":
        raise ValueError(
            f"the header holds numbers ({listing(names, 3)}); use {setting('no_header', True)} if they are the first "
            f"row's values, or {setting('skip_rows', 0)} if they are names"
        )


def _id_columns(source: Source, model: TableModel, id_columns: Sequence[str] | None) -> list[str]:
    if id_columns is not None:
        return list(dict.fromkeys(map(source.find, one_or_several(id_columns))))
    schema = model.booster._model.schema
    used = {fold(name) for name in (model.target.name, *_feature_names(schema))}
    if schema.names is None and source.frame.width == schema.n_features:
        return []
    names = [name for name in source.frame.columns if is_named_like_identifier(name) and fold(name) not in used]
    if names:
        source.notes.append(f"Columns copied to the output: {listing(names)}; {_id_setting()} chooses others.")
    return names


def _results(
    model: TableModel, features: Table, probabilities: bool, shap: bool, interval: float | None, threshold: float | None
) -> pl.DataFrame:
    classes = model.target.classes
    n_outputs = model.booster._model.forest.n_outputs
    suffixes = [""] if n_outputs == 1 else [f"_{label}" for label in classes or range(n_outputs)]
    if classes or n_outputs == 1:
        results = model.predict(features, probabilities, threshold)
    else:
        results = pl.DataFrame(model.booster.inplace_predict(features), [f"prediction{end}" for end in suffixes])
    if interval is not None:
        ends = intervals(model.booster._model, features, results.to_series().to_numpy(), interval)
        results = results.with_columns(lower=ends[:, 0], upper=ends[:, 1])
    if not shap:
        return results
    values, base = shap_values(model.booster, features)
    names = [f"shap{end}_{name}" for end in suffixes for name in _feature_names(features.schema)]
    names += [f"base_value{end}" for end in suffixes]
    if len(set(names)) < len(names):
        raise ValueError("two SHAP columns would have one name, since a class's label and a column's name run together")
    table = np.column_stack([values.reshape(features.n_rows, -1), base])
    return results.hstack(pl.DataFrame(table, names, orient="row"))
