"""The parameters and callbacks of XGBoost's estimators, from version 1.7 on, in Hornbeam's terms."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from hornbeam.api.callbacks import EarlyStopping, EvaluationMonitor, LearningRateScheduler, TrainingCheckPoint
from hornbeam.learner.backends.choice import backend_for
from hornbeam.learner.boosting.stored import with_present_gpu_settings
from hornbeam.learner.objectives.base import LinkFunction
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.learner.params.table import ALIASES, READERS, WITHOUT_EFFECT
from hornbeam.sklearn.parameters import OF_THE_ESTIMATOR

_RETIRED = ("use_label_encoder", "gpu_id", "predictor")  # XGBoost 1.7 names these in its constructors
_KNOWN = {*READERS, *ALIASES, *WITHOUT_EFFECT, *OF_THE_ESTIMATOR}

_CALLBACK_ARGUMENTS: dict[type[Any], Callable[[Mapping[str, Any]], tuple[Any, ...]]] = {
    EarlyStopping: lambda state: tuple(
        state[name] for name in ("rounds", "metric_name", "data", "maximize", "save_best", "_min_delta")
    ),
    EvaluationMonitor: lambda state: (state["printer_rank"], state["period"], state["show_stdv"], state.get("_logger")),
    LearningRateScheduler: lambda state: (state["learning_rates"],),
    TrainingCheckPoint: lambda state: (state["_path"], state["_name"], state["_as_pickle"], state["_iterations"]),
}
"""For each callback, its constructor's arguments, from the attributes of XGBoost's class of that name."""


def is_xgboosts(state: Mapping[str, Any]) -> bool:
    """Whether it was XGBoost that pickled these attributes of an estimator."""
    return "validation_fraction" not in state  # XGBoost has no such parameter


def takes_scores_for_probabilities(name: str) -> bool:
    """Whether, under this objective, XGBoost's classifier compares 0.5 with scores that can be outside 0 to 1."""
    objective = OBJECTIVES[name]
    is_bounded = objective.task.is_classification or objective.link is LinkFunction.LOGIT
    return objective.predicts_scores() or not is_bounded


def applies_sigmoid(name: str, version: list[int]) -> bool:
    """Whether, under this objective and in this version, XGBoost's ``predict_proba`` applies the sigmoid to scores."""
    objective = OBJECTIVES[name]
    return version >= [3, 5] and objective.predicts_margins and objective.link is LinkFunction.LOGIT


def own_state(state: Mapping[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, but for its booster, from those that XGBoost pickled."""
    further = state.get("kwargs") or {}
    params = own_params({name: value for name, value in state.items() if name in _KNOWN} | further)
    result = {name: value for name, value in state.items() if name not in (*_KNOWN, "kwargs", "_Booster")}
    result |= {name: value for name, value in params.items() if name in state or name not in further}
    if kept := {name: params[name] for name in further if name in params and name not in state}:
        result["kwargs"] = kept
    return result


def own_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters with which ``fit`` does what XGBoost's did."""
    if unknown := [name for name in params if name not in _KNOWN]:
        message = f"XGBoost's estimator made no use of {', '.join(unknown)}; left out of the parameters"
        warnings.warn(message, stacklevel=2)
    result = with_present_gpu_settings(params)
    result = {name: value for name, value in result.items() if name not in (*unknown, *_RETIRED)}
    if result.get("device") not in (None, "cpu"):
        result["device"] = _usable_device(result["device"])
    if result.get("callbacks"):
        result["callbacks"] = [_own_callback(callback) for callback in result["callbacks"]]
    return result


def _usable_device(device: str) -> str:
    """XGBoost turns to the CPU where there is no GPU, so its estimators can be fitted again on any machine."""
    try:
        backend_for(device)
    except ValueError as error:
        warnings.warn(f"XGBoost's estimator had device={device!r}, which is now 'cpu': {error}", stacklevel=3)
        return "cpu"
    return device


def _own_callback(callback: Any) -> Any:
    """Hornbeam's counterpart of one of XGBoost's callbacks. A user's own stays as it is."""
    for kind, arguments in _CALLBACK_ARGUMENTS.items():
        if isinstance(callback, kind):  # it was unpickled as Hornbeam's class, but has XGBoost's attributes
            with suppress(KeyError):  # a subclass need not have called its base's constructor
                kind.__init__(callback, *arguments(vars(callback)))
        elif (type(callback).__module__, type(callback).__name__) == ("xgboost.callback", kind.__name__):
            return kind(*arguments(vars(callback)))
    return callback
