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
    "callback.checkpoint.TrainingCheckPoint": "callback",
    "callback.progress.EvaluationMonitor": "callback",
    "callback.progress.ProgressBar": "callback",
    "callback.schedule.LearningRateScheduler": "callback",
    "callback.stopping.EarlyStopping": "callback",
    "callback.stopping.TimeLimit": "callback",
    "dmatrix.DMatrix": "api.matrix",
    "dmatrix.QuantileDMatrix": "api.matrix",
    "dmatrix.matrix.DMatrix": "api.matrix",
    "dmatrix.quantile.QuantileDMatrix": "api.matrix",
    "workflow.columns.Column": "io.columns",
    "workflow.columns.Kind": "io.columns",
    "workflow.model.TableModel": "automl.model",
    "workflow.source.ReadOptions": "io.source",
    "workflow.target.Target": "automl.target",
}
"""From a class's old module and name to its present module, both within the package."""


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        present = MOVED.get(f"{self.__name__.removeprefix('hornbeam.')}.{name}")
        if present is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"hornbeam.{present}"), name)


def serve_old_modules() -> None:
    for old in MOVED:
        module = f"hornbeam.{old.rpartition('.')[0]}"
        sys.modules.setdefault(module, _OldModule(module))
