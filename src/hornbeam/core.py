"""The names that XGBoost keeps in its ``core`` module."""

from hornbeam.api.booster import Booster
from hornbeam.api.matrix import DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from hornbeam.config import build_info
from hornbeam.data.batches import DataIter
from hornbeam.errors import XGBoostError

__all__ = ["Booster", "DMatrix", "DataIter", "ExtMemQuantileDMatrix", "QuantileDMatrix", "XGBoostError", "build_info"]
