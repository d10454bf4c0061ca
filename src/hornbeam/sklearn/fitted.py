"""All that an estimator does with its Booster once it has one."""

import json
import math
import os
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from hornbeam.api.booster import Booster, ModelSource, as_booster, up_to_best
from hornbeam.api.callbacks import EvalsLog
from hornbeam.api.matrix import DMatrix
from hornbeam.data.gpu_arrays import to_host
from hornbeam.learner.boosting.stored import stored_params
from hornbeam.learner.params.parse import read_params
from hornbeam.learner.params.table import OF_THE_LOSS
from hornbeam.model.formats.feature_map import feature_name
from hornbeam.model.model import ESTIMATOR_ATTRIBUTE
from hornbeam.runtime.optional import require
from hornbeam.sklearn.parameters import Parameters

Rounds = tuple[int, int] | None

_SAVED = ("num_boost_round", "early_stopping_rounds", "validation_fraction", "importance_type")
_OF_THE_FILE = OF_THE_LOSS | {"missing", "feature_types"}


class Fitted(Parameters):
    """Prediction, fitted attributes and files."""

    _kind: ClassVar[str | None] = None
    _xgboost_class: ClassVar[str] = "XGBModel"

    def __sklearn_is_fitted__(self) -> bool:
        return "_booster" in vars(self)

    def get_booster(self) -> Booster:
        """The model itself, not a copy."""
        try:
            return self._booster
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit or load_model") from None

    @property
    def _Booster(self) -> Booster:  # noqa: N802 (XGBoost's name)
        return self.get_booster()

    @_Booster.setter
    def _Booster(self, booster: Any) -> None:  # noqa: N802
        self._adopt(as_booster(booster))

    def _adopt(self, booster: Booster) -> None:
        self._booster = booster
        self.__dict__.pop("evals_result_", None)

    def set_params(self, **params: Any) -> Self:
        """Change parameters for the next ``fit``. ``n_jobs`` and ``device`` also hold for prediction at once."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            self._booster.set_param({name: params.get(name) for name in ("n_jobs", "nthread", "device")})
        return self

    # Prediction

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> NDArray[Any]:
        """Predictions or margins, from the rounds up to the best one unless ``iteration_range`` says otherwise."""
        return self._values(X, output_margin, validate_features, base_margin, iteration_range)

    def _values(self, X: Any, raw: bool, by_name: bool, base_margin: Any, rounds: Rounds) -> NDArray[Any]:
        booster = self.get_booster()
        kind = "margin" if raw else "value"
        missing = math.nan if self.missing is None else self.missing
        try:
            values = booster.inplace_predict(
                self._features(X), self._rounds(rounds), kind, missing, by_name, base_margin
            )
        except ValueError:
            self._refuse_array(X, booster.num_features())
            raise
        return values if type(values) is np.ndarray else to_host(values)

    def apply(self, X: Any, iteration_range: Rounds = None) -> NDArray[Any]:
        """The leaf that each row reaches in each tree."""
        matrix = DMatrix(self._features(X), missing=self.missing)
        return self.get_booster().predict(matrix, pred_leaf=True, iteration_range=self._rounds(iteration_range))

    def _features(self, X: Any) -> Any:
        return X

    def _rounds(self, rounds: Rounds) -> tuple[int, int]:
        return up_to_best(self._booster, rounds)

    def _refuse_array(self, X: Any, n_features: int | None = None) -> None:
        """After a failure: if an array's shape or type is the cause, say so in scikit-learn's usual words."""
        if not isinstance(X, np.ndarray):
            return
        if X.ndim != 2 or not X.size or X.dtype.kind == "c":
            check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        if n_features not in (None, X.shape[1]):
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {n_features} features as input"
            ) from None

    # Attributes. Before a fit they raise NotFittedError, which is an AttributeError.

    def evals_result(self) -> EvalsLog:
        """Each evaluation set's scores, round by round."""
        if not hasattr(self, "evals_result_"):
            raise ValueError("there are no scores, since fit had no eval_set and no validation_fraction")
        return self.evals_result_  # type: ignore[no-any-return]

    @property
    def n_features_in_(self) -> int:
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if (names := self.get_booster().feature_names) is None:
            raise AttributeError("feature_names_in_ is set only by data whose columns have names")
        return np.array(names, object)

    @property
    def best_iteration(self) -> int:
        """The round, counted from 0, at which early stopping saw the best score."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The best score that early stopping saw."""
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> NDArray[np.float32]:
        """Each feature's share of ``importance_type``, which is "gain" by default."""
        return importance_shares(self.get_booster(), self.importance_type or "gain")

    @property
    def intercept_(self) -> NDArray[np.float32]:
        """The base score of each output."""
        return self.get_booster()._model.base_score.copy()

    # Files, and XGBoost's estimators

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write a file that the same class of either library loads. It keeps parameters and class labels."""
        booster = self.get_booster().copy()
        booster.set_attr(**{ESTIMATOR_ATTRIBUTE: json.dumps({"_estimator_type": self._kind})})
        settings = {name: getattr(self, name, None) for name in _SAVED}
        settings["num_boost_round"] = self.get_num_boosting_rounds()
        booster._model.metadata.estimator_settings = {
            name: np.asarray(value).item() for name, value in settings.items() if value is not None
        }
        booster.save_model(fname)

    def load_model(self, fname: ModelSource) -> None:
        """Take a model and its parameters from a path, a file's bytes, or either library's Booster or estimator.

        An estimator that is not fitted yet keeps the parameters that it was given, but for those of the objective.
        """
        booster = Booster({"n_jobs": self.n_jobs, "device": self.device}, model_file=fname)
        kind = booster._model.estimator_type
        if kind and self._kind and kind != self._kind:
            raise TypeError(f"the model is a {kind}, and {type(self).__name__} loads only a {self._kind}")
        booster.set_attr(**{ESTIMATOR_ATTRIBUTE: None})
        kept = set() if self.__sklearn_is_fitted__() else self._chosen() - _OF_THE_FILE
        self._adopt(booster)
        saved = booster._model.metadata.estimator_settings
        booster._model.metadata.estimator_settings = {}
        values = stored_params(booster._model) | {name: saved[name] for name in _SAVED if name in saved}
        if self._kind == "classifier" or not values["num_class"]:
            del values["num_class"]
        if not math.isnan(booster._model.schema.missing):
            values["missing"] = booster._model.schema.missing
        if booster.feature_names is None and booster._model.schema.categories:
            values["feature_types"] = booster.feature_types
        self._restore(values, kept)

    def to_xgboost(self) -> Any:
        """XGBoost's estimator of this class, with this model. One that would predict differently is refused."""
        booster = self.get_booster().copy()
        missing = booster._model.schema.missing if self.missing is None or math.isnan(self.missing) else self.missing
        booster._model.schema = replace(booster._model.schema, missing=math.nan)  # there, the estimator holds it
        raw = booster.to_xgboost().save_raw()
        theirs = getattr(require("xgboost", "to_xgboost"), self._xgboost_class)()
        params = {name: getattr(self, name) for name in theirs.get_params()} | {"missing": missing, "callbacks": None}
        named = {name: value for name, value in params.items() if value is not None and not callable(value)}
        further = read_params(self._further())
        further["n_estimators"] = further.pop("num_boost_round", self.n_estimators)
        theirs.set_params(**named | further)
        theirs.load_model(raw)
        return theirs


def importance_shares(booster: Booster, importance_type: str) -> NDArray[np.float32]:
    scores = booster.get_score(importance_type=importance_type)
    schema = booster._model.schema
    values = np.array([scores.get(feature_name(schema, j), 0.0) for j in range(schema.n_features)])
    return np.asarray(values / (values.sum() or 1), np.float32)
