"""Any model as one that names its predictions. A model from elsewhere has no target, but may have classes."""

from typing import Any

from hornbeam.api.booster import as_booster
from hornbeam.api.booster.predicting import up_to_best
from hornbeam.automl.model import TableModel, stored_target
from hornbeam.automl.target import Target
from hornbeam.model.model import LOG_SHIFT, Model

_LOG_LINKS = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:")


def as_table_model(model: Any) -> TableModel:
    """It takes what ``as_booster`` takes, and the results of fitting and tuning."""
    for candidate in (model, getattr(model, "model", None)):
        if isinstance(candidate, TableModel):
            return candidate
    booster = as_booster(model)
    if (target := stored_target(booster)) is not None:
        return TableModel(booster, target)
    if booster.attr("scikit_learn") and (stop := up_to_best(booster)[1]):  # as the estimator in the file predicts
        booster = booster[:stop]
    if booster.model.objective == "multi:softmax":
        booster = booster.copy()
        booster.set_param("objective", "multi:softprob")
    return TableModel(booster, Target("", _classes(booster.model, hasattr(model, "predict_proba"))))


def _classes(model: Model, is_classifier: bool) -> list[Any]:
    is_classifier |= "classes" in model.extras or '"classifier"' in model.attributes.get("scikit_learn", "")
    is_binary = (is_classifier or model.objective == "binary:logistic") and model.forest.n_outputs == 1
    n_classes = 2 if is_binary else model.n_classes * model.objective.startswith("multi:")
    match model.extras:
        case {"classes": {"labels": list(labels)}} if len(labels) == n_classes:
            return labels
    return list(range(n_classes))


def shap_scale(model: TableModel) -> str:
    """What a row's SHAP values and base value add up to."""
    objective = model.booster.model.objective
    classes = model.target.classes
    if len(classes) == 2 and model.booster.model.forest.n_outputs == 1:
        return f"the {'log odds' if 'logi' in objective else 'score'} of the class {classes[1]!r}"
    if classes:
        return "each class's score, of which the softmax is its probability"
    if shift := model.booster.model.extras.get(LOG_SHIFT):
        return f"the logarithm of (the prediction + {shift:g})"
    if shift is not None or objective.startswith(_LOG_LINKS):
        return "the logarithm of the prediction"
    return "the log odds" if "logi" in objective else "the prediction"
