"""``fit``: place the rows, and run the stage."""

from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.param.shared import HasProbabilityCol, HasRawPredictionCol
from pyspark.sql import DataFrame, functions, is_remote

from hornbeam.api.booster import as_booster
from hornbeam.distributed.job import TrainingOutput, checked_config
from hornbeam.distributed.local_data import checked_cache_prefix
from hornbeam.errors import unsupported
from hornbeam.learner.objectives.base import LearningTask
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.learner.params.parse import read_params
from hornbeam.learner.params.readers import whole
from hornbeam.spark import learners
from hornbeam.spark.columns import VALIDATION, Columns
from hornbeam.spark.files import Saved
from hornbeam.spark.models import (
    SparkXGBClassifierModel,
    SparkXGBModel,
    SparkXGBRankerModel,
    SparkXGBRegressorModel,
    TrainingSummary,
)
from hornbeam.spark.params import OF_SKLEARN
from hornbeam.spark.stage import PartitionsError, Stage

_ROLES = {"label": "labelCol", "weight": "weightCol", "base_margin": "base_margin_col", "qid": "qid_col"}


class SparkXGBEstimator(Estimator[SparkXGBModel], Saved):
    """It takes the scikit-learn estimators' parameters, and the names of columns in place of ``fit``'s arrays."""

    _learner: ClassVar[type[learners.Learner]]
    _model: ClassVar[type[SparkXGBModel]]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> SparkXGBModel:
        if is_remote():
            raise unsupported("Spark Connect; use a classic SparkSession")
        columns = self._columns(**_ROLES, **{VALIDATION: "validationIndicatorCol"})
        self._check(columns)
        given = {name: self._get(name) for name in OF_SKLEARN if self._get(name) is not None}
        learner = self._learner(**given | self._get("arbitrary_params_dict"))
        read_params(learner.get_xgb_params() | {"eval_metric": None})  # before Spark computes anything
        earlier = self._get("xgb_model")
        is_watched = VALIDATION in columns.fields or learner.validation_fraction
        settings: dict[str, Any] = {"xgb_model": None if earlier is None else as_booster(earlier)}
        settings["verbose"] = self._get("verbose") if is_watched else False
        cache_prefix = checked_cache_prefix(self._get("cache_prefix"))
        work = partial(learner.fit_batches, columns, self._get("feature_names"), cache_prefix, settings)
        stage = Stage(work, whole(1)("num_workers", self._get("num_workers")), checked_config(self._get("coll_cfg")))
        booster, history = self._run(stage, dataset.select(columns.select(dataset)))
        model = self._model(booster, TrainingSummary(history.get("training", {}), history.get("validation", {})))
        return self._copyValues(model._resetUid(self.uid))

    def _check(self, columns: Columns) -> None:
        if ("qid" in columns.fields) != (self._learner is learners.Ranker):
            raise ValueError("SparkXGBRanker needs a qid_col, and no other estimator takes one")
        if self._get("early_stopping_rounds") and not (
            VALIDATION in columns.fields or self._get("validation_fraction")
        ):
            raise ValueError("early_stopping_rounds needs rows to watch; set validation_indicator_col")

    def _run(self, stage: Stage, frame: DataFrame) -> TrainingOutput:
        run = partial(stage.run, tracker_on_driver=self._get("launch_tracker_on_driver"))
        n_workers = stage.n_workers
        if "qid" in frame.columns and n_workers > 1:
            return run(frame.repartition(n_workers, "qid"))
        if not self._get("force_repartition") and frame.rdd.getNumPartitions() == n_workers:
            with suppress(PartitionsError):
                return run(frame)
        if self._get("repartition_random_shuffle"):
            return run(frame.repartition(n_workers, functions.rand(0)))
        return run(frame.repartition(n_workers))


class SparkXGBRegressor(SparkXGBEstimator):
    """Boosted trees for a numeric label.

    model = SparkXGBRegressor(features_col="features", label_col="price", num_workers=8, max_depth=6).fit(frame)
    """

    _learner = learners.Regressor
    _model = SparkXGBRegressorModel


class SparkXGBClassifier(SparkXGBEstimator, HasProbabilityCol, HasRawPredictionCol):
    """Boosted trees for the labels 0, 1, 2, ... Their number decides the objective."""

    _learner = learners.Classifier
    _model = SparkXGBClassifierModel

    def _check(self, columns: Columns) -> None:
        super()._check(columns)
        objective = self._get("objective")
        kind = OBJECTIVES.get(str(objective or "binary:logistic"))
        if kind is None or not (kind.predicts_probabilities() or kind.task is LearningTask.MULTICLASS):
            raise ValueError(f"SparkXGBClassifier gives probabilities, so its objective cannot be {objective!r}")


class SparkXGBRanker(SparkXGBEstimator):
    """Boosted trees that order the rows of each query in ``qid_col``. A query's rows are moved to one worker."""

    _learner = learners.Ranker
    _model = SparkXGBRankerModel
