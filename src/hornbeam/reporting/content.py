"""What a report on a model is made from, whether that was just trained or is read from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from hornbeam.automl.fitting import Fit
from hornbeam.automl.model import TableModel
from hornbeam.automl.new_rows import NewRowScores
from hornbeam.automl.predicting import read_for_model
from hornbeam.automl.roles import RoleNames, Roles, read_roles
from hornbeam.automl.scores import score
from hornbeam.automl.target import reread_target
from hornbeam.automl.tuning.tune import Tuning
from hornbeam.data.table import Table
from hornbeam.data.text.labels import fold
from hornbeam.errors import setting
from hornbeam.io.cells import new_reading
from hornbeam.io.columns import as_frame, describe_columns
from hornbeam.io.formats import read_source
from hornbeam.io.source import ReadOptions, Source
from hornbeam.io.table import account
from hornbeam.learner.boosting.stored import objective_of
from hornbeam.learner.objectives.base import LinkFunction
from hornbeam.model.display.words import counted
from hornbeam.reporting.exploring import describe
from hornbeam.reporting.inspection import predict, with_column
from hornbeam.reporting.outcomes import Outcomes
from hornbeam.reporting.profile import Floats
from hornbeam.reporting.table_summary import TableSummary


@dataclass(frozen=True)
class ScoredRows:
    """The rows on which a model is judged."""

    model: TableModel
    """The one that predicted them. After training, it is the model that was made without them."""

    features: Table
    """With any exposure that the model remembers set to 1."""

    factors: Floats
    """What the model's predictions for ``features`` are multiplied by, to be totals."""

    outcomes: Outcomes
    constant: float
    """The mean label for one unit of exposure, which a regression is compared with."""

    weight: str | None = None
    exposure: str | None = None
    """The names of those columns."""

    times: pl.Series | None = None
    groups: pl.Series | None = None


@dataclass(frozen=True)
class ReportContent:
    model: TableModel
    features: Table
    """As in ``ScoredRows``, but all the rows."""

    sizes: Floats
    """For each row of ``features``, its weight times its exposure, which is above 0."""

    data: TableSummary
    origin: str
    """Which rows the scores and errors come from."""

    exposure: str | None = None
    """The column for one unit of which ``features`` are predicted."""

    scored: ScoredRows | None = None
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    metric: str = ""
    rounds: int | None = None
    """Where the curves chose to stop. A fitted model may be an average of several, each with its own."""

    new_row_scores: Sequence[NewRowScores] = ()


def from_result(result: Fit | Tuning) -> ReportContent:
    dataset = result.dataset
    roles = dataset.roles
    rows = result.held_out_rows
    result.model.described()  # so that the summary and the tree can name the target and its classes
    if isinstance(result, Tuning):
        best = result.steps[-1].best
        curves = {"Training folds": best.train_curve, "Validation folds": best.test_curve}
        scores = {"Tuned": result.scores, "Before tuning": result.baseline_scores, "A constant": result.constant_scores}
    else:
        curves = {name.capitalize(): curve for name, curve in result.curves.items()}
        scores = {"The model": result.scores, "A constant": result.constant_scores}
    training = np.delete(np.arange(len(dataset.labels)), rows)
    constant = _mean_rate(dataset.labels[training], roles.take(training))
    scored = _scored(
        result.scored_model, dataset.model_table.take(rows), dataset.labels[rows], roles.take(rows), constant
    )
    understood = dataset.account(inferred=False)
    data = describe(dataset.features, dataset.columns, dataset.target, dataset.labels, understood, roles=roles)
    return replace(
        _content(result.model, dataset.model_table, roles, data, _held_out_origin(len(rows), roles)),
        scored=scored,
        scores=scores,
        curves={name: curve for name, curve in curves.items() if len(curve)},
        metric=result.metric,
        rounds=result.rounds if isinstance(result, Tuning) else None,
        new_row_scores=result.new_row_scores,
    )


def _held_out_origin(n_rows: int, roles: Roles) -> str:
    if roles.is_validation is not None:
        return f"On the validation set's {counted(n_rows, 'row')}, which also chose the rounds unless those were given."
    rows = counted(n_rows, "held-out row")
    if roles.names.group is not None:
        rows += f" with new values of {roles.names.group!r}"
    elif roles.names.time is not None:
        rows += f", the latest by {roles.names.time!r}"
    return f"On {rows}, predicted by a model that was made in the same way without them."


def from_table(
    model: TableModel, table: Any, target: str | None, given: RoleNames, group: str | None, options: ReadOptions
) -> ReportContent:
    schema = model.booster._model.schema
    reading = new_reading(options)
    source = read_source(table, options, schema)
    target = source.find(target) if target is not None else _if_present(source, model.target.name)
    group = None if group is None else source.find(group)
    names = _role_names(model, source, given).found_in(source, target)
    if names.exposure is not None:
        model = _without_base_margin(model)
    columns = describe_columns(schema)
    labels = None
    if target is not None and source.frame[target].count():
        if target in (column.name for column in columns):
            raise ValueError(f"{target!r} is one of the model's features, so it cannot be the target")
        model = replace(model, target=replace(model.target, name=target))
        labels = reread_target(source, model.target, options.rules(schema.rules), reading)
        known = np.isfinite(labels)
        if not known.any():
            raise ValueError(f"the target {target!r} has only missing values")
        source.notes.count("Left out for lack of a target", int((~known).sum()))
        source.keep_rows(pl.Series(known))
        labels = labels[known]
    roles = read_roles(source, names, options, reading)
    if names.exposure and (own := model.booster._model.exposure_name) and _if_present(source, own) != names.exposure:
        source = replace(source, frame=source.frame.with_columns(source.frame[names.exposure].alias(own)))
    besides = [name for name in (target, group, *names.not_features()) if name]
    if schema.names is None and names.time and source.frame.width - len(besides) > schema.n_features:
        besides.append(names.time)
    features = read_for_model(source, schema, options, reading, besides)
    columns = [column for column in columns if column.name != model.booster._model.exposure_name]
    frame = as_frame(features)[[column.name for column in columns]]
    understood = account(features.n_rows, columns, "feature", [*source.notes])
    data = describe(frame, columns, model.target, labels, understood, roles=roles)
    if labels is None:
        origin = f"There are no scores without true values; {setting('target')} names their column."
        return _content(model, features, roles, data, origin)
    groups = None if group is None else source.frame[group]
    scored = _scored(model, features, labels, roles, _mean_rate(labels, roles), groups)
    origin = f"On the table's {counted(len(labels), 'row')}. If the model was trained on them, this flatters it."
    return replace(_content(model, features, roles, data, origin), scored=scored, scores=_scores(scored))


def _if_present(source: Source, name: str | None) -> str | None:
    return source.find(name) if name and fold(name) in map(fold, source.frame.columns) else None


def _role_names(model: TableModel, source: Source, given: RoleNames) -> RoleNames:
    """Those given, and else those of training. Only the exposure must be in the table."""
    inner = model.booster._model
    if given.exposure is not None and model.target.classes:
        raise ValueError(f"{setting('exposure')} is for counts and amounts, and this model predicts classes")
    return RoleNames(
        weight=given.weight or _if_present(source, inner.metadata.weight_name),
        exposure=given.exposure or inner.exposure_name,
        time=given.time or _if_present(source, inner.metadata.time_name),
    )


def _without_base_margin(model: TableModel) -> TableModel:
    """Under a log link, a base margin is taken to be the logarithm of the exposure that the user names."""
    inner = model.booster._model
    if not inner.metadata.needs_base_margin or objective_of(inner).link is not LinkFunction.LOG:
        return model
    booster = model.booster.copy()
    booster.set_default_base_margin(0.0)
    return replace(model, booster=booster)


def _or_ones(values: Floats | None, n_rows: int) -> Floats:
    return np.ones(n_rows) if values is None else values


def _mean_rate(labels: Floats, roles: Roles) -> float:
    weights = _or_ones(roles.weights, len(labels))
    return float(weights @ labels / (weights @ _or_ones(roles.exposures, len(labels))))


def _predicts_rates(model: TableModel, roles: Roles) -> bool:
    """A model that has the exposure as an ordinary feature predicts totals, and no rate."""
    inner = model.booster._model
    if roles.names.exposure is None:
        return False
    return inner.exposure_name is not None or fold(roles.names.exposure) not in map(fold, inner.schema.names or ())


def _at_unit_exposure(model: TableModel, features: Table) -> Table:
    feature = model.booster._model.metadata.exposure_feature
    return features if feature is None else with_column(features, feature, np.ones(features.n_rows))


def _content(model: TableModel, features: Table, roles: Roles, data: TableSummary, origin: str) -> ReportContent:
    sizes = _or_ones(roles.weights, features.n_rows) * _or_ones(roles.exposures, features.n_rows)
    if not sizes.all():
        features = features.take(np.flatnonzero(sizes))
    if roles.names.weight is not None:
        origin += f" Scores and charts of the model are weighted by {roles.names.weight!r}."
    elif (lacking := model.booster._model.metadata.weight_name) is not None:
        origin += f" The table lacks the weights of training, {lacking!r}, so all rows count alike."
    if objective_of(model.booster._model).link is not LinkFunction.IDENTITY:
        data = replace(data, advises=False)
    exposure = roles.names.exposure if _predicts_rates(model, roles) else None
    return ReportContent(model, _at_unit_exposure(model, features), sizes[sizes > 0], data, origin, exposure)


def _scored(
    model: TableModel, features: Table, labels: Floats, roles: Roles, constant: float, groups: pl.Series | None = None
) -> ScoredRows:
    """The rows whose weights are above 0."""
    rows = np.flatnonzero(_or_ones(roles.weights, len(labels)))
    roles = roles.take(rows)
    features = _at_unit_exposure(model, features if len(rows) == len(labels) else features.take(rows))
    exposures = _or_ones(roles.exposures, len(rows))
    factors = exposures if _predicts_rates(model, roles) else np.ones(len(rows))
    predictions = predict(model, features)
    if predictions.ndim > 1 and not model.target.classes:
        raise ValueError(
            f"one column cannot score the model's {predictions.shape[1]} outputs; leave out {setting('target')}"
        )
    totals = predictions if model.target.classes else predictions * factors
    times = None
    if roles.times is not None:
        values = (roles.times * 1e6).astype("datetime64[us]") if roles.times_are_dates else roles.times
        times = pl.Series(roles.names.time, values)
    return ScoredRows(
        model,
        features,
        factors,
        Outcomes(labels[rows], totals, _or_ones(roles.weights, len(rows)), exposures),
        constant,
        roles.names.weight,
        roles.names.exposure,
        times,
        None if groups is None else groups.gather(rows),
    )


def _scores(scored: ScoredRows) -> dict[str, dict[str, float]]:
    """The constant is fitted to the same rows, as no others are at hand."""
    outcomes = scored.outcomes
    own, constant = score(
        scored.model.target,
        outcomes.labels,
        outcomes.predictions,
        outcomes.labels,
        weights=outcomes.weights,
        exposures=outcomes.exposures,
        training_weights=outcomes.weights,
        training_exposures=outcomes.exposures,
    )
    return {"The model": own, "A constant": constant}
