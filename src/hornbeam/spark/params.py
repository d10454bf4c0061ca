"""The ``Param`` objects of the estimators and their models."""

import math
from typing import Any, Self

from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasValidationIndicatorCol,
    HasWeightCol,
)

from hornbeam.collective import Config
from hornbeam.learner.params.parse import read_params
from hornbeam.sklearn import XGBModel
from hornbeam.spark.columns import Columns

_IN_SPARK = {
    "features_col": "featuresCol",
    "label_col": "labelCol",
    "weight_col": "weightCol",
    "prediction_col": "predictionCol",
    "probability_col": "probabilityCol",
    "raw_prediction_col": "rawPredictionCol",
    "validation_indicator_col": "validationIndicatorCol",
}
_OWN: dict[str, tuple[Any, str]] = {
    "features_cols": ([], "the feature columns, in place of one column of vectors"),
    "feature_names": (None, "names for the features"),
    "base_margin_col": (None, "the column of margins to start from"),
    "qid_col": (None, "the column of query ids"),
    "pred_contrib_col": (None, "the output column of SHAP values, with the bias last"),
    "num_workers": (1, "the number of tasks that train together"),
    "force_repartition": (False, "whether to shuffle even if there are num_workers partitions"),
    "repartition_random_shuffle": (False, "whether to send rows to random partitions rather than to each in turn"),
    "enable_sparse_data_optim": (False, "whether vectors stay sparse; it needs missing=0.0"),
    "cache_prefix": (None, "a folder on the executors, to keep the rows in while training, in place of memory"),
    "launch_tracker_on_driver": (True, "whether the tracker is on the driver rather than in the first task"),
    "coll_cfg": (None, "a hornbeam.collective.Config"),
    "arbitrary_params_dict": ({}, "the training parameters that have no Param"),
    "xgb_model": (None, "a model to add rounds to"),
    "verbose": (True, "whether, or every how many rounds, to print the validation scores"),
    "iteration_range": (None, "the rounds to predict with"),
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
_ALL = dict.fromkeys(OF_SKLEARN, (None, "as in the scikit-learn estimators")) | _OWN
_ALL["n_estimators"] = None, "the number of rounds, 100 by default"
_ALL["missing"] = math.nan, "the value that stands for a missing one"


class SparkXGBParams(HasFeaturesCol, HasLabelCol, HasWeightCol, HasPredictionCol, HasValidationIndicatorCol):
    """A ``Param`` for each argument of the scikit-learn estimators, and for those that Spark adds."""

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**{name: default for name, (default, _) in _ALL.items()})

    def setParams(self, **params: Any) -> Self:  # noqa: N802 (Spark's name)
        """Set parameters by the constructor's names. None restores a default."""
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
        return self.setParams(device=value)

    def set_coll_cfg(self, value: Config) -> Self:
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


for _name, (_, _meaning) in _ALL.items():
    setattr(SparkXGBParams, _name, Param(Params._dummy(), _name, _meaning))
