"""``fit``: place the rows, and run the stage."""

from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Unpack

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
from hornbeam.sklearn import XGBModel
from hornbeam.sklearn.docstrings import with_shared_entries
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
from hornbeam.spark.params import OF_SKLEARN, SparkKeywords, SparkXGBParams, with_keywords_in_signature
from hornbeam.spark.stage import PartitionsError, Stage

_ROLES = {"label": "labelCol", "weight": "weightCol", "base_margin": "base_margin_col", "qid": "qid_col"}


class ClassifierKeywords(SparkKeywords, total=False):
    probability_col: str
    raw_prediction_col: str


class RankerKeywords(SparkKeywords, total=False):
    qid_col: str | None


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


@with_shared_entries(SparkXGBParams, XGBModel, attributes=False)
@with_keywords_in_signature
class SparkXGBRegressor(SparkXGBEstimator):
    """Gradient-boosted trees that predict a numeric column of a Spark DataFrame.

    It is an estimator of Spark ML, so it works in a ``Pipeline`` and under ``CrossValidator``. ``fit(frame)`` trains
    on the executors, and returns a ``SparkXGBRegressorModel``. All arguments are given by keyword. They name columns
    where the scikit-learn estimators take arrays.

    Parameters
    ----------
    **kwargs
        As for ``XGBModel``.

    Examples
    --------
    Here ``spark`` is a running ``SparkSession``.

    >>> from hornbeam.spark import SparkXGBRegressor
    >>> rows = [(area, 3.0 * area) for area in range(100)]
    >>> frame = spark.createDataFrame(rows, ["area", "price"])  # doctest: +SKIP
    >>> model = SparkXGBRegressor(features_col=["area"], label_col="price").fit(frame)  # doctest: +SKIP
    >>> model.transform(frame).columns  # doctest: +SKIP
    ['area', 'price', 'prediction']
    """

    _learner = learners.Regressor
    _model = SparkXGBRegressorModel

    def __init__(self, **kwargs: Unpack[SparkKeywords]) -> None:
        super().__init__(**kwargs)


@with_shared_entries(SparkXGBParams, XGBModel, attributes=False)
@with_keywords_in_signature
class SparkXGBClassifier(SparkXGBEstimator, HasProbabilityCol, HasRawPredictionCol):
    """Gradient-boosted trees that predict the class of each row of a Spark DataFrame.

    It is an estimator of Spark ML, so it works in a ``Pipeline`` and under ``CrossValidator``. ``fit(frame)`` trains
    on the executors, and returns a ``SparkXGBClassifierModel``. All arguments are given by keyword. They name columns
    where the scikit-learn estimators take arrays.

    Parameters
    ----------
    label_col : str, default="label"
        The column that holds each row's class, as 0, 1, 2 and so on. Spark's ``StringIndexer`` gives such numbers.
    probability_col : str, default="probability"
        The name of the column that ``transform`` adds with each class's probability. An empty name leaves it out.
    raw_prediction_col : str, default="rawPrediction"
        The name of the column that ``transform`` adds with each class's margin. An empty name leaves it out.
    objective : str, optional
        The loss that training minimises, which must give probabilities. By default it is "binary:logistic" for two
        classes, and "multi:softprob" for more.
    **kwargs
        As for ``XGBModel``.

    Examples
    --------
    Here ``spark`` is a running ``SparkSession``.

    >>> from hornbeam.spark import SparkXGBClassifier
    >>> rows = [(age, int(age >= 18)) for age in range(100)]
    >>> frame = spark.createDataFrame(rows, ["age", "adult"])  # doctest: +SKIP
    >>> model = SparkXGBClassifier(features_col=["age"], label_col="adult").fit(frame)  # doctest: +SKIP
    >>> model.transform(frame).columns  # doctest: +SKIP
    ['age', 'adult', 'rawPrediction', 'prediction', 'probability']
    """

    _learner = learners.Classifier
    _model = SparkXGBClassifierModel

    def __init__(self, **kwargs: Unpack[ClassifierKeywords]) -> None:
        super().__init__(**kwargs)

    def _check(self, columns: Columns) -> None:
        super()._check(columns)
        objective = self._get("objective")
        kind = OBJECTIVES.get(str(objective or "binary:logistic"))
        if kind is None or not (kind.predicts_probabilities() or kind.task is LearningTask.MULTICLASS):
            raise ValueError(f"SparkXGBClassifier gives probabilities, so its objective cannot be {objective!r}")


@with_shared_entries(SparkXGBParams, XGBModel, attributes=False)
@with_keywords_in_signature
class SparkXGBRanker(SparkXGBEstimator):
    """Gradient-boosted trees that order the rows of each query in a Spark DataFrame by relevance.

    ``qid_col`` says which rows form a query, and ``label_col`` holds their grades, of which a higher one is better.
    Rows are moved so that each query lies whole on one worker.

    It is an estimator of Spark ML, so it works in a ``Pipeline`` and under ``CrossValidator``. ``fit(frame)`` trains
    on the executors, and returns a ``SparkXGBRankerModel``. All arguments are given by keyword. They name columns
    where the scikit-learn estimators take arrays.

    Parameters
    ----------
    objective : str, optional
        The loss that training minimises: "rank:ndcg", "rank:pairwise" or "rank:map". The default is "rank:ndcg".
    **kwargs
        As for ``XGBModel``.

    Examples
    --------
    Here ``spark`` is a running ``SparkSession``.

    >>> from hornbeam.spark import SparkXGBRanker
    >>> rows = [(row // 5, 10 * (row % 5), row % 5) for row in range(100)]
    >>> frame = spark.createDataFrame(rows, ["search", "clicks", "label"])  # doctest: +SKIP
    >>> model = SparkXGBRanker(features_col=["clicks"], qid_col="search").fit(frame)  # doctest: +SKIP
    >>> model.transform(frame).orderBy("prediction").first().clicks  # doctest: +SKIP
    0
    """

    _learner = learners.Ranker
    _model = SparkXGBRankerModel

    def __init__(self, **kwargs: Unpack[RankerKeywords]) -> None:
        super().__init__(**kwargs)
