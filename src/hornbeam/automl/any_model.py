"""Any model as one that names its predictions. A model from elsewhere has no target, but may have classes."""

from typing import Any

from hornbeam.api.booster import as_booster, up_to_best
from hornbeam.automl.model import TableModel, stored_target
from hornbeam.automl.target import TargetColumn
from hornbeam.learner.boosting.stored import objective_of
from hornbeam.learner.objectives.base import LearningTask, LinkFunction
from hornbeam.model.model import Model


def as_table_model(model: Any) -> TableModel:
    """It takes what ``as_booster`` takes, and the results of fitting and tuning."""
    for candidate in (model, getattr(model, "model", None)):
        if isinstance(candidate, TableModel):
            return candidate
    booster = as_booster(model)
    if (target := stored_target(booster)) is not None:
        return TableModel(booster, target)
    if booster._model.estimator_type and (stop := up_to_best(booster)[1]):  # as the estimator in the file predicts
        booster = booster[:stop]
    objective = objective_of(booster._model)
    if objective.task is LearningTask.MULTICLASS and objective.predicts_classes:
        booster = booster.copy()
        booster.set_param("objective", "multi:softprob")
    return TableModel(booster, TargetColumn("", _classes(booster._model, hasattr(model, "predict_proba"))))


def _classes(model: Model, is_classifier: bool) -> list[Any]:
    stored = model.metadata.classes
    is_classifier |= stored is not None or model.estimator_type == "classifier"
    objective = objective_of(model)
    is_binary = (is_classifier or objective.predicts_probabilities()) and model.forest.n_outputs == 1
    n_classes = 2 if is_binary else objective.n_classes
    if stored is not None and len(stored) == n_classes:
        return stored.tolist()
    return list(range(n_classes))


def shap_scale(model: TableModel) -> str:
    """What a row's SHAP values and base value add up to."""
    objective = objective_of(model.booster._model)
    classes = model.target.classes
    if len(classes) == 2 and model.booster._model.forest.n_outputs == 1:
        return f"the {'log odds' if objective.link is LinkFunction.LOGIT else 'score'} of the class {classes[1]!r}"
    if classes:
        return "each class's score, of which the softmax is its probability"
    if objective.log_shift:
        return f"the logarithm of (the prediction + {objective.log_shift:g})"
    if objective.link is LinkFunction.LOG1P:
        return "the logarithm of (the prediction + 1)"
    if objective.link is LinkFunction.LOG:
        return "the logarithm of the prediction"
    return "the log odds" if objective.link is LinkFunction.LOGIT else "the prediction"
