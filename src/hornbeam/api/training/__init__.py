"""XGBoost's ``train`` and ``cv``."""

from hornbeam.api.training.cross_validation import cv
from hornbeam.api.training.loop import train

__all__ = ["cv", "train"]
