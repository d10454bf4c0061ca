"""Taking in models from XGBoost, which is never imported for that, and fitting ours to other tools."""

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.booster import Booster
from hornbeam.data.schema import Categories
from hornbeam.formats.feature_map import feature_name


def as_booster(model: Any) -> Booster:
    """Any model as a Hornbeam ``Booster``, which may be the caller's own object: copy it before changing it.

        fast = as_booster(xgboost_classifier)

    It takes a Booster of either library, an estimator with ``get_booster()``, a path, or a file's bytes.
    An estimator's booster predicts as the estimator does: up to its best round, and with its ``missing``.
    """
    if isinstance(model, Booster):
        return model
    if isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
        return Booster(model_file=model)
    if isinstance(model, type):
        raise ValueError(f"expected a trained model, but found the class {model.__name__}")
    if hasattr(model, "get_booster"):
        return _of_estimator(model)
    if hasattr(model, "save_raw"):
        return Booster(model_file=model.save_raw(raw_format="ubj"))
    raise ValueError(
        "expected a Booster from Hornbeam or XGBoost, an estimator with get_booster(), "
        f"or a model file's path or bytes, but found {type(model).__name__}"
    )


def without_labels(model: Any) -> tuple[Booster, dict[str, list[Any]]]:
    """A copy of a model that takes category codes, for tools that cannot read labels, and each feature's labels.

    A label's code is its position in the list. Pass NaN for a label that is not there.
    """
    booster = as_booster(model).copy()
    schema = booster.model.schema
    labels = {j: levels.labels.tolist() for j, levels in schema.categories.items() if not levels.coded}
    coded = {j: Categories(np.arange(len(listed)), coded=True) for j, listed in labels.items()}
    booster.model.schema = replace(schema, categories=schema.categories | coded)
    return booster, {feature_name(schema, j): listed for j, listed in labels.items()}


def _of_estimator(estimator: Any) -> Booster:
    inner = estimator.get_booster()
    booster = as_booster(inner)
    missing = getattr(estimator, "missing", None)
    if booster is not inner and missing is not None and not math.isnan(missing):
        booster.model.schema = replace(booster.model.schema, missing=float(missing))  # XGBoost's file lacks it
    if booster.attr("best_iteration") is None or booster.best_iteration + 1 >= booster.num_boosted_rounds():
        return booster
    best = booster[: booster.best_iteration + 1]
    best.set_attr(**booster.attributes())
    return best
