"""XGBoost's ``train`` and ``cv``."""

from hornbeam.api.training import cv, train

__all__ = ["cv", "train"]
