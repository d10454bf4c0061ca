"""XGBoost's ``train`` and ``cv``."""

from hornbeam.training.cross_validation import cv
from hornbeam.training.loop import train

__all__ = ["cv", "train"]
