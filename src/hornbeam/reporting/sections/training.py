"""The sections on how a model came about: its learning curves and its tuning."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from hornbeam.automl.tuning.trials import Step
from hornbeam.automl.tuning.tune import Tuning
from hornbeam.reporting.charts import training as charts
from hornbeam.reporting.page import Card, Cards, HtmlTable, Section

_EARLY_ROUNDS = 0.4  # the share of a curve that a close view may leave out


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


def tuning(result: Tuning) -> Section:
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
            "settings, so they flatter them. The summary's scores come from other rows. A grey dot is a trial that "
            "was given up early, and a ring marks the one chosen."
        ),
        HtmlTable(["Step", "Trials", f"Best {metric}", "Change", "Seconds", "Chosen"], rows, left=(0, 5)),
    ]
    for before, step in pairwise(steps):
        if step.trials:
            blocks += _step(step, before.best.score, metric)
    return Section("Tuning", blocks)


def _step(step: Step, earlier: float, metric: str) -> list[Cards]:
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
    table = HtmlTable(["Trial", *step.varied, "Rounds", metric, "Deviation"], rows, best=best)
    listed = Card("Its trials", table=table, note="No trial did better." * (best is None))
    draw = partial(
        charts.trials,
        scores=[trial.score for trial in trials],
        pruned=[trial.pruned for trial in trials],
        best=best,
        earlier=earlier,
        metric=metric,
    )
    values = {name: [trial.parameters.get(name) for trial in trials] for name in step.varied}
    if len(values) in (1, 2):  # a grid: the first parameter is the axis, and the second has a line for each value
        x, *others = values
        series = [", ".join(f"{name}={_setting(trial.parameters.get(name))}" for name in others) for trial in trials]
        return [Cards([Card(step.name, draw(_places(values[x]), x=x, series=series)), listed])]
    cards = [Card(step.name, draw(range(1, len(trials) + 1), x="Trial", is_small=True))]
    cards += [Card(name, draw(_places(each), x=name, is_small=True)) for name, each in values.items()]
    return [Cards(cards, "third"), Cards([listed], "full")]


def _places(values: list[Any]) -> list[Any]:
    """A parameter's values as numbers or, unless all are numbers, as text."""
    return values if all(isinstance(value, int | float) for value in values) else list(map(_setting, values))


def _setting(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "default" if value is None else str(value)
