"""The ``Param`` objects of the estimators and their models."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, Self, TypeVar, get_args, get_type_hints

from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasValidationIndicatorCol,
    HasWeightCol,
)

from hornbeam.api.booster import ModelSource
from hornbeam.collective import Config
from hornbeam.distributed.local_data import CachePrefix
from hornbeam.learner.params.parse import read_params
from hornbeam.sklearn import XGBModel
from hornbeam.sklearn.docstrings import descriptions
from hornbeam.sklearn.keywords import SharedKeywords
from hornbeam.sklearn.model import IterationRange, ObjectiveArgument
from hornbeam.spark.columns import Columns

_Estimator = TypeVar("_Estimator", bound="type[SparkXGBParams]")

_IN_SPARK = {
    "features_col": "featuresCol",
    "label_col": "labelCol",
    "weight_col": "weightCol",
    "prediction_col": "predictionCol",
    "probability_col": "probabilityCol",
    "raw_prediction_col": "rawPredictionCol",
    "validation_indicator_col": "validationIndicatorCol",
}
_DEFAULTS: dict[str, Any] = {
    "features_cols": [],
    "feature_names": None,
    "base_margin_col": None,
    "qid_col": None,
    "pred_contrib_col": None,
    "num_workers": 1,
    "force_repartition": False,
    "repartition_random_shuffle": False,
    "enable_sparse_data_optim": False,
    "cache_prefix": None,
    "launch_tracker_on_driver": True,
    "coll_cfg": None,
    "arbitrary_params_dict": {},
    "xgb_model": None,
    "verbose": True,
    "iteration_range": None,
    "missing": math.nan,
    "enable_categorical": True,
}
_INSTEAD = {
    "n_jobs": "spark.task.cpus",
    "nthread": "spark.task.cpus",
    "sample_weight": "weight_col",
    "base_margin": "base_margin_col",
    "eval_set": "validation_indicator_col",
    "evals": "validation_indicator_col",
    "qid": "qid_col",
    "group": "qid_col",
}
OF_SKLEARN: tuple[str, ...] = tuple(name for name in XGBModel._get_param_names() if name not in _INSTEAD)
_ALL = dict.fromkeys(OF_SKLEARN) | _DEFAULTS
"""The default of each ``Param`` that Spark's own classes do not bring."""


class SparkKeywords(SharedKeywords, total=False):
    """The constructors' keyword arguments, for editors and type checkers."""

    objective: ObjectiveArgument
    features_col: str | Sequence[str]
    label_col: str
    weight_col: str | None
    base_margin_col: str | None
    validation_indicator_col: str | None
    prediction_col: str
    pred_contrib_col: str | None
    features_cols: Sequence[str] | None
    feature_names: Sequence[str] | None
    num_workers: int
    force_repartition: bool
    repartition_random_shuffle: bool
    enable_sparse_data_optim: bool
    cache_prefix: CachePrefix
    launch_tracker_on_driver: bool
    coll_cfg: Config | None
    xgb_model: ModelSource | None
    verbose: bool | int
    iteration_range: IterationRange
    arbitrary_params_dict: dict[str, Any] | None


class SparkXGBParams(HasFeaturesCol, HasLabelCol, HasWeightCol, HasPredictionCol, HasValidationIndicatorCol):
    """A ``Param`` for each argument of the scikit-learn estimators, and for these, which Spark adds or changes.

    Parameters
    ----------
    features_col : str or list of str, default="features"
        The name of a column of vectors or arrays, or a list of columns of numbers, booleans, dates or text. In such a
        list, text is categorical and nulls are missing values.
    label_col : str, default="label"
        The column that holds the target.
    weight_col : str, optional
        The column that says how much each row counts. By default every row has a weight of 1.
    base_margin_col : str, optional
        The column with each row's starting margin, in place of the base score. ``transform`` reads it too.
    validation_indicator_col : str, optional
        A boolean column. The rows in which it is true are scored after every round, instead of being trained on.
    qid_col : str, optional
        The column with the id of each row's query. The ranker needs it, and no other estimator takes it.
    prediction_col : str, default="prediction"
        The name of the column of predictions that ``transform`` adds. An empty name leaves it out.
    pred_contrib_col : str, optional
        The name of a column of SHAP values for ``transform`` to add. Each row has a value for each feature, and then
        the base value.
    features_cols : list of str, optional
        The feature columns. It is the same as giving a list as ``features_col``.
    feature_names : list of str, optional
        The names that the model gives its features. By default a list of columns gives its own names.
    num_workers : int, default=1
        The number of Spark tasks that train together. The cluster must be able to run them all at once. Each uses
        ``spark.task.cpus`` threads.
    force_repartition : bool, default=False
        Whether to shuffle the rows even if there are already ``num_workers`` partitions. It helps if their sizes
        differ.
    repartition_random_shuffle : bool, default=False
        Whether a shuffle sends each row to a random partition, rather than to each partition in turn.
    enable_sparse_data_optim : bool, default=False
        Whether to keep sparse vectors sparse, which saves memory. It needs ``missing=0.0``. Otherwise an entry that a
        vector leaves out is a zero.
    cache_prefix : str or path, optional
        A folder on the executors. With one, each task writes its rows there and trains from disk, which needs less
        memory and gives the same model. By default the rows are held in memory.
    launch_tracker_on_driver : bool, default=True
        Whether the tracker, which introduces the tasks to one another, runs on the driver or in the first task.
    coll_cfg : hornbeam.collective.Config, optional
        The network settings for the tasks, such as ports and time-outs.
    xgb_model : path, bytes, Booster or scikit-learn estimator, optional
        A model to continue training from. It is not changed.
    verbose : bool or int, default=True
        Whether to print the scores, or every how many rounds. Nothing is printed unless there are validation rows.
    iteration_range : (int, int), optional
        The first round that ``transform`` uses, and the one after the last. By default all rounds are used or, after
        early stopping, those up to the best one.
    arbitrary_params_dict : dict, optional
        The training parameters that have no ``Param`` of their own. ``**kwargs`` are collected here.
    early_stopping_rounds : int, optional
        Stops training after this many rounds without a better score, and cuts the model at the best round. It needs
        ``validation_indicator_col`` or ``validation_fraction``.
    validation_fraction : float, optional
        The share of the rows that is held out at random and scored after every round. By default none are held out.
    importance_type : str, optional
        It has no effect on Spark. Pass it to the model's ``get_feature_importances`` instead.
    """

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**_ALL)

    def setParams(self, **params: Any) -> Self:  # noqa: N802 (Spark's name)
        """Set parameters by the names that the estimator's constructor takes.

        Parameters
        ----------
        **params
            The new values. None restores a parameter's default.

        Returns
        -------
        self
            This estimator or model.
        """
        for given, value in params.items():
            name = _IN_SPARK.get(given, given)
            if name in _INSTEAD:
                raise ValueError(f"{name} is not a parameter on Spark; use {_INSTEAD[name]}")
            if name == "featuresCol":
                self.clear(self.getParam("features_cols"))
                name = "features_cols" if isinstance(value, list | tuple) else name
            if not isinstance(getattr(self, name, None), Param):
                read_params({name: value})
                self._set(arbitrary_params_dict=self.getOrDefault("arbitrary_params_dict") | {name: value})
            elif value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self

    def set_device(self, value: str) -> Self:
        """Set the parameter ``device``.

        Parameters
        ----------
        value : str
            Where to train. Training across several workers needs "cpu".

        Returns
        -------
        self
            This estimator or model.
        """
        return self.setParams(device=value)

    def set_coll_cfg(self, value: Config) -> Self:
        """Set the parameter ``coll_cfg``.

        Parameters
        ----------
        value : hornbeam.collective.Config
            The network settings for the tasks, such as ports and time-outs.

        Returns
        -------
        self
            This estimator or model.
        """
        return self.setParams(coll_cfg=value)

    def _get(self, name: str) -> Any:
        return self.getOrDefault(name) if self.hasParam(name) and self.isDefined(name) else None

    def _columns(self, **roles: str) -> Columns:
        """The features, and each role's column if its ``Param`` is set."""
        listed = self._get("features_cols")
        is_sparse = bool(self._get("enable_sparse_data_optim"))
        if is_sparse and self._get("missing") != 0:
            raise ValueError("enable_sparse_data_optim needs missing=0.0, since Spark leaves zeros out of vectors")
        if is_sparse and listed:
            raise ValueError("enable_sparse_data_optim needs one column of vectors, not a list of columns")
        fields = {role: self._get(name) for role, name in roles.items() if self._get(name)}
        return Columns(tuple(listed) or self.getFeaturesCol(), fields, is_sparse)


_meanings = descriptions(XGBModel) | descriptions(SparkXGBParams)
for _name in _ALL:
    setattr(SparkXGBParams, _name, Param(Params._dummy(), _name, _meanings[_name]))


def with_keywords_in_signature(estimator: _Estimator) -> _Estimator:
    """A decorator that lists a constructor's keywords for ``help``, as its ``Unpack`` annotation does for editors.

    The constructor cannot name them itself, because Spark tells a ``Param`` that was given from one at its default.
    """
    constructor = vars(estimator)["__init__"]
    this, further = inspect.signature(constructor).parameters.values()
    (keywords,) = get_args(further.annotation)
    types = get_type_hints(keywords)
    names = [name for name in types if name not in SharedKeywords.__annotations__]
    names += [name for name in SharedKeywords.__annotations__ if name in OF_SKLEARN]
    blank = estimator()
    named = []
    for name in names:
        default = blank._get(_IN_SPARK.get(name, name))
        default = None if isinstance(default, list | dict) else default
        named.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=types[name]))
    constructor.__signature__ = inspect.Signature(
        [this, *named, further.replace(annotation=Any)], return_annotation=None
    )
    return estimator
