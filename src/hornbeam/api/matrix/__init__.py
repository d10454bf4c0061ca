"""XGBoost's containers for features and what goes with them."""

from hornbeam.api.matrix.matrix import DMatrix
from hornbeam.api.matrix.quantile import ExtMemQuantileDMatrix, QuantileDMatrix

__all__ = ["DMatrix", "ExtMemQuantileDMatrix", "QuantileDMatrix"]
