"""Hooks into ``train`` and ``cv``, with XGBoost's names."""

from hornbeam.api.callbacks.base import EvalsLog, TrainingCallback
from hornbeam.api.callbacks.checkpoint import TrainingCheckPoint
from hornbeam.api.callbacks.container import CallbackContainer
from hornbeam.api.callbacks.progress import EvaluationMonitor, ProgressBar
from hornbeam.api.callbacks.schedule import LearningRateScheduler
from hornbeam.api.callbacks.stopping import EarlyStopping, TimeLimit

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
