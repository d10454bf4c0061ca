"""Keeping shap's ``TreeExplainer`` right for a model with derived features, in a patched process.

Without background data it asks the booster for SHAP values, which are by column. With it, it walks the trees itself,
and would read their derived features from beyond the end of each row, with no error.
"""

import inspect
import sys
from functools import wraps
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.patching.hooks import after_import

_MODULE = "shap.explainers._tree"


def adapt_shap() -> None:
    after_import(_MODULE, _guard_walks)


def _guard_walks() -> None:
    """Wrap the two ways to shap's own walk: an explainer with background data, and its model's ``predict``."""
    module = sys.modules[_MODULE]
    construct = module.TreeExplainer.__init__
    predict = module.TreeEnsemble.predict

    @wraps(construct)
    def construct_if_sound(*arguments: Any, **options: Any) -> None:
        given = inspect.signature(construct).bind(*arguments, **options).arguments
        if given.get("data") is not None:
            _refuse_derived(given["model"])
        construct(*arguments, **options)

    @wraps(predict)
    def predict_if_sound(ensemble: Any, *arguments: Any, **options: Any) -> Any:
        _refuse_derived(ensemble)
        return predict(ensemble, *arguments, **options)

    module.TreeExplainer.__init__ = construct_if_sound
    module.TreeEnsemble.predict = predict_if_sound


def _refuse_derived(model: Any) -> None:
    """``model`` is whatever shap was given, or its own ``TreeEnsemble``."""
    booster = getattr(model, "original_model", model)
    booster = booster.get_booster() if hasattr(booster, "get_booster") else booster
    if isinstance(booster, Booster) and booster._model.derived is not None:
        raise ValueError(
            "shap would walk the trees itself, and it cannot compute this model's derived features. Leave out the "
            "background data, give shap.Explainer the model's predict method, or train with effort='fast'"
        )
