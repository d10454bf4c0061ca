"""XGBoost's containers for features and what goes with them."""

from hornbeam.dmatrix.batched import ExtMemQuantileDMatrix
from hornbeam.dmatrix.matrix import DMatrix
from hornbeam.dmatrix.quantile import QuantileDMatrix

__all__ = ["DMatrix", "ExtMemQuantileDMatrix", "QuantileDMatrix"]
