"""Training and prediction on a ``dask.distributed`` cluster, under XGBoost's names.

output = train(client, {"objective": "binary:logistic"}, DaskDMatrix(client, X, y), 100)
probabilities = predict(client, output, X)
"""

from hornbeam.runtime.optional import require

require("distributed", "hornbeam.dask", "hornbeam[dask]")

from hornbeam.dask.estimators import (  # noqa: E402
    DaskXGBClassifier,
    DaskXGBRanker,
    DaskXGBRegressor,
    DaskXGBRFClassifier,
    DaskXGBRFRegressor,
)
from hornbeam.dask.matrix import DaskDMatrix, DaskQuantileDMatrix  # noqa: E402
from hornbeam.dask.predicting import inplace_predict, predict  # noqa: E402
from hornbeam.dask.training import CommunicatorContext, train  # noqa: E402

__all__ = [
    "CommunicatorContext",
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "DaskXGBClassifier",
    "DaskXGBRFClassifier",
    "DaskXGBRFRegressor",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "inplace_predict",
    "predict",
    "train",
]
