"""Taking in models from XGBoost, which is never imported for that, and fitting ours to other tools."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster, as_booster
from hornbeam.data.schema import Categories
from hornbeam.model.formats.feature_map import feature_name

__all__ = ["as_booster", "without_labels"]


def without_labels(model: Any) -> tuple[Booster, dict[str, list[Any]]]:
    """A copy of a model that takes category codes, for tools that cannot read labels, and each feature's labels.

    A label's code is its position in the list. Pass NaN for a label that is not there.

    Nor can such tools compute derived features, so the copy takes any as columns, as ``features(X)`` gives them.
    """
    booster = as_booster(model).copy()
    schema = booster._model.tree_schema
    booster._model.derived = None
    labels = {j: levels.labels.tolist() for j, levels in schema.categories.items() if not levels.coded}
    coded = {j: Categories(np.arange(len(listed)), coded=True) for j, listed in labels.items()}
    booster._model.schema = replace(schema, categories=schema.categories | coded)
    return booster, {feature_name(schema, j): listed for j, listed in labels.items()}
