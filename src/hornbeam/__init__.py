"""Gradient-boosted trees with XGBoost's API and model files.

import hornbeam as xgb

booster = xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(X, y), 100)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hornbeam import callback, collective, core, interop, interpret, objective, plotting
from hornbeam.batched import ExtMemQuantileDMatrix
from hornbeam.booster import Booster
from hornbeam.config import build_info, config_context, get_config, set_config
from hornbeam.cross_validation import cv
from hornbeam.data.batches import DataIter
from hornbeam.dmatrix import DMatrix, QuantileDMatrix
from hornbeam.folds import Folds
from hornbeam.plotting import plot_importance, plot_tree, to_graphviz
from hornbeam.training import train

if TYPE_CHECKING:
    from hornbeam import sklearn as sklearn
    from hornbeam.sklearn import XGBClassifier as XGBClassifier
    from hornbeam.sklearn import XGBModel as XGBModel
    from hornbeam.sklearn import XGBRanker as XGBRanker
    from hornbeam.sklearn import XGBRegressor as XGBRegressor
    from hornbeam.sklearn import XGBRFClassifier as XGBRFClassifier
    from hornbeam.sklearn import XGBRFRegressor as XGBRFRegressor
    from hornbeam.tracker import RabitTracker as RabitTracker

_ESTIMATORS = ("XGBClassifier", "XGBModel", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker", "XGBRegressor")

__version__ = "0.1.0"
__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "Folds",
    "QuantileDMatrix",
    "__version__",
    "build_info",
    "callback",
    "collective",
    "config_context",
    "core",
    "cv",
    "get_config",
    "interop",
    "interpret",
    "objective",
    "plot_importance",
    "plot_tree",
    "plotting",
    "set_config",
    "to_graphviz",
    "train",
]


def __getattr__(name: str) -> Any:
    """The estimators are imported at first use: scikit-learn is optional, and slow to import."""
    if name == "RabitTracker":  # so is the network code
        return import_module("hornbeam.tracker").RabitTracker
    if name != "sklearn" and name not in _ESTIMATORS:
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
    module = import_module("hornbeam.sklearn")
    return module if name == "sklearn" else getattr(module, name)


def __dir__() -> list[str]:
    return [*globals(), *_ESTIMATORS, "RabitTracker"]
