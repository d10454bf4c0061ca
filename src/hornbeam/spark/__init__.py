"""XGBoost's estimators for PySpark's ML pipelines.

model = SparkXGBClassifier(features_col=["age", "city"], label_col="bought", num_workers=8).fit(frame)
model.transform(new_frame)
"""

from hornbeam.runtime.optional import require

require("pyspark", "hornbeam.spark", "hornbeam[spark]")

from hornbeam.spark.estimators import SparkXGBClassifier, SparkXGBRanker, SparkXGBRegressor  # noqa: E402
from hornbeam.spark.models import SparkXGBClassifierModel, SparkXGBRankerModel, SparkXGBRegressorModel  # noqa: E402

__all__ = [
    "SparkXGBClassifier",
    "SparkXGBClassifierModel",
    "SparkXGBRanker",
    "SparkXGBRankerModel",
    "SparkXGBRegressor",
    "SparkXGBRegressorModel",
]
