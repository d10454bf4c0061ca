"""Each library's fastest route from a problem to a model, with settings that match XGBoost's defaults."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.problem import Problem

Predict = Callable[[Any], NDArray[Any]]
_LIGHTGBM_NAMES = {"reg:absoluteerror": "l1", "reg:quantileerror": "quantile"}


@dataclass(frozen=True)
class Settings:
    threads: int = 2
    rounds: int = 100
    eta: float = 0.1
    device: str = "cpu"


@dataclass(frozen=True)
class Library:
    module: str
    route: Callable[[Any, Problem, Settings], Predict]
    compiles: bool = False
    """Its first use fills a cache on disk, which an unmeasured run must do."""

    def train(self, problem: Problem, settings: Settings) -> Predict:
        return self.route(import_module(self.module), problem, settings)


def xgboost_parameters(problem: Problem, settings: Settings) -> dict[str, Any]:
    parameters = {
        "objective": {0: "reg:squarederror", 2: "binary:logistic"}.get(problem.n_classes, "multi:softprob"),
        "tree_method": "hist",
        "eta": settings.eta,
        "nthread": settings.threads,
    } | problem.parameters
    parameters |= {} if settings.device == "cpu" else {"device": settings.device}
    return parameters | ({"num_class": problem.n_classes} if problem.n_classes > 2 else {})


def _xgboost_route(module: Any, problem: Problem, settings: Settings) -> Predict:
    matrix = module.QuantileDMatrix(problem.features, problem.labels, enable_categorical=True, nthread=settings.threads)
    predict: Predict = module.train(xgboost_parameters(problem, settings), matrix, settings.rounds).inplace_predict
    return predict


def _hessboost_route(module: Any, problem: Problem, settings: Settings) -> Predict:
    borrow = isinstance(problem.features, np.ndarray) and problem.features.flags.owndata
    if borrow:
        problem.features.setflags(write=False)  # then it is read in place
    matrix = module.BinnedMatrix(module.DMatrix(problem.features, problem.labels, copy=not borrow))
    predict: Predict = module.train(xgboost_parameters(problem, settings), matrix, settings.rounds).predict
    return predict


def _lightgbm_route(module: Any, problem: Problem, settings: Settings, quantized: bool = False) -> Predict:
    given = problem.parameters
    by_task = {0: "regression", 2: "binary"}.get(problem.n_classes, "multiclass")
    parameters = {
        "objective": _LIGHTGBM_NAMES[given["objective"]] if "objective" in given else by_task,
        "alpha": given.get("quantile_alpha", 0.9),
        "num_class": problem.n_classes if problem.n_classes > 2 else 1,
        "max_depth": given["max_depth"] or -1,
        "num_leaves": given.get("max_leaves") or 2 ** given["max_depth"],
        "bagging_fraction": given.get("subsample", 1),
        "bagging_freq": int("subsample" in given),
        "feature_fraction": given.get("colsample_bytree", 1),
        "feature_fraction_bynode": given.get("colsample_bynode", 1),
        "learning_rate": settings.eta,
        "lambda_l2": 1,
        "min_sum_hessian_in_leaf": 1,
        "min_data_in_leaf": 1,
        "use_quantized_grad": quantized,
        "num_threads": settings.threads,
        "verbosity": -1,
    }
    dataset = module.Dataset(problem.features, problem.labels)
    # Keeping the training booster spares LightGBM a round trip of the model through text.
    predict: Predict = module.train(parameters, dataset, settings.rounds, keep_training_booster=True).predict
    return predict


LIBRARIES = {
    "hornbeam": Library("hornbeam", _xgboost_route, compiles=True),
    "xgboost": Library("xgboost", _xgboost_route),
    "lightgbm": Library("lightgbm", _lightgbm_route),
    "lightgbm-quantized": Library("lightgbm", partial(_lightgbm_route, quantized=True)),
    "hessboost": Library("hessboost", _hessboost_route),
}
