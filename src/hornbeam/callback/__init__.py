"""Hooks into ``train`` and ``cv``, with XGBoost's names."""

from hornbeam.callback.base import EvalsLog, TrainingCallback
from hornbeam.callback.checkpoint import TrainingCheckPoint
from hornbeam.callback.container import CallbackContainer
from hornbeam.callback.progress import EvaluationMonitor, ProgressBar
from hornbeam.callback.schedule import LearningRateScheduler
from hornbeam.callback.stopping import EarlyStopping, TimeLimit

__all__ = [
    "CallbackContainer",
    "EarlyStopping",
    "EvalsLog",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "ProgressBar",
    "TimeLimit",
    "TrainingCallback",
    "TrainingCheckPoint",
]
