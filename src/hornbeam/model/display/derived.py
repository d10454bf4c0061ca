"""A model's derived features in words."""

from dataclasses import replace

from hornbeam.data.derived.features import DerivedFeature, TargetStatistic, TextScore, column_names, formula
from hornbeam.model.display.summary import class_names
from hornbeam.model.formats.escapes import visible
from hornbeam.model.importance import importances
from hornbeam.model.model import Model


def ranked_formulas(model: Model, kind: str) -> list[tuple[float, str]]:
    """Each derived feature's importance of one kind, and its whole formula. The most important comes first."""
    if model.derived is None:
        return []
    scores = importances(replace(model, schema=model.tree_schema, derived=None))[kind]
    names = column_names(model.schema)
    classes = dict(enumerate(class_names(model)))
    found = [
        (scores.get(number, 0.0), visible(formula(feature, names) + _class_note(feature, classes)))
        for number, feature in enumerate(model.derived.features, model.schema.n_features)
    ]
    return sorted(found, key=lambda pair: -pair[0])


def scaling_formulas(model: Model) -> list[str]:
    """Such as "scaled(age): d = (age - 41) * 0.0625", for each column that a projection reads."""
    names = column_names(model.schema)
    scalings = {} if model.derived is None else model.derived.scalings
    lines = []
    for j, scaling in scalings.items():
        shift = f"{'+' if scaling.centre < 0 else '-'} {abs(scaling.centre):.7g}"
        lines.append(visible(f"scaled({names[j]}): d = ({names[j]} {shift}) * {scaling.factor:.7g}"))
    return lines


def _class_note(feature: DerivedFeature, classes: dict[int, str]) -> str:
    """A formula has a class's position, as the trees show it."""
    if isinstance(feature, TargetStatistic | TextScore) and feature.output is not None and feature.output in classes:
        return f", where class {feature.output} is {classes[feature.output]}"
    return ""
