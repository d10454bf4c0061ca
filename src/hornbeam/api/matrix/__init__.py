"""XGBoost's containers for features and what goes with them."""

from hornbeam.api.matrix.batched import ExtMemQuantileDMatrix
from hornbeam.api.matrix.matrix import DMatrix
from hornbeam.api.matrix.quantile import QuantileDMatrix

__all__ = ["DMatrix", "ExtMemQuantileDMatrix", "QuantileDMatrix"]
