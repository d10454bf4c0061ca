"""Where to find the classes that pickles from earlier releases name.

A pickle names a class by its module, and unpickling imports that module. So each module that has gone is stood in for
by an empty one, which looks its classes up here.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

MOVED = {
    "booster.Booster": "api.booster",
    "callback.base.TrainingCallback": "callback",
    "callback.checkpoint.TrainingCheckPoint": "callback",
    "callback.container.CallbackContainer": "callback",
    "callback.progress.EvaluationMonitor": "callback",
    "callback.progress.ProgressBar": "callback",
    "callback.schedule.LearningRateScheduler": "callback",
    "callback.stopping.EarlyStopping": "callback",
    "callback.stopping.TimeLimit": "callback",
    "dmatrix.DMatrix": "api.matrix",
    "dmatrix.QuantileDMatrix": "api.matrix",
    "dmatrix.matrix.DMatrix": "api.matrix",
    "dmatrix.quantile.QuantileDMatrix": "api.matrix",
    "forest.tree.Tree": "model.tree",  # in an EarlyStopping whose training was interrupted
    "workflow.columns.Column": "io.columns",
    "workflow.columns.Kind": "io.columns",
    "workflow.model.TableModel": "automl.model",
    "workflow.source.ReadOptions": "io.source",
    "workflow.target.Target": "automl.target:TargetColumn",
}
"""From a class's old module and name to its present module, both within the package. A new name follows a colon."""

IN_PLACE = (
    "collective.Config",
    "collective.communicator_print",
    "dask.estimators.DaskXGBClassifier",
    "dask.estimators.DaskXGBRFClassifier",
    "dask.estimators.DaskXGBRFRegressor",
    "dask.estimators.DaskXGBRanker",
    "dask.estimators.DaskXGBRegressor",
    "data.info.Info",
    "data.schema.Categories",
    "data.schema.Schema",
    "data.table.Table",
    "sklearn.auto.AutoClassifier",
    "sklearn.auto.AutoRegressor",
    "sklearn.classifier.XGBClassifier",
    "sklearn.model.XGBModel",
    "sklearn.model.XGBRegressor",
    "sklearn.random_forest.XGBRFClassifier",
    "sklearn.random_forest.XGBRFRegressor",
    "sklearn.ranker.XGBRanker",
)
"""The other names in those pickles. Their modules still exist; if one goes, its names belong in ``MOVED``."""


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        present = MOVED.get(f"{self.__name__.removeprefix('hornbeam.')}.{name}")
        if present is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, new_name = present.partition(":")
        return getattr(import_module(f"hornbeam.{module}"), new_name or name)


def serve_old_modules() -> None:
    for old in MOVED:
        module = f"hornbeam.{old.rpartition('.')[0]}"
        sys.modules.setdefault(module, _OldModule(module))
