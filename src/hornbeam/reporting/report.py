"""One HTML file about a model: what it learned from, how well it does, and why."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.any_model import as_table_model
from hornbeam.automl.fitting import Fit
from hornbeam.automl.model import TableModel
from hornbeam.automl.new_rows import NewRowScores
from hornbeam.automl.predicting import read_for_model
from hornbeam.automl.scores import score
from hornbeam.automl.target import reread_target
from hornbeam.automl.tuning.tune import Tuning
from hornbeam.data.table import Table
from hornbeam.data.text.labels import fold
from hornbeam.errors import setting
from hornbeam.io.cells import new_reading
from hornbeam.io.columns import as_frame, describe_columns
from hornbeam.io.formats import as_path, check_output, read_source
from hornbeam.io.source import ReadOptions
from hornbeam.io.table import account
from hornbeam.model.display.words import counted
from hornbeam.reporting.data_sections import data_sections
from hornbeam.reporting.exploring import Exploration, describe
from hornbeam.reporting.page import Section, require_libraries, write_page
from hornbeam.reporting.profile import Floats

_MOST_DISTRIBUTIONS = 16


@dataclass(frozen=True)
class _ReportContent:
    model: TableModel
    features: Table
    data: Exploration
    origin: str
    """Which rows the scores and errors come from."""

    outcomes: tuple[Floats, NDArray[Any]] | None = None
    """Labels and predictions."""

    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    metric: str = ""
    rounds: int | None = None
    """Where the curves chose to stop. A fitted model may be an average of several, each with its own."""

    new_row_scores: Sequence[NewRowScores] = ()


def report(
    result: Any, output: str | os.PathLike[str], table: Any = None, target: str | None = None, **options: Any
) -> None:
    """Write one self-contained HTML page that scores and explains a model.

    Parameters
    ----------
    result : Tuning, path, Booster or estimator
        What ``tune`` returned, or any model from Hornbeam or XGBoost. A model needs a ``table``.
    output : path
        The HTML file to write.
    table : path or DataFrame, optional
        The rows on which to score and explain the model. Use rows that it was not trained on.
    target : str, optional
        The table's column of true values. By default, the one that the model was trained to predict, if it is there.
    **options
        The command line's flags for reading a file, such as ``encoding="gbk"`` or ``separator=";"``.

    Examples
    --------
    >>> report(tune("claims.csv", "loss"), "claims.html")
    >>> report("claims.json", "claims.html", "held-out.csv")
    """
    path = Path(output).expanduser()
    check_report(path, [each for each in map(as_path, (result, table)) if each])
    if table is not None:
        content = _from_table(as_table_model(result), table, target, ReadOptions(**options))
    elif isinstance(result, Fit | Tuning):
        content = _from_result(result)
    else:
        raise ValueError("a report on a model needs a table to explain it on: report(model, output, table)")
    name = content.model.target.name
    write_page(path, f"A model of {name}" if name else "A model", lambda: _sections(content, result))


def check_report(path: Path, others: Sequence[Path]) -> None:
    """Refuse, before any training, a report that could not be written. ``others`` are a command's other files."""
    require_libraries()
    check_output(path, [other for other in others if other.exists()])
    if path.resolve() in [other.resolve() for other in others]:
        raise ValueError(f"the report needs a file of its own, and {path} is taken")


def _sections(content: _ReportContent, result: Any) -> list[Section]:
    from hornbeam.reporting import model_sections

    model = content.model
    sections = [model_sections.overview(model, content.scores, content.origin, content.new_row_scores)]
    sections += data_sections(content.data, _MOST_DISTRIBUTIONS)
    if content.curves:
        sections.append(model_sections.learning(content.curves, content.metric, content.rounds))
    if isinstance(result, Tuning):
        sections.append(model_sections.tuning(result))
    sections += model_sections.explanations(model, content.features)
    if content.outcomes:
        sections.append(model_sections.errors(model, *content.outcomes, content.origin))
    return sections + model_sections.first_tree(model)


def _from_result(result: Fit | Tuning) -> _ReportContent:
    dataset = result.dataset
    rows = result.held_out_rows
    result.model.described()  # so that the summary and the tree can name the target and its classes
    if isinstance(result, Tuning):
        best = result.steps[-1].best
        curves = {"Training folds": best.train_curve, "Validation folds": best.test_curve}
        scores = {"Tuned": result.scores, "Before tuning": result.baseline_scores, "A constant": result.constant_scores}
    else:
        curves = {name.capitalize(): curve for name, curve in result.curves.items()}
        scores = {"The model": result.scores, "A constant": result.constant_scores}
    return _ReportContent(
        result.model,
        dataset.table,
        describe(dataset.features, dataset.columns, dataset.target, dataset.labels, dataset.account(inferred=False)),
        f"On {counted(len(rows), 'held-out row')}, predicted by a model that was made in the same way without them.",
        (dataset.labels[rows], result.held_out_predictions),
        scores,
        {name: curve for name, curve in curves.items() if len(curve)},
        result.metric,
        result.rounds if isinstance(result, Tuning) else None,
        result.new_row_scores,
    )


def _from_table(model: TableModel, table: Any, target: str | None, options: ReadOptions) -> _ReportContent:
    schema = model.booster._model.schema
    reading = new_reading(options)
    source = read_source(table, options, schema)
    if target is None and fold(model.target.name) in map(fold, source.frame.columns):
        target = model.target.name
    name = None if target is None else source.find(target)
    features = read_for_model(source, schema, options, reading, besides=[name] if name else [])
    columns = describe_columns(schema)
    if name is None or not source.frame[name].count():
        data = describe(
            as_frame(features), columns, None, None, account(features.n_rows, columns, "feature", [*source.notes])
        )
        return _ReportContent(
            model, features, data, f"There are no scores without true values; {setting('target')} names their column."
        )
    if name in (column.name for column in columns):
        raise ValueError(f"{name!r} is one of the model's features, so it cannot be the target")
    model = replace(model, target=replace(model.target, name=name))
    labels = reread_target(source, model.target, options.rules(schema.rules), reading)
    known = np.isfinite(labels)
    if not known.any():
        raise ValueError(f"the target {name!r} has only missing values")
    source.notes.count("Left out for lack of a target", int((~known).sum()))
    features = features.take(np.flatnonzero(known))
    labels = labels[known]
    predictions = model.values(features)
    if predictions.ndim > 1 and not model.target.classes:
        raise ValueError(
            f"one column cannot score the model's {predictions.shape[1]} outputs; leave out {setting('target')}"
        )
    scores, constant = score(model.target, labels, predictions, labels)
    understood = account(features.n_rows, columns, "feature", [*source.notes])
    return _ReportContent(
        model,
        features,
        describe(as_frame(features), columns, model.target, labels, understood),
        f"On the table's {counted(len(labels), 'row')}. If the model was trained on them, this flatters it.",
        (labels, predictions),
        {"The model": scores, "A constant": constant},
    )
