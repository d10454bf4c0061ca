"""``transform``: predictions as new columns."""

import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import TaskContext
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param.shared import HasProbabilityCol, HasRawPredictionCol
from pyspark.sql import DataFrame, functions
from scipy.special import expit, softmax

from hornbeam.api.booster import Booster, up_to_best
from hornbeam.api.matrix import DMatrix
from hornbeam.distributed.job import SerializedBooster
from hornbeam.distributed.local_data import Part
from hornbeam.spark.columns import Columns, named
from hornbeam.spark.files import Saved

_CONTRIBUTIONS = "pred_contrib_col"


@dataclass
class TrainingSummary:
    """Each metric's scores, round by round. They are not saved."""

    train_objective_history: dict[str, list[float]] = field(default_factory=dict)
    validation_objective_history: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Predictor:
    """What the tasks are sent. Outputs go by the names of the ``Param`` objects that name their columns."""

    serialized: SerializedBooster
    columns: Columns
    outputs: tuple[str, ...]
    is_classifier: bool
    missing: float
    options: dict[str, Any]

    def __call__(self, rows: Any, n_threads: int) -> Any:
        part = self.columns.read(pa.RecordBatch.from_struct_array(rows))
        booster = self.serialized.load(n_threads)
        found = self._predictions(booster, part)
        if _CONTRIBUTIONS in self.outputs:
            matrix = DMatrix(**part, missing=self.missing)
            by_class = self.is_classifier
            found[_CONTRIBUTIONS] = booster.predict(matrix, pred_contribs=True, strict_shape=by_class, **self.options)
        return pa.StructArray.from_arrays([_nested(found[name]) for name in self.outputs], self.outputs)

    def _predictions(self, booster: Booster, part: Part) -> dict[str, NDArray[Any]]:
        kind = "margin" if self.is_classifier else "value"
        values = booster.inplace_predict(**part, predict_type=kind, missing=self.missing, **self.options)
        if not self.is_classifier:
            return {"predictionCol": values}
        margins = values.astype(np.float64)
        raw = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        probabilities = expit(raw) if margins.ndim == 1 else softmax(raw, axis=1)
        return {"rawPredictionCol": raw, "predictionCol": raw.argmax(axis=1), "probabilityCol": probabilities}


def _nested(values: NDArray[Any]) -> Any:
    """Doubles, in a list for each axis after the first."""
    array = pa.array(values.astype(np.float64).ravel())
    for width in values.shape[:0:-1]:
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, width, dtype=np.int32), array)
    return array


class SparkXGBModel(Model, Saved):
    """A trained Booster, with the parameters of the estimator that fitted it."""

    _is_classifier: ClassVar[bool] = False
    _holds_booster = True

    def __init__(self, booster: Booster | None = None, training_summary: TrainingSummary | None = None) -> None:
        super().__init__()
        self._booster = booster
        self.training_summary = training_summary

    def get_booster(self) -> Booster:
        """The model itself, which predicts without Spark."""
        if self._booster is None:
            raise ValueError(f"this {type(self).__name__} holds no model; get one from fit or load")
        return self._booster

    def get_feature_importances(self, importance_type: str = "weight") -> dict[str, Any]:
        """As ``Booster.get_score``."""
        return self.get_booster().get_score(importance_type=importance_type)

    def _depths(self) -> dict[str, int]:
        """The wanted outputs, and how deeply each is nested in lists."""
        several = int(self.get_booster()._model.forest.n_outputs > 1)
        depths = {"predictionCol": several, _CONTRIBUTIONS: 1 + several}
        if self._is_classifier:
            depths = {"rawPredictionCol": 1, "predictionCol": 0, "probabilityCol": 1, _CONTRIBUTIONS: 2}
        return {output: depth for output, depth in depths.items() if self._get(output)}

    def _predictor(self, outputs: tuple[str, ...]) -> _Predictor:
        booster = self.get_booster()
        columns = self._columns(base_margin="base_margin_col")
        rounds = up_to_best(booster, self._get("iteration_range") or None)
        by_name = not isinstance(columns.features, str) and self._get("feature_names") is None
        options = {"iteration_range": rounds, "validate_features": by_name}
        missing = math.nan if self._get("missing") is None else self._get("missing")
        return _Predictor(SerializedBooster(booster), columns, outputs, self._is_classifier, missing, options)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        depths = self._depths()
        if not depths:
            return dataset
        predictor = self._predictor(tuple(depths))
        together = uuid.uuid4().hex

        def predict(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
            context = TaskContext.get()
            return (predictor(rows, context.cpus() if context else 1) for rows in batches)

        schema = ", ".join(f"{output} {'array<' * depth}double{'>' * depth}" for output, depth in depths.items())
        inputs = functions.struct(*predictor.columns.select(dataset))
        predictions = functions.arrow_udf(predict, schema)(inputs)  # type: ignore[attr-defined]
        frame = dataset.withColumn(together, predictions)
        columns = {output: named(together)[output] for output in depths}
        return frame.withColumns(
            {
                self._get(output): array_to_vector(column) if depths[output] == 1 else column
                for output, column in columns.items()
            }
        ).drop(together)


class SparkXGBRegressorModel(SparkXGBModel):
    """What ``SparkXGBRegressor.fit`` returns."""


class SparkXGBRankerModel(SparkXGBModel):
    """What ``SparkXGBRanker.fit`` returns."""


class SparkXGBClassifierModel(SparkXGBModel, HasProbabilityCol, HasRawPredictionCol):
    """What ``SparkXGBClassifier.fit`` returns. Contributions have an array for each of the model's outputs."""

    _is_classifier = True
