"""One HTML file about a model: what it learned from, how well it does, and why."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hornbeam.api.docstrings import with_entries_of
from hornbeam.automl.any_model import as_table_model
from hornbeam.automl.fitting import Fit
from hornbeam.automl.roles import RoleNames
from hornbeam.automl.tuning.tune import Tuning
from hornbeam.io.formats import as_path, check_output
from hornbeam.io.source import ReadOptions
from hornbeam.io.table import read_table
from hornbeam.reporting.content import ReportContent, from_result, from_table
from hornbeam.reporting.page import Section, require_libraries, write_page
from hornbeam.reporting.sections.data import data_sections

_MOST_DISTRIBUTIONS = 16


@with_entries_of(read_table)
def report(
    result: Any,
    output: str | os.PathLike[str],
    table: Any = None,
    target: str | None = None,
    *,
    weight: str | None = None,
    exposure: str | None = None,
    group: str | None = None,
    time: str | None = None,
    **options: Any,
) -> None:
    """Write one self-contained HTML page that scores and explains a model. It needs the extra ``report``.

    The page has the scores, the importance of the columns, partial dependence, SHAP values and a description of the
    data. It shows column names, labels and dots for single rows, so share it only with those who may see the data.

    Parameters
    ----------
    result : Tuning, path, Booster or estimator
        What ``tune`` returned, or any model from Hornbeam or XGBoost. A model needs a ``table``.
    output : path
        The HTML file to write, in a folder that exists.
    table : path or frame, optional
        The rows on which to score and explain the model. Use rows that it was not trained on. By default, a result of
        ``tune`` is scored on its held-out rows.
    target : str, optional
        The table's column of true values. By default, it is the one that the model was trained to predict, if the model
        knows its name. Without true values, the page has no scores.
    weight : str, optional
        The column of each row's weight. By default, it is the one that the model was trained with, if the table has it.
    exposure : str, optional
        The column of each row's exposure, such as a policy's years. By default, it is the model's own. A model that
        does not read this column is taken to predict the rate for one unit of it. So one that was trained with
        ``base_margin=log(exposure)`` needs nothing more.
    group : str, optional
        A column for whose largest groups the page compares the actual with the predicted values.
    time : str, optional
        A column of dates or numbers along which the page draws the actual and the predicted values. By default, it is
        the model's own, if the table has it.
    **options
        As for ``read_table``.

    Raises
    ------
    ValueError
        If a model comes without a ``table``, or if ``weight``, ``exposure``, ``group`` or ``time`` does.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame[["bmi", "bp", "target"]]
    >>> known, held_out = patients[:350], patients[350:]
    >>> booster = hornbeam.train({"max_depth": 2}, hornbeam.DMatrix(known[["bmi", "bp"]], known["target"]))
    >>> hornbeam.report(booster, "diabetes.html", held_out, target="target")
    """
    path = Path(output).expanduser()
    check_report(path, [each for each in map(as_path, (result, table)) if each])
    roles = RoleNames(weight, exposure, time=time)
    if table is not None:
        content = from_table(as_table_model(result), table, target, roles, group, ReadOptions(**options))
    elif isinstance(result, Fit | Tuning):
        if roles.given() or group is not None:
            raise ValueError("weight, exposure, group and time name columns of a table; give one, or give them to tune")
        content = from_result(result)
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


def _sections(content: ReportContent, result: Any) -> list[Section]:
    from hornbeam.reporting.sections import explanations, outcomes, summary, training

    sections = [summary.overview(content)]
    if content.scored:
        sections += outcomes.outcome_sections(content.scored)
    sections += explanations.explanations(content)
    sections += data_sections(content.data, _MOST_DISTRIBUTIONS)
    if content.curves:
        sections.append(training.learning(content.curves, content.metric, content.rounds))
    if isinstance(result, Tuning):
        sections.append(training.tuning(result))
    return sections + explanations.first_tree(content.model)
