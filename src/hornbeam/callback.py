"""Hooks into ``train`` and ``cv``, with XGBoost's names."""

from hornbeam.api.callbacks import (
    CallbackContainer,
    EarlyStopping,
    EvalsLog,
    EvaluationMonitor,
    LearningRateScheduler,
    ProgressBar,
    TimeLimit,
    TrainingCallback,
    TrainingCheckPoint,
)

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
