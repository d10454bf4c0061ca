"""The sections of a page that describe a model and how it came about."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.automl.any_model import shap_scale
from hornbeam.automl.model import TableModel
from hornbeam.automl.new_rows import NewRowScores
from hornbeam.automl.scores import class_probabilities
from hornbeam.data.table import Table
from hornbeam.interpret import shap_values
from hornbeam.io.columns import as_frame
from hornbeam.model.display.folding import heading
from hornbeam.model.display.summary import facts, ranking
from hornbeam.model.display.words import counted, rounded, shortened
from hornbeam.reporting import charts
from hornbeam.reporting.page import Bar, Card, Cards, HtmlTable, Section
from hornbeam.reporting.profile import Floats, histogram, in_plain_units

if TYPE_CHECKING:
    from hornbeam.automl.tuning.trials import Step
from hornbeam.automl.tuning.tune import Tuning

_SHAP_ROWS = 1000
_SHAP_VALUES = 1 << 24
_DOTS = 4000
_RANKED = 15
_SWARMED = 12
_DEPENDENCES = 6
_OUTPUTS = 4
_CLASSES = 12
_EARLY_ROUNDS = 0.4  # the share of a curve that a close view may leave out


def overview(
    model: TableModel, scores: Mapping[str, Mapping[str, float]], origin: str, new_rows: Sequence[NewRowScores]
) -> Section:
    """``scores`` has those of the model first, and then those of its rivals."""
    cards = [Card("Scores", table=_score_table(scores), note=origin)] if scores else []
    for each in new_rows:
        table = _score_table({"The model": each.scores, "A constant": each.constant_scores})
        title = "Scores on the latest rows" if each.kind == "time" else "Scores on new ids"
        cards.append(Card(title, table=table, note=f"On {each.title}."))
    cards.append(Card("Model", table=HtmlTable((), list(facts(model.booster._model).items()), left=(0, 1))))
    return Section("Summary", ["" if scores else origin, Cards(cards)])


def _score_table(scores: Mapping[str, Mapping[str, float]]) -> HtmlTable:
    names = list(next(iter(scores.values())))
    rows = [
        [who, *(f"{of[name]:,.5g}" if abs(of[name]) < 1e4 else rounded(of[name]) for name in names)]
        for who, of in scores.items()
    ]
    return HtmlTable(["", *names], rows, best=0)


def learning(curves: Mapping[str, Sequence[float]], metric: str, chosen: int | None) -> Section:
    """The curves of a blend have names such as "Validation, shallow", which end in the member's."""
    by_member: dict[str, dict[str, Sequence[float]]] = {}
    for name, curve in curves.items():
        rows, _, member = name.partition(", ")
        by_member.setdefault(member.capitalize(), {})[rows] = curve
    if "" not in by_member:
        return _learning_of_members(by_member, metric)
    cards = [Card("All rounds", charts.curves(curves, metric, chosen))]
    watched = {name: curve for name, curve in curves.items() if not name.startswith("Train") and len(curve) >= 20}
    if watched:
        cards.append(Card("Validation, close up", charts.curves(watched, metric, chosen, skip=_EARLY_ROUNDS)))
    return Section("Learning curves", [Cards(cards)])


def _learning_of_members(by_member: Mapping[str, Mapping[str, Sequence[float]]], metric: str) -> Section:
    validation = {member: curves["Validation"] for member, curves in by_member.items()}
    compared = Card("Validation, close up", charts.member_curves(validation, metric, _EARLY_ROUNDS))
    each = [Card(member, charts.curves(curves, metric, None, is_small=True)) for member, curves in by_member.items()]
    note = (
        "Each kind of model below was cross-validated, and its curves end at the last round that it kept. "
        "The model is a blend of them, in which some may have no share."
    )
    return Section("Learning curves", [note, Cards([compared], "full"), Cards(each, "third")])


def tuning(result: "Tuning") -> Section:
    steps = result.steps
    metric = result.metric
    first = steps[0].best.score
    rows = [
        [
            step.name,
            str(len(step.trials)),
            f"{step.best.score:#.6g}",
            f"{step.best.score / first - 1:+.2%}" if first and number else "",
            f"{sum(trial.seconds for trial in step.trials):.1f}",
            ", ".join(f"{name}={_setting(step.best.parameters.get(name))}" for name in step.varied),
        ]
        for number, step in enumerate(steps)
    ]
    blocks: list[str | HtmlTable | Cards] = [
        (
            f"Cross-validated {metric}; {'higher' if result.maximize else 'lower'} is better. These scores chose the "
            "settings, so they flatter them. The summary's scores come from other rows."
        ),
        HtmlTable(["Step", "Trials", f"Best {metric}", "Change", "Seconds", "Chosen"], rows, left=(0, 5)),
    ]
    blocks += [_step(step, before.best.score, metric) for before, step in pairwise(steps) if step.trials]
    return Section("Tuning", blocks)


def _step(step: "Step", earlier: float, metric: str) -> Cards:
    trials = step.trials
    best = trials.index(step.best) if step.best in trials else None
    rows = [
        [
            str(number),
            *(_setting(trial.parameters.get(name)) for name in step.varied),
            f"{trial.rounds:,}",
            f"{trial.score:#.6g}",
            "pruned" if trial.pruned else f"{trial.spread:.3g}",
        ]
        for number, trial in enumerate(trials, 1)
    ]
    chart = charts.trials([trial.score for trial in trials], [trial.pruned for trial in trials], earlier, metric, best)
    table = HtmlTable(["Trial", *step.varied, "Rounds", metric, "Deviation"], rows, best=best)
    listed = Card("Its trials", table=table, note="No trial did better." * (best is None))
    return Cards([Card(step.name, chart), listed], "half" if len(step.varied) <= 2 else "full")


def _setting(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "default" if value is None else str(value)


def explanations(model: TableModel, features: Table) -> list[Section]:
    """Importance by gain and by SHAP, then SHAP values in detail."""
    ranked = ranking(model.booster._model, "total_gain", 32)[:_RANKED]
    if not ranked:
        return [Section("Importance", ["No tree has a split, so no feature matters."])]
    n_outputs = model.booster._model.forest.n_outputs
    n_rows = min(features.n_rows, _SHAP_ROWS, max(_SHAP_VALUES // (n_outputs * features.schema.n_features), 20))
    rows = features.take(np.random.default_rng(0).choice(features.n_rows, n_rows, replace=False))
    sample = in_plain_units(as_frame(rows))
    values = shap_values(model.booster, rows)[0].reshape(n_rows, n_outputs, -1).astype(np.float64)
    sizes = np.abs(values).mean(axis=0)
    overall = sizes.mean(axis=0)
    order = _greatest(overall, _RANKED)
    gains: list[list[str | Bar]] = [
        [name, Bar(share / (ranked[0].share or 1), f"{share:.1%}")] for name, share, _ in ranked
    ]
    means: list[list[str | Bar]] = [
        [shortened(sample.columns[j], 32), Bar(overall[j] / overall[order[0]], rounded(overall[j]))] for j in order
    ]
    cards = [
        Card(
            "Share of total gain",
            table=HtmlTable((), gains),
            note="How much each feature's splits cut the training loss.",
        ),
        Card("Mean absolute SHAP value", table=HtmlTable((), means), note="How far each feature moves a prediction."),
    ]
    note = "A derived feature's gain and SHAP values are divided among the columns from which it is computed."
    blocks: list[str | Cards] = [note if model.booster._model.derived else "", Cards(cards)]
    return [Section("Importance", blocks), _shap(model, sample, values, sizes)]


def _greatest(values: NDArray[Any], count: int) -> list[int]:
    return [j for j in np.argsort(-values, kind="stable")[:count].tolist() if values[j] > 0]


def _shap(model: TableModel, sample: pl.DataFrame, values: Floats, sizes: Floats) -> Section:
    """``values`` is (rows, outputs, features), and ``sizes`` their mean magnitudes."""
    classes = model.target.classes
    n_outputs = len(sizes)
    names = [f", class {label}" for label in classes] if classes else [f", output {k}" for k in range(n_outputs)]
    names = [""] if n_outputs == 1 else names
    swarms = []
    dependences = []
    for k in sorted(_greatest(sizes.sum(axis=1), _OUTPUTS)):
        top = _greatest(sizes[k], _SWARMED)
        swarms.append(Card(f"Summary{names[k]}", charts.swarm(sample[:, top], values[:, k, top], n_outputs == 1)))
    for j in _greatest(sizes.mean(axis=0), _DEPENDENCES):
        k = int(sizes[:, j].argmax())
        dependences.append(Card(sample.columns[j] + names[k], charts.dependence(sample[:, j], values[:, k, j])))
    blocks: list[str | Cards] = [
        (
            f"Each dot is one of {counted(sample.height, 'row')}. A row's SHAP values and the base value add up to "
            f"{shap_scale(model)}. Colour shows the feature's value, and is grey for text and missing values."
        ),
        f"The {_OUTPUTS} of {n_outputs:,} outputs that vary most are shown." * (n_outputs > _OUTPUTS),
        Cards(swarms, "full" if n_outputs == 1 else "half"),
        "Dependence: what each of the leading features adds, by its own value. Spread at one value is interaction.",
        Cards(dependences, "third"),
    ]
    return Section("SHAP", blocks)


def errors(model: TableModel, labels: Floats, predictions: NDArray[Any], origin: str) -> Section:
    """Residuals, or calibration and confusion."""
    predictions = predictions.astype(np.float64)
    if model.target.classes:
        names = list(map(str, model.target.classes))
        return Section("Calibration", [origin, _calibration(names, labels.astype(np.intp), predictions)])
    shown = np.random.default_rng(0).permutation(len(labels))[:_DOTS]
    residuals = labels - predictions
    low, high = np.quantile(residuals, [0.005, 0.995], method="nearest")
    bars = histogram(pl.Series(residuals[(low <= residuals) & (residuals <= high)]))
    cards = [
        Card(
            "Actual against predicted",
            charts.against_predictions(predictions[shown], labels[shown], _by_tenth(predictions, labels)),
            note=f"{_DOTS:,} of the rows are drawn." * (len(labels) > _DOTS),
        ),
        Card(
            "Residuals",
            charts.histogram(bars, "tall", "Actual minus predicted"),
            note=f"Mean {rounded(residuals.mean())}, median {rounded(np.median(residuals))}. The middle 99% are drawn.",
        ),
    ]
    return Section("Residuals", [origin, Cards(cards)])


def _by_tenth(predicted: Floats, actual: NDArray[Any]) -> pl.DataFrame:
    """The actual values' mean and median in each tenth of the predictions. Equal predictions stay together."""
    tenths = np.searchsorted(np.quantile(predicted, np.arange(1, 10) / 10), predicted)
    groups = pl.DataFrame({"tenth": tenths, "predicted": predicted, "actual": actual.astype(float)}).group_by("tenth")
    return groups.agg(pl.mean("predicted"), mean=pl.mean("actual"), median=pl.median("actual")).sort("tenth")


def _calibration(names: list[str], labels: NDArray[np.intp], predictions: Floats) -> Cards:
    probabilities = class_probabilities(predictions)
    chosen = probabilities.argmax(axis=1)
    if len(names) == 2:
        points = _by_tenth(probabilities[:, 1], labels)
        chart = charts.calibration(points, f"Predicted probability of {names[1]}", "Observed share")
    else:
        points = _by_tenth(probabilities.max(axis=1), chosen == labels)
        chart = charts.calibration(points, "Probability of the predicted class", "Share that is right")
    counts = np.bincount(labels * len(names) + chosen, minlength=len(names) ** 2).reshape(len(names), -1)
    kept = sorted(np.argsort(-counts.sum(axis=1), kind="stable")[:_CLASSES].tolist())
    shown = [names[k] for k in kept]
    confusion = charts.heat_map(
        counts[np.ix_(kept, kept)].astype(np.float64), shown, shown, False, "Predicted", "Actual"
    )
    part = f"The {_CLASSES} commonest of {len(names):,} classes." * (len(names) > _CLASSES)
    return Cards([Card("Probabilities against outcomes", chart), Card("Rows by class", confusion, note=part)])


def first_tree(model: TableModel) -> list[Section]:
    inner = model.booster._model
    if not inner.forest.trees:
        return []
    note = f"A leaf's value is added to {shap_scale(model)}. A dashed box stands for the branch below it."
    if inner.derived is not None:
        note += " A formula is a derived feature, and a long one is shortened."
    return [Section("A tree", [note, Cards([Card(heading(inner, 0), charts.tree(inner, 0))], "full")])]
