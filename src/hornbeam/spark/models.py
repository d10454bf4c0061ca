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
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix import DMatrix
from hornbeam.distributed.job import SerializedBooster
from hornbeam.distributed.local_data import Part
from hornbeam.spark.columns import Columns, named
from hornbeam.spark.files import Saved

_CONTRIBUTIONS = "pred_contrib_col"


@dataclass
class TrainingSummary:
    """The scores that training recorded. They are not saved with the model.

    Parameters
    ----------
    train_objective_history : dict
        Each metric's scores on the training rows, round by round.
    validation_objective_history : dict
        The same for the validation rows. It is empty if there were none.
    """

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
    """The base class of the models: a trained ``Booster``, with the parameters of the estimator that fitted it.

    Parameters
    ----------
    booster : Booster, optional
        The trained model. ``fit`` and ``load`` supply it, so you rarely call this constructor yourself.
    training_summary : TrainingSummary, optional
        The scores from training, which the model keeps under this name. Its ``train_objective_history`` and
        ``validation_objective_history`` each give a list of scores for each metric. A loaded model has none.
    """

    _is_classifier: ClassVar[bool] = False
    _holds_booster = True

    def __init__(self, booster: Booster | None = None, training_summary: TrainingSummary | None = None) -> None:
        super().__init__()
        self._booster = booster
        self.training_summary = training_summary

    def get_booster(self) -> Booster:
        """Get the trained model as a ``Booster``, which predicts without Spark.

        Returns
        -------
        Booster
            The model itself, not a copy.
        """
        if self._booster is None:
            raise ValueError(f"this {type(self).__name__} holds no model; get one from fit or load")
        return self._booster

    def get_feature_importances(self, importance_type: str = "weight") -> dict[str, Any]:
        """Measure how much the trees use each feature.

        Parameters
        ----------
        importance_type : {"weight", "gain", "cover", "total_gain", "total_cover"}, default="weight"
            What to measure: the number of a feature's splits ("weight"), their mean gain, the mean sum of hessians that
            reaches them ("cover"), or the total of the gain or the cover.

        Returns
        -------
        dict
            The importance of each feature that the trees split on, by name.
        """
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


@with_entries_of(SparkXGBModel)
class SparkXGBRegressorModel(SparkXGBModel):
    """The model that ``SparkXGBRegressor.fit`` returns.

    ``transform(frame)`` adds a column of predictions, and one of SHAP values if ``pred_contrib_col`` is set.

    It has the estimator's parameters. ``save(path)`` writes it to a folder, and the class's ``load(path)`` reads that.

    Parameters
    ----------
    booster, training_summary
        As for ``SparkXGBModel``.

    Examples
    --------
    Here ``spark`` is a running ``SparkSession``.

    >>> from hornbeam.spark import SparkXGBRegressor
    >>> rows = [(area, 3.0 * area) for area in range(100)]
    >>> frame = spark.createDataFrame(rows, ["area", "price"])  # doctest: +SKIP
    >>> model = SparkXGBRegressor(features_col=["area"], label_col="price").fit(frame)  # doctest: +SKIP
    >>> round(model.transform(frame).filter("area = 50").first().prediction)  # doctest: +SKIP
    150
    """


@with_entries_of(SparkXGBModel)
class SparkXGBRankerModel(SparkXGBModel):
    """The model that ``SparkXGBRanker.fit`` returns.

    ``transform(frame)`` adds a column of scores, by which the rows of each query are to be sorted, highest first.

    It has the estimator's parameters. ``save(path)`` writes it to a folder, and the class's ``load(path)`` reads that.

    Parameters
    ----------
    booster, training_summary
        As for ``SparkXGBModel``.

    Examples
    --------
    Here ``spark`` is a running ``SparkSession``.

    >>> from hornbeam.spark import SparkXGBRanker
    >>> rows = [(row // 5, 10 * (row % 5), row % 5) for row in range(100)]
    >>> frame = spark.createDataFrame(rows, ["search", "clicks", "label"])  # doctest: +SKIP
    >>> model = SparkXGBRanker(features_col=["clicks"], qid_col="search").fit(frame)  # doctest: +SKIP
    >>> list(model.get_feature_importances())  # doctest: +SKIP
    ['clicks']
    """


@with_entries_of(SparkXGBModel)
class SparkXGBClassifierModel(SparkXGBModel, HasProbabilityCol, HasRawPredictionCol):
    """The model that ``SparkXGBClassifier.fit`` returns.

    ``transform(frame)`` adds three columns: the classes' margins, the most likely class, and the classes'
    probabilities. If ``pred_contrib_col`` is set, that column holds an array of SHAP values for each of the model's
    outputs.

    It has the estimator's parameters. ``save(path)`` writes it to a folder, and the class's ``load(path)`` reads that.

    Parameters
    ----------
    booster, training_summary
        As for ``SparkXGBModel``.

    Examples
    --------
    Here ``spark`` is a running ``SparkSession``.

    >>> from hornbeam.spark import SparkXGBClassifier
    >>> rows = [(age, int(age >= 18)) for age in range(100)]
    >>> frame = spark.createDataFrame(rows, ["age", "adult"])  # doctest: +SKIP
    >>> model = SparkXGBClassifier(features_col=["age"], label_col="adult").fit(frame)  # doctest: +SKIP
    >>> model.transform(frame).filter("age = 50").first().prediction  # doctest: +SKIP
    1.0
    """

    _is_classifier = True
