"""Keeping shap's ``TreeExplainer`` right in a patched process.

Without background data it asks the booster for SHAP values. With it, it reads the model's file and walks the trees
itself, and it checks the values only against that walk. So whatever it misses in the file would give wrong values with
no error. That is supplied here, and a model that the walk cannot follow is refused.
"""

import inspect
import math
import sys
from functools import wraps
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster
from hornbeam.api.patching.hooks import after_import
from hornbeam.model.model import Model
from hornbeam.model.tree import LEAF, join_nodes

_MODULE = "shap.explainers._tree"


def adapt_shap() -> None:
    after_import(_MODULE, _adapt_trees)


def _adapt_trees() -> None:
    _complete_models()
    _guard_walks()


def _guard_walks() -> None:
    """Wrap the two ways to shap's own walk: an explainer with background data, and its model's ``predict``."""
    module = sys.modules[_MODULE]
    construct = module.TreeExplainer.__init__
    predict = module.TreeEnsemble.predict

    @wraps(construct)
    def construct_if_sound(*arguments: Any, **options: Any) -> None:
        given = inspect.signature(construct).bind(*arguments, **options).arguments
        if given.get("data") is not None:
            _check_walkable(given["model"], given["data"])
        construct(*arguments, **options)

    @wraps(predict)
    def predict_if_sound(ensemble: Any, *arguments: Any, **options: Any) -> Any:
        _check_walkable(ensemble)
        return predict(ensemble, *arguments, **options)

    module.TreeExplainer.__init__ = construct_if_sound
    module.TreeEnsemble.predict = predict_if_sound


def _complete_models() -> None:
    """Give shap's copy of a model the dropout weights, the exact starting margin and the value that means missing."""
    module = sys.modules[_MODULE]
    load = module.XGBTreeModelLoader.__init__
    construct = module.TreeEnsemble.__init__

    @wraps(load)
    def load_whole(loader: Any, xgb_model: Any) -> None:
        load(loader, xgb_model)
        if (model := _model_of(xgb_model)) is not None:
            forest = model.forest
            loader.values = [values * tree.weight for values, tree in zip(loader.values, forest.trees, strict=True)]
            loader.base_score = forest.intercept.astype(np.float64) + (0 if forest.offset is None else forest.offset)

    @wraps(construct)
    def construct_with_missing(ensemble: Any, *arguments: Any, **options: Any) -> None:
        construct(ensemble, *arguments, **options)
        if (model := _model_of(ensemble)) is not None and not math.isnan(model.schema.missing):
            ensemble.missing_value = np.float32(model.schema.missing)

    module.XGBTreeModelLoader.__init__ = load_whole
    module.TreeEnsemble.__init__ = construct_with_missing


def _model_of(given: Any) -> Model | None:
    """The model in whatever shap was given, or in its own ``TreeEnsemble``. None if it is another library's."""
    booster = getattr(given, "original_model", given)
    booster = booster.get_booster() if hasattr(booster, "get_booster") else booster
    return booster._model if isinstance(booster, Booster) else None


def _check_walkable(given: Any, background: Any = None) -> None:
    if (model := _model_of(given)) is not None and (obstacle := _obstacle(model, background)):
        raise ValueError(
            f"shap would walk the trees itself, and it cannot {obstacle}. "
            "Leave out the background data, or give shap.Explainer the model's predict method"
        )


def _obstacle(model: Model, background: Any) -> str | None:
    """What shap's walk would have to do for this model, and cannot."""
    if model.derived is not None:
        return "compute this model's derived features, which effort='fast' does without"
    if model.exposure_name is not None:
        return f"apply the exposure {model.exposure_name!r}"
    if model.metadata.needs_base_margin:
        return "add the base_margin that this model was trained with, until you call its set_default_base_margin"
    if background is not None and any(levels.is_text for levels in model.schema.categories.values()):
        rows = background.data if isinstance(background, sys.modules["shap"].maskers.Masker) else background
        if np.asarray(rows).dtype.kind in "OU":  # it would take a label such as "10" for a category's code
            return "read labels that are text"
    nodes = join_nodes(model.forest.trees)
    if np.isin(nodes["feature"][nodes["left"] != LEAF], list(model.forest.precise)).any():
        return "split in float64, as this model does for columns such as timestamps and ids"
    return None
