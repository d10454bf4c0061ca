"""The sections on what a model does with its columns."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.automl.any_model import shap_scale
from hornbeam.automl.model import TableModel
from hornbeam.interpret import shap_values
from hornbeam.io.columns import as_frame
from hornbeam.model.display.folding import heading
from hornbeam.model.display.summary import ranking
from hornbeam.model.display.telling_words import telling_words
from hornbeam.model.display.words import counted, rounded, shortened
from hornbeam.model.formats.feature_map import feature_name
from hornbeam.reporting.charts import effects as charts
from hornbeam.reporting.content import ReportContent, ScoredRows
from hornbeam.reporting.inspection import grids, partial_dependence, permutation_importance, sample_rows
from hornbeam.reporting.losses import loss_for
from hornbeam.reporting.page import Bar, Card, Cards, HtmlTable, Section
from hornbeam.reporting.profile import Floats, in_plain_units, is_prose

_SHAP_ROWS = 1000
_SHAP_VALUES = 1 << 24
_RANKED = 15
_PERMUTED = 20
_GRID_CELLS = 1 << 21  # of the rows from which partial dependence takes its points
_SWARMED = 12
_DEPENDENCES = 6
_OUTPUTS = 4
_CLASSES_WITH_WORDS = 12
_WORDS_SEARCHED = 200  # so that there are enough of each sign


def explanations(content: ReportContent) -> list[Section]:
    """Importance by permutation, gain and SHAP, then partial dependence, and SHAP values in detail."""
    model = content.model
    features = content.features
    ranked = ranking(model.booster._model, "total_gain", 32)[:_RANKED]
    if not ranked:
        return [Section("Importance", ["No tree has a split, so no feature matters."])]
    n_outputs = model.booster._model.forest.n_outputs
    n_rows = min(features.n_rows, _SHAP_ROWS, max(_SHAP_VALUES // (n_outputs * features.schema.n_features), 20))
    rows = sample_rows(features.n_rows, n_rows)
    sample = in_plain_units(as_frame(features.take(rows)))
    values = shap_values(model.booster, features.take(rows))[0].reshape(n_rows, n_outputs, -1).astype(np.float64)
    sizes = np.average(np.abs(values), axis=0, weights=content.sizes[rows])
    overall = sizes.mean(axis=0)
    order = _greatest(overall, _RANKED)
    gains: list[list[str | Bar]] = [
        [name, Bar(share / (ranked[0].share or 1), f"{share:.1%}")] for name, share, _ in ranked
    ]
    means: list[list[str | Bar]] = [
        [shortened(sample.columns[j], 32), Bar(overall[j] / overall[order[0]], rounded(overall[j]))] for j in order
    ]
    cards = _permutation(content.scored, _greatest(overall, _PERMUTED), sample.columns) if content.scored else []
    cards += [
        Card(
            "Share of total gain",
            table=HtmlTable((), gains),
            note="How much each feature's splits cut the training loss.",
        ),
        Card("Mean absolute SHAP value", table=HtmlTable((), means), note="How far each feature moves a prediction."),
    ]
    note = "A derived feature's gain and SHAP values are divided among the columns from which it is computed."
    importance = Section(
        "Importance", [note if model.booster._model.derived else "", Cards(cards, "third" if cards[2:] else "half")]
    )
    drawable = [j for j in order if not is_prose(sample[:, j])][:_DEPENDENCES]
    dependence = _partial_dependence(content, drawable)
    return [importance, *_words(model), *dependence, _shap(content, sample, values, sizes, drawable)]


def _permutation(scored: ScoredRows, chosen: list[int], names: list[str]) -> list[Card]:
    if not chosen:
        return []
    loss = loss_for(scored.model, scored.outcomes.labels)
    found = permutation_importance(scored.model, scored.features, scored.factors, scored.outcomes, loss, chosen)
    if not found.loss:
        return []
    rows: list[list[str | Bar]] = []
    for k in np.argsort(-found.rises, kind="stable")[:_RANKED]:
        length = found.rises[k] / found.rises.max() if found.rises[k] > 0 else 0
        rise = f"{found.rises[k] / found.loss:+,.1%} \N{PLUS-MINUS SIGN} {2 * found.errors[k] / found.loss:,.1%}"
        rows.append([shortened(names[chosen[k]], 32), Bar(length, rise)])
    note = (
        f"How much the {loss.name} rises when a column is shuffled, with two standard errors, "
        f"on {found.n_rows:,} of the rows that were scored."
    )
    if len(names) > _PERMUTED:
        note += f" The {len(chosen)} columns with the greatest SHAP values were tried."
    return [Card("Permutation importance", table=HtmlTable((), rows), note=note)]


def _partial_dependence(content: ReportContent, chosen: list[int]) -> list[Section]:
    model = content.model
    classes = model.target.classes
    quantity = f"Probability of {classes[1]}" if len(classes) == 2 else "Probability" if classes else "Prediction"
    if content.exposure:
        quantity = f"Per unit of {content.exposure}"
    rows = sample_rows(content.features.n_rows, max(_GRID_CELLS // content.features.schema.n_features, 100))
    features = content.features.take(rows)
    sizes = content.sizes[rows]
    frame = in_plain_units(as_frame(features))
    curves = [
        (frame.columns[j], grid, partial_dependence(model, features, sizes, j, grid))
        for j in chosen
        for grid in grids(frame[:, j], sizes)
    ]
    if not curves:
        return []
    outputs = _leading_outputs(classes, np.sum([np.ptp(means, axis=0) for _, _, means in curves], axis=0))
    drawn = np.concatenate([means[:, list(outputs.values())] for _, _, means in curves])
    cards = []
    for name, grid, means in curves:
        order = np.arange(len(means))
        if grid.points.dtype == pl.String and not grid.aspect:
            order = np.argsort(-means[:, next(iter(outputs.values()))], kind="stable")
        lines = {output: means[order, k] for output, k in outputs.items()}
        chart = charts.partial_dependence(grid.points.gather(order), lines, quantity, (drawn.min(), drawn.max()))
        cards.append(Card(f"{name}, by {grid.aspect}" if grid.aspect else name, chart))
    note = (
        "The mean prediction if every row had the same value in one column, and kept its others. All charts have "
        "one scale. Where columns go together, this asks about rows that cannot occur."
    )
    return [Section("Partial dependence", [note, Cards(cards, "third")])]


def _leading_outputs(classes: Sequence[Any], spans: Floats) -> dict[str, int]:
    """The names and positions of the outputs to draw: those that span most."""
    if len(classes) == 2 or len(spans) == 1:
        return {"": len(spans) - 1}
    leading = sorted(np.argsort(-spans, kind="stable")[:_OUTPUTS].tolist())
    return {f"Class {classes[k]}" if classes else f"Output {k}": k for k in leading}


def _words(model: TableModel) -> list[Section]:
    """The most telling words of each column of prose."""
    inner = model.booster._model
    classes = model.target.classes
    cards = []
    for j in inner.schema.prose:
        for output, words in islice(telling_words(inner, j, _WORDS_SEARCHED).items(), _CLASSES_WITH_WORDS):
            towards = f"the class {classes[1 if output is None else output]!r}" if classes else "the prediction"
            largest = max((abs(weight) for _, weight in words), default=0)
            for verb, sign in (("raise", 1), ("lower", -1))[: 2 if output is None else 1]:
                rows: list[list[str | Bar]] = [
                    [shortened(word, 28), Bar(abs(weight) / largest, f"{weight / largest:+.2f}")]
                    for word, weight in words
                    if sign * weight > 0
                ]
                if rows:
                    title = f"{feature_name(inner.schema, j)}: words that {verb} {towards}"
                    cards.append(Card(title, table=HtmlTable((), rows[:_RANKED])))
    note = "A word counts by its effect and by how many rows have it, on a scale where the most telling is 1."
    return [Section("Telling words", [note, Cards(cards, "half" if len(cards) < 3 else "third")])] if cards else []


def _greatest(values: NDArray[Any], count: int) -> list[int]:
    return [j for j in np.argsort(-values, kind="stable")[:count].tolist() if values[j] > 0]


def _shap(content: ReportContent, sample: pl.DataFrame, values: Floats, sizes: Floats, drawable: list[int]) -> Section:
    """``values`` is (rows, outputs, features), and ``sizes`` their mean magnitudes."""
    model = content.model
    unit = f" for one unit of {content.exposure}" * bool(content.exposure)
    classes = model.target.classes
    n_outputs = len(sizes)
    names = [f", class {label}" for label in classes] if classes else [f", output {k}" for k in range(n_outputs)]
    names = [""] if n_outputs == 1 else names
    swarms = []
    dependences = []
    for k in sorted(_greatest(sizes.sum(axis=1), _OUTPUTS)):
        top = _greatest(sizes[k], _SWARMED)
        swarms.append(Card(f"Summary{names[k]}", charts.swarm(sample[:, top], values[:, k, top], n_outputs == 1)))
    for j in drawable:
        k = int(sizes[:, j].argmax())
        dependences.append(Card(sample.columns[j] + names[k], charts.dependence(sample[:, j], values[:, k, j])))
    blocks: list[str | Cards] = [
        (
            f"Each dot is one of {counted(sample.height, 'row')}. A row's SHAP values and the base value add up to "
            f"{shap_scale(model)}{unit}. Colour shows the feature's value, and is grey for prose and missing values."
        ),
        "Levels are coloured in the order of their effects, and the lowest and the highest are named on the right."
        * (pl.Enum in sample.dtypes),
        f"The {_OUTPUTS} of {n_outputs:,} outputs that vary most are shown." * (n_outputs > _OUTPUTS),
        Cards(swarms, "full" if n_outputs == 1 else "half"),
        "Dependence: what each of the leading features adds, by its own value. Spread at one value is interaction."
        * bool(dependences),
        Cards(dependences, "third"),
    ]
    return Section("SHAP", blocks)


def first_tree(model: TableModel) -> list[Section]:
    inner = model.booster._model
    if not inner.forest.trees:
        return []
    note = f"A leaf's value is added to {shap_scale(model)}. A dashed box stands for the branch below it."
    if inner.derived is not None:
        note += " A formula is a derived feature, and a long one is shortened."
    return [Section("A tree", [note, Cards([Card(heading(inner, 0), charts.tree(inner, 0))], "full")])]
