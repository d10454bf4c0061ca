"""The names that XGBoost keeps in its ``core`` module."""

from hornbeam.booster import Booster
from hornbeam.config import build_info
from hornbeam.data.parts.batches import DataIter
from hornbeam.dmatrix import DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from hornbeam.errors import XGBoostError

__all__ = ["Booster", "DMatrix", "DataIter", "ExtMemQuantileDMatrix", "QuantileDMatrix", "XGBoostError", "build_info"]
