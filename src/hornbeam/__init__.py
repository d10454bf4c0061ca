"""Gradient-boosted trees with XGBoost's API and model files.

import hornbeam as xgb

booster = xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(X, y), 100)
"""

from hornbeam import callback, core, interop, interpret, plotting
from hornbeam.booster import Booster
from hornbeam.dmatrix import DMatrix, QuantileDMatrix
from hornbeam.plotting import plot_importance, plot_tree, to_graphviz
from hornbeam.training import train

__version__ = "0.1.0"
__all__ = [
    "Booster",
    "DMatrix",
    "QuantileDMatrix",
    "__version__",
    "callback",
    "core",
    "interop",
    "interpret",
    "plot_importance",
    "plot_tree",
    "plotting",
    "to_graphviz",
    "train",
]
