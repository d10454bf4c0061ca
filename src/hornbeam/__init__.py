"""Gradient-boosted trees with XGBoost's API and model files.

import hornbeam as xgb

booster = xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(X, y), 100)
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from hornbeam import callback, collective, core, interop, interpret, moved, objective, plotting, training
from hornbeam.api.booster import Booster
from hornbeam.api.matrix import DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from hornbeam.api.patching.patch import load_ipython_extension as load_ipython_extension
from hornbeam.api.patching.patch import patch_xgboost
from hornbeam.api.training import train
from hornbeam.api.training.cross_validation import cv
from hornbeam.api.training.folds import Folds
from hornbeam.config import build_info, config_context, get_config, set_config
from hornbeam.data.batches import DataIter
from hornbeam.reporting.plots import plot_importance, plot_tree, to_graphviz

if TYPE_CHECKING:
    from hornbeam import dask as dask
    from hornbeam import sklearn as sklearn
    from hornbeam import spark as spark
    from hornbeam.automl.model import TableModel as TableModel
    from hornbeam.automl.predicting import predict_file as predict_file
    from hornbeam.automl.tuning.tune import tune as tune
    from hornbeam.automl.validation import cross_validate as cross_validate
    from hornbeam.io.table import read_table as read_table
    from hornbeam.reporting.exploring import explore as explore
    from hornbeam.reporting.report import report as report
    from hornbeam.sklearn import XGBClassifier as XGBClassifier
    from hornbeam.sklearn import XGBModel as XGBModel
    from hornbeam.sklearn import XGBRanker as XGBRanker
    from hornbeam.sklearn import XGBRegressor as XGBRegressor
    from hornbeam.sklearn import XGBRFClassifier as XGBRFClassifier
    from hornbeam.sklearn import XGBRFRegressor as XGBRFRegressor
    from hornbeam.sklearn.auto import AutoClassifier as AutoClassifier
    from hornbeam.sklearn.auto import AutoRegressor as AutoRegressor
    from hornbeam.tracker import RabitTracker as RabitTracker

_ESTIMATORS = ("XGBClassifier", "XGBModel", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker", "XGBRegressor")
_NEED_SKLEARN = dict.fromkeys(_ESTIMATORS, "sklearn") | dict.fromkeys(
    ("AutoClassifier", "AutoRegressor"), "sklearn.auto"
)
_MODULES = _NEED_SKLEARN | {
    "RabitTracker": "tracker",
    "TableModel": "automl.model",
    "cross_validate": "automl.validation",
    "explore": "reporting.exploring",
    "predict_file": "automl.predicting",
    "read_table": "io.table",
    "report": "reporting.report",
    "tune": "automl.tuning.tune",
}

__version__ = "0.3.0"
__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "Folds",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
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
    "patch_xgboost",
    "plot_importance",
    "plot_tree",
    "plotting",
    "set_config",
    "to_graphviz",
    "train",
    "training",
]
# `from hornbeam import *` and help(hornbeam) fetch every listed name, and must work without scikit-learn.
_UNAVAILABLE = () if find_spec("sklearn") else _NEED_SKLEARN
if not TYPE_CHECKING:
    __all__ = [name for name in __all__ if name not in _UNAVAILABLE]

moved.serve_old_modules()


def __getattr__(name: str) -> Any:
    """These are imported at first use, since what they need is optional or slow to import."""
    if name in ("dask", "sklearn", "spark", "tracker"):
        return import_module(f"hornbeam.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
    return getattr(import_module(f"hornbeam.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *(name for name in _MODULES if name not in _UNAVAILABLE)]
