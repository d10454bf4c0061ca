"""The sections that compare a model's predictions with the true values."""

from dataclasses import replace

import numpy as np
import polars as pl

from hornbeam.learner.boosting.stored import objective_of
from hornbeam.learner.objectives.base import LearningTask
from hornbeam.learner.objectives.regression import SquaredError
from hornbeam.model.display.words import rounded, shortened
from hornbeam.reporting.charts import data as data_charts
from hornbeam.reporting.charts import outcomes as charts
from hornbeam.reporting.content import ScoredRows
from hornbeam.reporting.inspection import sample_rows
from hornbeam.reporting.losses import Loss, loss_for
from hornbeam.reporting.outcomes import (
    Outcomes,
    ThresholdCurve,
    by_key,
    by_period,
    by_tenth,
    gini,
    lorenz_curve,
    quantiles,
    tenths_of,
)
from hornbeam.reporting.page import Card, Cards, HtmlTable, Section
from hornbeam.reporting.profile import Floats, histogram
from hornbeam.reporting.sections.summary import score_text

_DOTS = 4000
_CLASSES = 12
_CURVES = 6
_GROUPS = 15
_FLAGGED_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2)


def outcome_sections(scored: ScoredRows) -> list[Section]:
    model = scored.model
    outcomes = scored.outcomes
    if model.target.classes:
        names = list(map(str, model.target.classes))
        return [*_classes(names, outcomes), _calibration(names, outcomes), *_by_role_of_classes(names, scored)]
    loss = loss_for(model, outcomes.labels)
    is_regression = objective_of(model.booster._model).task is LearningTask.REGRESSION
    is_amount = is_regression and outcomes.labels.min() >= 0 and outcomes.labels.any()
    quantity = f"Mean per unit of {shortened(scored.exposure, 20)}" if scored.exposure else "Mean"
    sections = [_totals(scored, loss, quantity)] if is_amount else []
    if not is_amount or np.mean(outcomes.labels == 0) < 0.5:  # the residuals of rare events say nothing
        sections.append(_residuals(outcomes, has_medians=loss.power is None))
    return sections + _by_role(scored, outcomes, quantity)


def _totals(scored: ScoredRows, loss: Loss, quantity: str) -> Section:
    outcomes = scored.outcomes
    actual = float(outcomes.weights @ outcomes.labels)
    constant = replace(outcomes, predictions=scored.constant * outcomes.exposures)
    rows = []
    for name, each, index in (("The model", outcomes, gini(outcomes)), ("A constant", constant, 0)):
        expected = float(each.weights @ each.predictions)
        cut = f"{1 - loss.mean(each) / loss.mean(constant):.1%}" if loss.mean(constant) else ""
        totals = [rounded(actual), rounded(expected), _ratio(actual, expected)]
        rows.append([name, score_text(loss.mean(each)), cut, *totals, f"{index:.3f}"])
    header = ["", f"Mean {loss.name}", "Explained", "Actual", "Expected", "Actual / expected", "Gini"]
    unit = "exposure" if scored.exposure else "weight" if scored.weight else "rows"
    tenths = by_tenth(outcomes)
    cards = [
        Card(
            "Lift by tenths",
            charts.lift(tenths, f"Tenths of the {unit}, from the lowest prediction", quantity),
            note="A bar is two standard errors each way. Under a sound model, about 19 in 20 bars reach the line.",
        ),
        Card(
            "Lorenz curve",
            charts.lorenz(*lorenz_curve(outcomes), gini(outcomes), f"Share of the {unit}, from the lowest prediction"),
            note="The deeper the curve, the better the model tells low rows from high ones.",
        ),
        Card("The tenths", table=_comparison(tenths.with_columns(pl.col("key") + 1), "Tenth", has_ratio=True)),
    ]
    whole = by_key(outcomes, pl.Series(np.zeros(len(outcomes.labels)))).row(0, named=True)
    objective = objective_of(scored.model.booster._model)
    is_of_means = loss.power is not None or isinstance(objective, SquaredError)
    notes = [
        f"Chance alone seldom moves actual over expected by more than {2 * whole['error'] / whole['actual']:.1%}.",
        "The constant is one rate, times each row's exposure." * bool(scored.exposure),
        "A model of a median, a quantile or a logarithm does not aim at the total." * (not is_of_means),
    ]
    return Section("Totals and lift", [HtmlTable(header, rows, best=0), " ".join(filter(None, notes)), Cards(cards)])


def _ratio(actual: float, expected: float) -> str:
    return f"{actual / expected:.3f}" if expected > 0 else ""


def _comparison(keys: pl.DataFrame, name: str, has_ratio: bool) -> HtmlTable:
    """A table of what ``by_key`` returns."""
    rows = [
        [shortened(str(key), 24), f"{n_rows:,}", rounded(actual), rounded(predicted)]
        + [_ratio(actual, predicted)] * has_ratio
        for key, n_rows, actual, predicted in keys["key", "rows", "actual", "predicted"].iter_rows()
    ]
    return HtmlTable([name, "Rows", "Actual", "Predicted"] + ["Actual / predicted"] * has_ratio, rows)


def _residuals(outcomes: Outcomes, has_medians: bool) -> Section:
    """A model of the mean of a skewed target lies above the median by design, so it is not compared with that."""
    outcomes = replace(outcomes, exposures=np.ones(len(outcomes.labels)))  # totals are compared, not rates
    weights = outcomes.weights
    residuals = outcomes.labels - outcomes.predictions
    low, median, high = quantiles(residuals, [0.005, 0.5, 0.995], weights)
    middle = (low <= residuals) & (residuals <= high)
    bars = histogram(pl.Series(residuals[middle]), weights[middle] / weights.mean())
    tenths = by_tenth(outcomes)
    lines = {"mean": tenths["predicted", "actual"].to_numpy()}
    if has_medians:
        keys = tenths_of(outcomes)
        lines["median"] = np.array([_medians(outcomes.take(keys == key)) for key in tenths["key"]])
    shown = outcomes.take(sample_rows(len(residuals), _DOTS))
    mean = np.average(residuals, weights=weights)
    cards = [
        Card(
            "Actual against predicted",
            charts.against_predictions(shown.predictions, shown.labels, lines),
            note=f"{_DOTS:,} of the rows are drawn." * (len(residuals) > _DOTS),
        ),
        Card(
            "Residuals",
            data_charts.histogram(bars, "tall", "Actual minus predicted"),
            note=f"Mean {rounded(mean)}, median {rounded(median)}. The middle 99% are drawn.",
        ),
    ]
    return Section("Residuals", [Cards(cards)])


def _medians(outcomes: Outcomes) -> list[Floats]:
    return [quantiles(values, 0.5, outcomes.weights) for values in (outcomes.predictions, outcomes.labels)]


def _commonest_classes(outcomes: Outcomes, most: int) -> list[int]:
    totals = np.bincount(outcomes.labels.astype(np.intp), outcomes.weights, outcomes.predictions.shape[1])
    return sorted(np.argsort(-totals, kind="stable")[:most].tolist())


def _classes(names: list[str], outcomes: Outcomes) -> list[Section]:
    """ROC and precision-recall curves, for each class that some rows have and others lack."""
    is_binary = len(names) == 2
    chosen = [1] if is_binary else _commonest_classes(outcomes, _CURVES)
    curves = {names[k]: ThresholdCurve.of(each) for k in chosen if np.ptp((each := outcomes.of_class(k)).labels)}
    if not curves:
        return []
    cards = [
        Card("ROC curve", charts.roc(curves), note="AUC is the area under the curve. The dashed line is chance."),
        Card(
            "Precision and recall",
            charts.precision_recall(curves),
            note="AP is the average precision." + " The dashed line is chance." * (len(curves) == 1),
        ),
    ]
    if is_binary:
        note = f"A row is flagged as {names[1]} if its probability is at least the threshold. The best F1 is marked."
        return [Section("ROC and thresholds", [Cards(cards), note, _thresholds(curves[names[1]])])]
    part = f" The {_CURVES} commonest of {len(names):,} classes are drawn." * (len(names) > _CURVES)
    return [Section("ROC and precision", [f"Each class is set against all the others.{part}", Cards(cards)])]


def _thresholds(curve: ThresholdCurve) -> HtmlTable:
    """Round thresholds, and those that flag small shares of the rows, which a rare class needs."""
    shares = curve.flagged / curve.flagged[-1]
    found = curve.thresholds[[*shares.searchsorted(_FLAGGED_SHARES), curve.f1.argmax()]]
    rare = found if curve.precision[-1] < _FLAGGED_SHARES[-1] else found[-1:]
    thresholds = sorted({*(k / 10 for k in range(1, 10)), *(float(f"{value:.3g}") for value in rare)})
    positions = [curve.position(threshold) for threshold in thresholds]
    columns = {
        "Flagged": shares,
        "Precision": curve.precision,
        "Recall": curve.recall,
        "False positive rate": curve.false_positive_rate,
        "Accuracy": curve.accuracy,
        "F1": curve.f1,
    }
    rows = [
        [f"{threshold:g}", *("" if np.isnan(values[k]) else f"{values[k]:.1%}" for values in columns.values())]
        for threshold, k in zip(thresholds, positions, strict=True)
    ]
    return HtmlTable(["Threshold", *columns], rows, best=int(columns["F1"][positions].argmax()))


def _calibration(names: list[str], outcomes: Outcomes) -> Section:
    if len(names) == 2:
        titles = f"Predicted probability of {names[1]}", "Observed share"
        chart = charts.calibration(by_tenth(outcomes.of_class(1)), *titles)
    else:
        titles = "Probability of the predicted class", "Share that is right"
        chart = charts.calibration(by_tenth(outcomes.of_chosen_class()), *titles)
    cells = outcomes.labels.astype(np.intp) * len(names) + outcomes.predictions.argmax(axis=1)
    counts = np.bincount(cells, outcomes.weights / outcomes.weights.mean(), len(names) ** 2).reshape(len(names), -1)
    kept = _commonest_classes(outcomes, _CLASSES)
    shown = [names[k] for k in kept]
    confusion = data_charts.heat_map(
        np.asarray(counts[np.ix_(kept, kept)], float), shown, shown, False, "Predicted", "Actual"
    )
    part = f"The {_CLASSES} commonest of {len(names):,} classes. " * (len(names) > _CLASSES)
    part += "Rows count by their weights, scaled to a mean of 1." * bool(np.ptp(outcomes.weights))
    cards = [Card("Probabilities against outcomes", chart), Card("Rows by class", confusion, note=part)]
    return Section("Calibration", [Cards(cards)])


def _by_role_of_classes(names: list[str], scored: ScoredRows) -> list[Section]:
    if len(names) == 2:
        return _by_role(scored, scored.outcomes.of_class(1), f"Share of {names[1]}")
    return _by_role(scored, scored.outcomes.of_chosen_class(), "Share that is right")


def _by_role(scored: ScoredRows, outcomes: Outcomes, quantity: str) -> list[Section]:
    """Actual against predicted over time, and in the largest groups."""
    sections = []
    if scored.times is not None and scored.times.count():
        periods = by_period(outcomes, scored.times)
        note = f"The rows are averaged in {periods.height:,} periods." * (periods.height < scored.times.count())
        chart = charts.over_time(periods, scored.times.name, quantity)
        sections.append(Section("Over time", [Cards([Card("Actual against predicted", chart, note=note)], "full")]))
    if scored.groups is not None and scored.groups.count():
        groups = by_key(outcomes, scored.groups).sort("size", descending=True, maintain_order=True)
        note = f"{quantity}, in the {min(_GROUPS, groups.height)} largest of {groups.height:,} groups."
        table = _comparison(groups.head(_GROUPS), scored.groups.name, has_ratio=bool(outcomes.labels.min() >= 0))
        sections.append(Section("By group", [note, table]))
    return sections
