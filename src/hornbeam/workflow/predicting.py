"""From a file of any size to a file of predictions, a part at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hornbeam.interpret import shap_values
from hornbeam.workflow.any_model import as_table_model, shap_scale
from hornbeam.workflow.columns import ColumnReader
from hornbeam.workflow.files.formats import as_path, check_output, read_parts, write_table
from hornbeam.workflow.intervals import intervals
from hornbeam.workflow.model import TableModel
from hornbeam.workflow.source import Notes, ReadOptions, Source, fold, listing, one_or_several
from hornbeam.workflow.values.identifiers import is_named_like_identifier, is_pandas_index
from hornbeam.workflow.values.numbers import looks_numeric

_PART_BYTES = 1 << 23
_MOST_VALUES = 1 << 22  # in the output at one time, which SHAP values can make far wider than the input


@dataclass(frozen=True)
class Written:
    rows: int
    notes: list[str]
    """What was carried over, left out or changed."""


def predict_file(
    model: Any,
    table: Any,
    output: str | os.PathLike[str],
    *,
    id_columns: Sequence[str] | None = None,
    probabilities: bool = False,
    shap: bool = False,
    interval: float | None = None,
    **options: Any,
) -> Written:
    """Write a prediction for each row of a file or frame to a CSV, TSV or Parquet file.

        predict_file("claims.json", "test.csv", "submission.csv", id_columns=["id"])

    ``model`` is a path, a Booster or an estimator, from Hornbeam or XGBoost. ``id_columns`` are copied to the output;
    by default, those that are named like identifiers and are no features. ``interval`` is the coverage, such as 0.9,
    of the columns ``lower`` and ``upper``. ``options`` are the flags for reading.
    """
    path = Path(output).expanduser()
    check_output(path, filter(None, map(as_path, (model, table))))
    described = as_table_model(model)
    described.check_predicts(probabilities)
    reading = remembered(described, ReadOptions(**options))
    width = described.booster.model.forest.n_outputs * (len(described.columns) if shap else 1)
    n_rows, notes = 0, Notes()

    def outputs() -> Iterator[pl.DataFrame]:
        nonlocal n_rows, notes
        for source in read_parts(table, reading, _PART_BYTES, described.booster.model.schema):
            n_rows, notes = n_rows + source.frame.height, source.notes
            carried = _carried(source, described, id_columns)
            features = read_features(described, source, reading, besides=carried)
            step = max(_MOST_VALUES // width, 1)
            for start in range(0, features.height, step):
                results = _results(described, features[start : start + step], probabilities, shap, interval)
                if clashes := [name for name in carried if name in results]:
                    raise ValueError(f"the output has its own column {clashes[0]!r}, so that cannot be an --id")
                yield results.select(*(source.frame[name][start : start + step] for name in carried), pl.all())

    written = write_table(outputs(), path)
    scale = [f"A row's SHAP values and base value add up to {shap_scale(described)}."] if shap else []
    return Written(n_rows, [*notes, *scale, *written])


def remembered(model: TableModel, options: ReadOptions) -> ReadOptions:
    """The options, with what the model recalls of the meaning of values."""
    labels = [label for label in model.options.not_missing if label not in options.missing]
    return replace(
        options,
        missing=(*model.options.missing, *options.missing),
        not_missing=(*labels, *options.not_missing),
        case=options.case or model.options.case,
    )


def read_features(model: TableModel, source: Source, options: ReadOptions, besides: Sequence[str]) -> pl.DataFrame:
    """The model's columns, as the kinds they had in training. Nameless ones are the file's, but for ``besides``."""
    columns = model.columns
    if model.booster.feature_names is None and any(column.name not in source.frame for column in columns):
        names = [name for name in source.frame.columns if name not in besides and not is_pandas_index(name)]
        if len(names) != len(columns):
            raise ValueError(
                f"the model's {len(columns):,} features have no names, so the file must have just as many columns, in "
                f"their order, but it has {len(names):,}: {listing(names)}; name the others in --id"
            )
        if source.layout_flags and options.skip_rows is None:
            _refuse_numbers_as_names(names)
        source.notes.append(f"The model's features have no names, and are taken to be {listing(names)}.")
        columns = [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
    reader = ColumnReader(source, options)
    features = pl.DataFrame([reader.read(column) for column in columns])
    if all(column.has_nulls() for column in features):
        blank = source.rows.filter(features.select(pl.all_horizontal(pl.all().is_null())).to_series())
        source.notes.count("Predicted although every feature is missing", len(blank), blank.head(4).to_list())
    return features


def _refuse_numbers_as_names(names: list[str]) -> None:
    """They are likely the first row of values, unless they count the columns, as pandas writes them."""
    if names != [str(position) for position in range(len(names))] and looks_numeric(pl.Series(names)):
        raise ValueError(
            f"the header holds numbers ({listing(names, 3)}); use --no-header if they are the first row's values, "
            "or --skip-rows 0 if they are names"
        )


def _carried(source: Source, model: TableModel, id_columns: Sequence[str] | None) -> list[str]:
    if id_columns is not None:
        return list(dict.fromkeys(map(source.find, one_or_several(id_columns))))
    used = {fold(name) for name in (model.target.name, *(column.name for column in model.columns))}
    if model.booster.feature_names is None and source.frame.width == len(model.columns):
        return []
    names = [name for name in source.frame.columns if is_named_like_identifier(name) and fold(name) not in used]
    if names:
        source.notes.append(f"Columns copied to the output: {listing(names)}; --id chooses others.")
    return names


def _results(
    model: TableModel, features: pl.DataFrame, probabilities: bool, shap: bool, interval: float | None
) -> pl.DataFrame:
    classes, n_outputs = model.target.classes, model.booster.model.forest.n_outputs
    suffixes = [""] if n_outputs == 1 else [f"_{label}" for label in classes or range(n_outputs)]
    if classes or n_outputs == 1:
        results = model.predict(features, probabilities)
    else:
        results = pl.DataFrame(model.booster.inplace_predict(features), [f"prediction{end}" for end in suffixes])
    if interval is not None:
        ends = intervals(model.booster.model, features, results.to_series().to_numpy(), interval)
        results = results.with_columns(lower=ends[:, 0], upper=ends[:, 1])
    if not shap:
        return results
    values, base = shap_values(model.booster, features)
    names = [f"shap{end}_{name}" for end in suffixes for name in features.columns]
    names += [f"base_value{end}" for end in suffixes]
    if len(set(names)) < len(names):
        raise ValueError("two SHAP columns would have one name, since a class's label and a column's name run together")
    table = np.column_stack([values.reshape(features.height, -1), base])
    return results.hstack(pl.DataFrame(table, names, orient="row"))
