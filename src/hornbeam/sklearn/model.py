"""The estimators' base class, and the regressor, which adds next to nothing to it."""

import inspect
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from hornbeam.api.booster import Booster, ModelSource, as_booster, up_to_best
from hornbeam.api.callbacks import EvalsLog, TrainingCallback
from hornbeam.api.matrix import DMatrix, QuantileDMatrix
from hornbeam.api.onnx.export import to_onnx
from hornbeam.api.prediction import leaf_indices, model_table, rounds_in
from hornbeam.api.training import train
from hornbeam.api.training.folds import hold_out
from hornbeam.data.gpu_arrays import to_host
from hornbeam.data.inputs.frames import open_frame
from hornbeam.learner.boosting.stored import stored_params
from hornbeam.learner.objectives.missing_labels import UnlabelledTargetError
from hornbeam.learner.params.parse import read_params
from hornbeam.learner.params.table import ALIASES, OF_THE_LOSS
from hornbeam.model.classes import Classes
from hornbeam.model.formats.feature_map import feature_name
from hornbeam.model.model import ESTIMATOR_ATTRIBUTE
from hornbeam.runtime.optional import require
from hornbeam.sklearn.custom import native_objective, split_metrics
from hornbeam.sklearn.docstrings import with_parameters
from hornbeam.sklearn.fit_arguments import Fields, FitOptions, data_set, evaluation_sets, is_same
from hornbeam.sklearn.from_xgboost import own_params, own_state
from hornbeam.sklearn.labels import StoreClasses
from hornbeam.sklearn.missing_labels import r2_of_known_labels
from hornbeam.sklearn.parameters import (
    OF_THE_ESTIMATOR,
    ROUND_COUNTS,
    for_fitted_booster,
    one_of,
    with_inherited_arguments,
)

IterationRange = tuple[int, int] | None

_DEFAULT_ROUNDS = 100
_SAVED = ("num_boost_round", "early_stopping_rounds", "validation_fraction", "importance_type")  # by save_model
_OF_THE_FILE = OF_THE_LOSS | {"missing", "feature_types"}  # a load replaces these, even if they were given


@dataclass(frozen=True)
class EncodedLabels:
    """An estimator's ``y`` as training needs it."""

    label: Any
    params: Mapping[str, Any] = field(default_factory=dict)
    """The parameters that follow from ``y``, such as ``num_class``."""

    encode: Callable[[Any], Any] = lambda y: y
    """Gives the label for an evaluation set's ``y``."""

    classes: Classes | None = None
    metrics: Mapping[str, str] = field(default_factory=dict)
    """Metrics that have another name for this number of classes."""


@with_parameters("reg:squarederror")
class XGBModel(BaseEstimator):  # type: ignore[misc]
    """The base class of the estimators. By itself it predicts as ``XGBRegressor`` does.

    {parameters}

    Examples
    --------
    >>> model = XGBModel(objective="count:poisson", max_depth=4).fit(frame, counts)
    """

    __module__ = "hornbeam"  # the name by which pickles find the class
    _kind: ClassVar[str | None] = None  # as a model file records it
    _xgboost_class: ClassVar[str] = "XGBModel"

    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        objective: str | Callable[..., Any] | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        validation_fraction: float | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        missing: float | None = np.nan,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: Any = None,
        importance_type: str | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        verbosity: int | None = None,
        validate_parameters: bool | None = None,
        **kwargs: Any,
    ) -> None:
        self.n_estimators = n_estimators
        self.objective = objective
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.max_bin = max_bin
        self.grow_policy = grow_policy
        self.booster = booster
        self.tree_method = tree_method
        self.gamma = gamma
        self.min_child_weight = min_child_weight
        self.max_delta_step = max_delta_step
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.subsample = subsample
        self.sampling_method = sampling_method
        self.colsample_bytree = colsample_bytree
        self.colsample_bylevel = colsample_bylevel
        self.colsample_bynode = colsample_bynode
        self.scale_pos_weight = scale_pos_weight
        self.base_score = base_score
        self.num_parallel_tree = num_parallel_tree
        self.monotone_constraints = monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.max_cat_to_onehot = max_cat_to_onehot
        self.max_cat_threshold = max_cat_threshold
        self.multi_strategy = multi_strategy
        self.eval_metric = eval_metric
        self.early_stopping_rounds = early_stopping_rounds
        self.validation_fraction = validation_fraction
        self.callbacks = callbacks
        self.missing = missing
        self.enable_categorical = enable_categorical
        self.feature_types = feature_types
        self.feature_weights = feature_weights
        self.importance_type = importance_type
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.verbosity = verbosity
        self.validate_parameters = validate_parameters
        if kwargs:
            self.kwargs = kwargs

    def __init_subclass__(cls, **options: Any) -> None:
        """Spell out the arguments that a subclass's ``__init__`` or ``fit`` hands on as ``**kwargs``.

        scikit-learn finds an estimator's parameters in its signature, as ``help`` does. Users' subclasses gain too.
        """
        for name in ("__init__", "fit"):
            if inspect.isfunction(method := vars(cls).get(name)):
                for inherited in [vars(base)[name] for base in cls.__mro__[1:] if name in vars(base)]:
                    method.__signature__ = with_inherited_arguments(method, inherited)  # type: ignore[attr-defined]
        super().__init_subclass__(**options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = inputs.categorical = tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_booster" in vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take a pickle's state, which may be that of XGBoost's estimator of this name."""
        if "validation_fraction" in state:  # XGBoost has no such parameter
            super().__setstate__(state)
            return
        self.__dict__.update(dict.fromkeys(_NAMED) | own_state(state))
        if (booster := state.get("_Booster")) is not None:
            self._set_booster(booster)
        if "evals_result_" in state:
            self.evals_result_: EvalsLog = state["evals_result_"]

    # Parameters

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, those in ``**kwargs`` included."""
        return dict(super().get_params(deep)) | self._unnamed_params()

    def set_params(self, **params: Any) -> Self:
        """Change parameters for the next ``fit``, and in a fitted estimator's booster.

        The booster keeps its objective and base score, which give its trees their meaning. Values that it cannot take,
        and names that the constructor lacks, are left for ``fit`` to check.
        """
        self._set_own_params(params)
        if self.__sklearn_is_fitted__():
            self._booster.set_param({name: params.get(name) for name in ("n_jobs", "nthread", "device")})
            with suppress(ValueError):
                self._booster.set_param(for_fitted_booster(params))
        return self

    def _set_own_params(self, params: Mapping[str, Any]) -> None:
        named = self._get_param_names()
        further = {name: value for name, value in params.items() if name.partition("__")[0] not in named}
        super().set_params(**{name: value for name, value in params.items() if name not in further})
        if further:
            self.kwargs = self._unnamed_params() | further

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters for ``train``, but for the number of rounds and any functions."""
        given = {name: getattr(self, name) for name in _NAMED} | self._unnamed_params()
        params = {
            name: value
            for name, value in given.items()
            if name not in OF_THE_ESTIMATOR and name not in ROUND_COUNTS and not callable(value)
        }
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            params["random_state"] = int.from_bytes(self.random_state.bytes(4), "little")
        return params

    def get_num_boosting_rounds(self) -> int:
        """``n_estimators``, under any of its names."""
        counts = {name: self._unnamed_params().get(name) for name in ROUND_COUNTS} | {"n_estimators": self.n_estimators}
        count = one_of(counts)
        return _DEFAULT_ROUNDS if count is None else count

    def _unnamed_params(self) -> dict[str, Any]:
        """The parameters that the constructor does not name."""
        return getattr(self, "kwargs", {})

    def _given_names(self) -> set[str]:
        """The main names of the parameters that differ from this class's defaults."""
        constructors = [
            inspect.signature(own["__init__"]) for own in map(vars, type(self).__mro__) if "__init__" in own
        ]
        defaults = [(name, each.default) for own in constructors for name, each in own.parameters.items()]
        return {
            ALIASES.get(name, name)
            for name, value in self.get_params(deep=False).items()
            if value is not None and not (np.isscalar(value) and (name, value) in defaults)
        }

    def _restore(self, values: Mapping[str, Any], kept: set[str]) -> None:
        """Set parameters from their main names, in place of any other spelling, but for those that are ``kept``."""
        values = {name: value for name, value in values.items() if name not in kept}
        named = {ALIASES.get(name, name): name for name in _NAMED}
        if self._unnamed_params():
            self.kwargs = {name: value for name, value in self.kwargs.items() if ALIASES.get(name, name) not in values}
        self._set_own_params({named.get(name, name): value for name, value in values.items()})

    # Training

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | Literal["auto"] | None = "auto",
        xgb_model: ModelSource | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
    ) -> Self:
        """Train a new model, or add ``n_estimators`` rounds to a copy of ``xgb_model``.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_features)
        y : array of shape (n_rows,) or (n_rows, n_targets)
            Among a regressor's several targets, NaN marks a missing label.
        sample_weight : array of shape (n_rows,), optional
        base_margin : array, optional
            Each row's starting margin, in place of the base score.
        eval_set : list of (X, y) pairs, optional
            Each is scored after every round, and then the rows that ``validation_fraction`` holds out.
            Early stopping watches the last of these.
        verbose : bool or int, default="auto"
            Print the scores every so many rounds. By default, every round if there is an ``eval_set``.
        xgb_model : path, Booster or estimator, optional
            A model to train on from.
        sample_weight_eval_set, base_margin_eval_set : list of arrays, optional
            One for each pair in ``eval_set``.
        feature_weights, eval_metric, early_stopping_rounds, callbacks : optional
            As in the constructor. Give each in only one of the two places.

        Returns
        -------
        self
        """
        training = data_set(X, y, sample_weight, base_margin)
        evaluation = evaluation_sets(eval_set, sample_weight_eval_set, base_margin_eval_set)
        options = FitOptions(verbose, xgb_model, feature_weights, eval_metric, early_stopping_rounds, callbacks)
        try:
            return self._fit(training, evaluation, options)
        except UnlabelledTargetError as error:
            if (frame := open_frame(y)) is None or not frame.names:
                raise
            raise ValueError(f"the target {frame.names[error.column]!r} cannot be fitted: {error}") from None

    def _fit(self, training: Fields, evaluation: list[Fields], options: FitOptions) -> Self:
        if training["label"] is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        self._check_array(training["data"])
        earlier = None if options.xgb_model is None else as_booster(options.xgb_model)
        params = self.get_xgb_params()
        metric_names, custom_metric = split_metrics(self._setting("eval_metric", options))
        encoded = self._encode_labels(training["label"], params.get("objective"), earlier)
        values = read_params({**params, **encoded.params, "eval_metric": metric_names})
        # From the name of each metric that is computed to the name that the user gave, such as "logloss".
        given_names = {encoded.metrics.get(name, name): name for name in values.get("eval_metric", ())}
        if given_names:
            values["eval_metric"] = list(given_names)
        n_rounds = self.get_num_boosting_rounds()
        early_stopping_rounds = self._setting("early_stopping_rounds", options)
        matrix, watched = self._matrices(training, evaluation, options, encoded, values)
        if early_stopping_rounds and not watched:
            raise ValueError("early_stopping_rounds needs rows to watch; set validation_fraction, or pass eval_set")
        callbacks = list(self._setting("callbacks", options) or ())
        if encoded.classes is not None:
            callbacks.insert(0, StoreClasses(encoded.classes))
        history: EvalsLog = {}
        booster = train(
            values,
            matrix,
            n_rounds,
            [(part, self._name_of_set(number)) for number, part in enumerate(watched)],
            obj=native_objective(self.objective) if callable(self.objective) else None,
            custom_metric=custom_metric,
            early_stopping_rounds=early_stopping_rounds,
            evals_result=history,
            verbose_eval=bool(evaluation) if options.verbose == "auto" else options.verbose,
            xgb_model=earlier,
            callbacks=callbacks,
        )
        self._set_booster(booster)
        if history:
            self.evals_result_ = {
                name: {given_names.get(metric, metric): scores for metric, scores in by_metric.items()}
                for name, by_metric in history.items()
            }
        return self

    def _setting(self, name: str, options: FitOptions) -> Any:
        """An argument that either the constructor or ``fit`` may have been given."""
        return one_of({name: getattr(self, name), f"fit's {name}": getattr(options, name)})

    def _encode_labels(self, y: Any, objective: str | None, earlier: Booster | None) -> EncodedLabels:
        return EncodedLabels(y)

    def _fields(self, given: Fields) -> Fields:
        """The arguments for a data set's matrix. The ranker takes a column of query ids out of the features here."""
        return given

    def _matrices(
        self,
        training: Fields,
        evaluation: list[Fields],
        options: FitOptions,
        encoded: EncodedLabels,
        values: Mapping[str, Any],
    ) -> tuple[DMatrix, list[DMatrix]]:
        """The training matrix, and those to score."""
        shared: Fields = {"missing": self.missing, "nthread": values.get("nthread")}
        own = self._fields(training) | shared | {"label": encoded.label}
        own["feature_weights"] = self._setting("feature_weights", options)
        own["feature_types"] = self.feature_types  # only here, since other sets may have their columns in another order
        # Binning now would be wasted if rows are to be held out, or if the tree method makes bins of its own.
        is_binned = self.validation_fraction is None and values.get("tree_method", "hist") in ("auto", "hist")
        matrix = QuantileDMatrix(**own, max_bin=values.get("max_bin")) if is_binned else DMatrix(**own)
        watched: list[DMatrix] = []
        for number, other in enumerate(evaluation):
            try:
                if is_same(other, training):
                    watched.append(matrix)
                else:
                    fields = self._fields(other) | shared | {"label": encoded.encode(other["label"])}
                    watched.append(QuantileDMatrix(**fields, ref=matrix))
            except ValueError as error:
                raise ValueError(f"eval_set[{number}]: {error}") from error
        if self.validation_fraction is None:
            return matrix, watched
        kept, held = hold_out(matrix, self.validation_fraction, values.get("seed", 0), encoded.classes is not None)
        return kept, [*watched, held]

    def _name_of_set(self, number: int) -> str:
        return f"validation_{number}"

    def _set_booster(self, booster: Booster) -> None:
        """Become fitted, with this model."""
        self._booster = booster
        self.__dict__.pop("evals_result_", None)

    # Prediction

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> NDArray[Any]:
        """Predict with the rounds up to the best one.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_features)
        output_margin : bool, default=False
            Give the sums of the trees, before the objective transforms them.
        validate_features : bool, default=True
            Match columns by name. If False, they are matched by position.
        base_margin : array, optional
            Each row's starting margin, in place of the base score.
        iteration_range : (int, int), optional
            The first round to use, and the one after the last.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
        """
        return self._predict_values(X, output_margin, validate_features, base_margin, iteration_range)

    def set_default_base_margin(self, margin: float | Sequence[float] | None) -> Self:
        """After a ``fit`` with ``base_margin``, set the margin of rows that come without one.

        ``score``, ``partial_dependence``, ``permutation_importance`` and SHAP then work on the model, until the next
        ``fit``. See ``Booster.set_default_base_margin``.
        """
        self.get_booster().set_default_base_margin(margin)
        return self

    def apply(self, X: Any, iteration_range: IterationRange = None) -> NDArray[Any]:
        """The leaf that each row reaches in each tree."""
        booster = self.get_booster()
        model = booster._model
        table = model_table(model, self._features(X), self.missing, by_name=True)
        rounds = rounds_in(model, self._iteration_range(iteration_range))
        return leaf_indices(model, booster._params, table, rounds, strict_shape=False)

    def _predict_values(
        self, X: Any, output_margin: bool, by_name: bool, base_margin: Any, rounds: IterationRange
    ) -> NDArray[Any]:
        booster = self.get_booster()
        kind = "margin" if output_margin else "value"
        missing = math.nan if self.missing is None else self.missing
        try:
            values = booster.inplace_predict(
                self._features(X), self._iteration_range(rounds), kind, missing, by_name, base_margin
            )
        except ValueError:
            self._check_array(X, booster.num_features())
            raise
        return values if type(values) is np.ndarray else to_host(values)

    def _features(self, X: Any) -> Any:
        return X

    def _iteration_range(self, rounds: IterationRange) -> tuple[int, int]:
        return up_to_best(self._booster, rounds)

    def _check_array(self, X: Any, n_features: int | None = None) -> None:
        """After a failure: if an array's shape or type is the cause, say so in scikit-learn's usual words."""
        if not isinstance(X, np.ndarray):
            return
        if X.ndim != 2 or not (X.size if n_features is None else X.shape[1]) or X.dtype.kind == "c":
            check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        if n_features not in (None, X.shape[1]):
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {n_features} features as input"
            ) from None

    # What a fit leaves. Before one, these raise NotFittedError, which is an AttributeError.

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
        self._set_booster(as_booster(booster))

    def evals_result(self) -> EvalsLog:
        """Each evaluation set's scores, round by round."""
        if not hasattr(self, "evals_result_"):
            raise ValueError("there are no scores, since fit had no eval_set and no validation_fraction")
        return self.evals_result_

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
        kept = set() if self.__sklearn_is_fitted__() else self._given_names() - _OF_THE_FILE
        self._set_booster(booster)
        saved = booster._model.metadata.estimator_settings
        booster._model.metadata.estimator_settings = {}
        values = stored_params(booster._model) | {name: saved[name] for name in _SAVED if name in saved}
        if hasattr(fname, "get_xgb_params"):
            values = _params_of(fname, values)
        if self._kind == "classifier" or not values["num_class"]:
            del values["num_class"]
        if not math.isnan(booster._model.schema.missing):
            values["missing"] = booster._model.schema.missing
        if booster.feature_names is None and booster._model.schema.categories:
            values["feature_types"] = booster.feature_types
        self._restore(values, kept)

    def to_onnx(self) -> Any:
        """The rounds that ``predict`` uses, as an ``onnx.ModelProto``. See ``Booster.to_onnx``.

        A classifier's outputs are what ``predict`` and ``predict_proba`` give.
        """
        return to_onnx(as_booster(self)._model, self._kind == "classifier")

    def to_xgboost(self) -> Any:
        """XGBoost's estimator of this class, with this model. One that would predict differently is refused."""
        booster = self.get_booster().copy()
        missing = booster._model.schema.missing if self.missing is None or math.isnan(self.missing) else self.missing
        booster._model.schema = replace(booster._model.schema, missing=math.nan)  # XGBoost keeps it in the estimator
        raw = booster.to_xgboost().save_raw()
        theirs = getattr(require("xgboost", "to_xgboost"), self._xgboost_class)()
        params = {name: getattr(self, name) for name in theirs.get_params()} | {"missing": missing, "callbacks": None}
        named = {name: value for name, value in params.items() if value is not None and not callable(value)}
        further = read_params(self._unnamed_params())
        further["n_estimators"] = further.pop("num_boost_round", self.n_estimators)
        further.pop("extra_trees", None)  # XGBoost has no such parameter, and it has no part in prediction
        theirs.set_params(**named | further)
        theirs.load_model(raw)
        return theirs


_NAMED: list[str] = XGBModel._get_param_names()


def _params_of(estimator: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of either library's estimator, by their main names. ``stored`` has those of its model."""
    further = getattr(estimator, "kwargs", None) or {}
    given = {name: getattr(estimator, name, None) for name in _NAMED} | further
    if not isinstance(estimator, XGBModel):
        given = own_params(given)
    values = dict.fromkeys(ALIASES.get(name, name) for name in given)
    values |= {ALIASES.get(name, name): value for name, value in given.items() if value is not None}
    values["num_boost_round"] = estimator.get_num_boosting_rounds()
    if values["num_parallel_tree"] is None:  # as in a random forest
        values["num_parallel_tree"] = stored.get("num_parallel_tree")
    of_loss = {name: value for name, value in stored.items() if name in OF_THE_LOSS}
    return values | of_loss | ({"objective": values["objective"]} if callable(values["objective"]) else {})


@with_parameters("reg:squarederror")
class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    """Boosted trees for one or several numeric targets.

    {parameters}

    Examples
    --------
    >>> model = XGBRegressor(n_estimators=500, learning_rate=0.05).fit(frame, prices)
    >>> model.predict(new_frame)
    """

    __module__ = "hornbeam"
    _kind = "regressor"
    _xgboost_class = "XGBRegressor"

    def __init__(self, *, objective: str | Callable[..., Any] | None = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. Each is scored on the rows that have its label, if there are two or more.

        Under ``reg:normal``, it scores the predicted mean.
        """
        if self.get_booster()._params.objective.predicts_variance:
            return r2_of_known_labels(y, np.asarray(self.predict(X))[:, 0], sample_weight)
        return r2_of_known_labels(y, self.predict(X), sample_weight)


def importance_shares(booster: Booster, importance_type: str) -> NDArray[np.float32]:
    """(features,) importances that add up to 1, or zeros if the model has no split."""
    scores = booster.get_score(importance_type=importance_type)
    schema = booster._model.schema
    values = np.array([scores.get(feature_name(schema, j), 0.0) for j in range(schema.n_features)])
    return np.asarray(values / (values.sum() or 1), np.float32)
