"""The estimators' base class, and the regressor, which adds next to nothing to it."""

import inspect
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self, Unpack, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from hornbeam.api.booster import Booster, ModelSource, as_booster, up_to_best
from hornbeam.api.callbacks import EvalsLog, TrainingCallback
from hornbeam.api.docstrings import with_entries_of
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
from hornbeam.sklearn.docstrings import with_shared_entries
from hornbeam.sklearn.fit_arguments import Fields, FitOptions, data_set, evaluation_sets, is_same
from hornbeam.sklearn.from_xgboost import is_xgboosts, own_params, own_state
from hornbeam.sklearn.keywords import EstimatorKeywords
from hornbeam.sklearn.labels import StoreClasses
from hornbeam.sklearn.missing_labels import r2_of_known_labels
from hornbeam.sklearn.parameters import (
    OF_THE_ESTIMATOR,
    ROUND_COUNTS,
    add_inherited_arguments,
    for_fitted_booster,
    one_of,
)

IterationRange = tuple[int, int] | None
ObjectiveArgument = str | Callable[..., Any] | None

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


class XGBModel(BaseEstimator):  # type: ignore[misc]
    """The base class of the gradient-boosting estimators, which describes the arguments that they share.

    You will usually want ``XGBRegressor``, ``XGBClassifier`` or ``XGBRanker``. Used by itself, this class predicts as
    ``XGBRegressor`` does, but has no ``score``.

    All arguments are given by keyword. Passing None gives the default that an entry names. The constructor only stores
    the arguments, so a wrong value or a misspelt name is reported by ``fit``.

    Parameters
    ----------
    n_estimators : int, optional
        The number of boosting rounds. Each round adds trees that correct the errors of the earlier ones. The default is
        100.
    objective : str or callable, optional
        The loss that training minimises, such as "reg:absoluteerror" or "count:poisson". A function of your own takes
        ``(y_true, margins)``, and returns the loss's first and second derivatives (gradients and hessians). A margin is
        the model's raw score, before it is turned into a probability or an amount. The default is "reg:squarederror".
    learning_rate : float, optional
        The factor by which each new tree's values are multiplied. Lower values need more rounds, and usually predict
        better. The default is 0.3.
    max_depth : int, optional
        The greatest depth of a tree, or 0 for no limit. Deeper trees learn more interactions, and overfit sooner. The
        default is 6.
    max_leaves : int, optional
        The greatest number of leaves in a tree, or 0 for no limit. The default is 0.
    max_bin : int, optional
        The greatest number of bins into which a numeric feature is divided. Splits are made only between bins. The
        default is 256.
    grow_policy : {"depthwise", "lossguide"}, optional
        The order in which nodes are split. "depthwise" goes level by level, and "lossguide" always takes the split that
        reduces the loss most. Use the second with ``max_leaves``. The default is "depthwise".
    booster : {"gbtree", "dart"}, optional
        Both values give boosted trees. To switch dropout on, pass ``rate_drop`` or ``one_drop``. The default is
        "gbtree".
    tree_method : {"hist", "approx", "exact", "auto"}, optional
        How splits are found. "hist" bins the features once and is the fastest, "approx" bins them again for each tree,
        and "exact" tries every value. "auto" means "hist". Training across several workers needs "hist". The default is
        "hist".
    gamma : float, optional
        The least gain, or reduction of the loss, for which a node is split. Higher values give smaller trees. The
        default is 0.
    min_child_weight : float, optional
        The least sum of hessians that each side of a split must have. Under the squared error without weights, that sum
        is the number of rows. Higher values give smaller trees. The default is 1.
    max_delta_step : float, optional
        The greatest absolute value of a leaf, before the learning rate is applied, or 0 for no limit. The default is 0.
    reg_alpha : float, optional
        The L1 penalty on the leaves' values. It sets small values to zero. The default is 0.
    reg_lambda : float, optional
        The L2 penalty on the leaves' values. It shrinks the leaves that have few rows most. The default is 1.
    subsample : float, optional
        The share of the rows that is drawn for each tree, above 0 and at most 1. The default is 1.
    sampling_method : {"uniform", "gradient_based"}, optional
        How ``subsample`` draws rows. "gradient_based" draws rows with large gradients more often, and corrects for that
        with weights. The default is "uniform".
    colsample_bytree : float, optional
        The share of the features that is drawn for each tree. The default is 1.
    colsample_bylevel : float, optional
        The share of a tree's features that is drawn for each depth of the tree. The default is 1.
    colsample_bynode : float, optional
        The share of a depth's features that is drawn for each node. The default is 1.
    scale_pos_weight : float, optional
        Under a logistic objective, the factor by which the weight of the positive rows is multiplied. Values above 1
        favour a rare class, and also inflate its predicted probabilities. The default is 1.
    base_score : float or list of float, optional
        The prediction before the first tree, as one number or one for each output. By default it is the constant that
        fits the training labels best.
    num_parallel_tree : int, optional
        The number of trees that each round grows for each output. They are averaged, as in a random forest. The default
        is 1.
    monotone_constraints : sequence or dict, optional
        Makes predictions move in one direction as a feature grows: 1 means that they never fall, -1 that they never
        rise, and 0 sets no constraint. Give a value for each feature, or a dict such as ``{"age": 1}``.
    interaction_constraints : list of lists, optional
        The groups of features that may act together, by name or position, such as ``[["age", "income"], [2, 3]]``. The
        features on a path from a tree's root to a leaf all lie in one group.
    max_cat_to_onehot : int, optional
        A categorical feature with fewer levels than this splits off one level at a time. The others are split into two
        sets of levels. By default the limit is 4, and sets are used only where the levels differ by more than noise.
    max_cat_threshold : int, optional
        The limit on the number of levels that one categorical split sets apart. The default is 64.
    multi_strategy : {"one_output_per_tree", "multi_output_tree"}, optional
        For several targets or classes, whether a round grows a tree for each, or one tree whose leaves hold a value for
        each. The default is "one_output_per_tree".
    eval_metric : str, callable or list, optional
        The metrics by which the evaluation sets are scored, such as "mae" or "auc". A function of your own takes
        ``(y_true, predictions)``, as scikit-learn's metrics do. By default the objective's own metric is used.
    early_stopping_rounds : int, optional
        Stops training after this many rounds without a better score, and cuts the model at the best round. It watches
        the last metric on the last evaluation set, so it needs ``validation_fraction``, or an ``eval_set`` in ``fit``.
    validation_fraction : float, optional
        The share of the rows that is held out at random, as the last evaluation set. The model is not trained on them.
        Unlike ``eval_set``, this works inside a pipeline or a search. By default no rows are held out.
    callbacks : list of TrainingCallback, optional
        Objects that are called before and after each round, such as those in ``hornbeam.callback``.
    missing : float, default=nan
        A value in the features that stands for a missing one, such as -999. NaN always does.
    enable_categorical : bool, default=True
        It has no effect, because categorical columns are always accepted.
    feature_types : list of str, optional
        Each column's type, where "c" marks a column of category codes and "q" a numeric one. By default the types are
        taken from the data.
    feature_weights : array-like of shape (n_features,), optional
        Each feature's relative chance of being drawn by the ``colsample`` arguments. By default the chances are equal.
    importance_type : {"gain", "weight", "cover", "total_gain", "total_cover"}, optional
        What ``feature_importances_`` measures: the mean gain of a feature's splits, their number ("weight"), the mean
        sum of hessians that reaches them ("cover"), or the total of the gain or the cover. The default is "gain".
    random_state : int, RandomState or Generator, optional
        The seed for all samples of rows and features. An integer gives the same model at every fit. The default is 0.
    n_jobs : int, optional
        The number of threads. It never changes the model. By default all usable CPUs are used.
    device : str, optional
        Where to train and predict: "cpu", "cuda" for a GPU, or "cuda:1" for the second GPU. Training across several
        workers needs "cpu". The default is "cpu".
    verbosity : int, optional
        0 silences the notice that is shown while Hornbeam compiles its code. Other values have no effect.
    validate_parameters : bool, optional
        It has no effect, because parameters are always checked.
    **kwargs
        Any other parameter of ``hornbeam.train``, such as ``quantile_alpha`` or ``extra_trees``, or one of those above
        under another name, such as ``eta``.

    Attributes
    ----------
    n_features_in_ : int
        The number of features that the model was trained on.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names. It exists only if the columns had names.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the importance that ``importance_type`` names.
    intercept_ : ndarray of shape (n_outputs,)
        The base score of each output.
    evals_result_ : dict
        The scores that ``evals_result`` returns. It exists only if ``fit`` had an evaluation set.
    best_iteration : int
        The round with the best score, counted from 0. It exists only after early stopping was used.
    best_score : float
        The score in that round.

    Examples
    --------
    >>> from hornbeam import XGBModel
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = XGBModel(objective="count:poisson", n_estimators=20).fit(X, y)
    >>> model.predict(X[:3]).shape
    (3,)
    """

    __module__ = "hornbeam"  # the name by which pickles find the class
    _kind: ClassVar[str | None] = None  # as a model file records it
    _xgboost_class: ClassVar[str] = "XGBModel"

    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        objective: ObjectiveArgument = None,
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
                add_inherited_arguments(method, [vars(base)[name] for base in cls.__mro__[1:] if name in vars(base)])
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
        if not is_xgboosts(state):
            super().__setstate__(state)
            return
        self.__dict__.update(dict.fromkeys(_NAMED) | own_state(state))
        if (booster := state.get("_Booster")) is not None:
            self._set_booster(booster)
        if "evals_result_" in state:
            self.evals_result_: EvalsLog = state["evals_result_"]

    # Parameters

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the constructor's arguments, including those that were given as ``**kwargs``.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of any argument that is itself an estimator.

        Returns
        -------
        dict
            Each argument's value, by name. None stands for the default.
        """
        return dict(super().get_params(deep)) | self._unnamed_params()

    def set_params(self, **params: Any) -> Self:
        """Change parameters for the next ``fit``, and in the booster of a fitted estimator.

        The booster keeps its objective and base score, because they give its trees their meaning. Other values that it
        cannot take, and unknown names, are reported by the next ``fit``.

        Parameters
        ----------
        **params
            The new values, under any name that the constructor takes.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from hornbeam import XGBRegressor
        >>> XGBRegressor().set_params(max_depth=3)
        XGBRegressor(max_depth=3)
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
        """Get this estimator's parameters in the form that ``hornbeam.train`` takes.

        Returns
        -------
        dict
            The parameters by name. It leaves out the number of rounds, a parameter whose value is a function, and those
            that only estimators have, such as ``validation_fraction``.
        """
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
        """Get the number of rounds that ``fit`` trains unless it stops early.

        Returns
        -------
        int
            The value of ``n_estimators``, under any of its names, or 100 if none was given.
        """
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
        X : DataFrame, array or sparse matrix of shape (n_rows, n_features)
            The features. A frame may have categorical and text columns. Missing values are allowed.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target. A classifier takes text, whole numbers or booleans, or several columns of zeros and ones. Among
            a regressor's several targets, NaN marks a missing label.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts. By default every row has a weight of 1.
        base_margin : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Each row's starting margin, in place of the base score, such as the logarithm of an exposure. The model then
            needs one for prediction too, unless you call ``set_default_base_margin``.
        eval_set : list of (X, y) pairs, optional
            The data to score after every round, under the names "validation_0", "validation_1" and so on. The rows that
            ``validation_fraction`` holds out come after them. Early stopping watches the last set.
        verbose : bool, int or "auto", default="auto"
            Whether to print the scores, or every how many rounds. "auto" prints every round if there is an
            ``eval_set``.
        xgb_model : path, bytes, Booster or estimator, optional
            A model to continue training from. It is not changed.
        sample_weight_eval_set : list of array-like, optional
            The weights for each pair in ``eval_set``.
        base_margin_eval_set : list of array-like, optional
            The starting margins for each pair in ``eval_set``.
        feature_weights : array-like of shape (n_features,), optional
            Each feature's relative chance of being drawn. Give it either here or to the constructor.
        eval_metric : str, callable or list, optional
            The metrics by which the evaluation sets are scored. Give them either here or to the constructor.
        early_stopping_rounds : int, optional
            Stops training after this many rounds without a better score. Give it either here or to the constructor.
        callbacks : list of TrainingCallback, optional
            Objects that are called before and after each round. Give them either here or to the constructor.

        Returns
        -------
        self
            This estimator, fitted.

        Examples
        --------
        >>> from hornbeam import XGBRegressor
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = XGBRegressor(n_estimators=500, early_stopping_rounds=10)
        >>> model = model.fit(X[:350], y[:350], eval_set=[(X[350:], y[350:])], verbose=False)
        >>> model.best_iteration < 100
        True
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
        """Predict the target of each row.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_rows, n_features)
            The rows to predict, with the features that the model was trained on.
        output_margin : bool, default=False
            Whether to return margins: the raw scores, before the objective turns them into probabilities or amounts.
        validate_features : bool, default=True
            Whether to match a frame's columns to the model's features by name. If False, they are matched by position.
        base_margin : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Each row's starting margin, in place of the base score.
        iteration_range : (int, int), optional
            The first round to use, and the one after the last. By default all rounds are used or, after early stopping,
            those up to the best one.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions. A ranker's are scores, by which the rows of a query are to be sorted, highest first.

        Examples
        --------
        >>> from hornbeam import XGBRegressor
        >>> model = XGBRegressor().fit([[1], [2], [3], [4]], [10, 20, 30, 40])
        >>> model.predict([[1], [4]]).round().tolist()
        [10.0, 40.0]
        """
        return self._predict_values(X, output_margin, validate_features, base_margin, iteration_range)

    def set_default_base_margin(self, margin: float | Sequence[float] | None) -> Self:
        """After a ``fit`` with ``base_margin``, set the margin of the rows that come without one.

        Tools that cannot pass a margin, such as ``score``, ``partial_dependence``, ``permutation_importance`` and SHAP,
        then work on the model. The setting lasts until the next ``fit``.

        Parameters
        ----------
        margin : float, list of float or None
            The starting margin, as one number or one for each output. Under a log link, 0 stands for an exposure of 1.
            None makes the model refuse such rows again.

        Returns
        -------
        self
            This estimator.
        """
        self.get_booster().set_default_base_margin(margin)
        return self

    @with_entries_of(predict)
    def apply(self, X: Any, iteration_range: IterationRange = None) -> NDArray[Any]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X, iteration_range
            As for ``XGBModel.predict``.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Each leaf's number among the nodes of its tree. For a model of one tree, the shape is (n_rows,).
        """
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
        """Get the fitted model as a ``Booster``, which also gives SHAP values and shows the trees.

        Returns
        -------
        Booster
            The model itself, not a copy.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If neither ``fit`` nor ``load_model`` has been called.
        """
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
        """Get each evaluation set's scores, round by round.

        Returns
        -------
        dict
            The scores, as ``result[set name][metric name][round]``.

        Raises
        ------
        ValueError
            If ``fit`` had neither an ``eval_set`` nor a ``validation_fraction``.

        Examples
        --------
        >>> from hornbeam import XGBRegressor
        >>> from sklearn.datasets import load_diabetes
        >>> model = XGBRegressor(n_estimators=5, validation_fraction=0.2).fit(*load_diabetes(return_X_y=True))
        >>> len(model.evals_result()["validation_0"]["rmse"])
        5
        """
        if not hasattr(self, "evals_result_"):
            raise ValueError("there are no scores, since fit had no eval_set and no validation_fraction")
        return self.evals_result_

    @property
    def n_features_in_(self) -> int:
        """The number of features that the model was trained on."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The features' names. It exists only if the columns had names."""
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
        """Each feature's share of the importance that ``importance_type`` names. The shares add up to 1."""
        return importance_shares(self.get_booster(), self.importance_type or "gain")

    @property
    def intercept_(self) -> NDArray[np.float32]:
        """The base score of each output."""
        return self.get_booster()._model.base_score.copy()

    # Files, and XGBoost's estimators

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Save the model, its parameters and any class labels in XGBoost's file format.

        Functions and callbacks among the parameters are not saved. XGBoost's estimator of the same class loads the file
        too, but its classifier predicts positions in ``classes_`` rather than the labels.

        Parameters
        ----------
        fname : str or path
            The file to write. A name that ends in ".json" gives JSON, and one in ".ubj" its smaller binary form.

        Examples
        --------
        >>> import tempfile
        >>> from hornbeam import XGBRegressor
        >>> model = XGBRegressor(max_depth=2).fit([[1], [2], [3], [4]], [10, 20, 30, 40])
        >>> loaded = XGBRegressor()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save_model(f"{folder}/model.json")
        ...     loaded.load_model(f"{folder}/model.json")
        >>> loaded.max_depth
        2
        """
        booster = self.get_booster().copy()
        booster.set_attr(**{ESTIMATOR_ATTRIBUTE: json.dumps({"_estimator_type": self._kind})})
        settings = {name: getattr(self, name, None) for name in _SAVED}
        settings["num_boost_round"] = self.get_num_boosting_rounds()
        booster._model.metadata.estimator_settings = {
            name: np.asarray(value).item() for name, value in settings.items() if value is not None
        }
        booster.save_model(fname)

    def load_model(self, fname: ModelSource) -> None:
        """Load a model and its parameters into this estimator, which is then fitted.

        An estimator that is not fitted yet keeps the parameters that you gave it, except those that belong to the
        objective. See ``save_model`` for an example.

        Parameters
        ----------
        fname : str, path, bytes, Booster or estimator
            A model file, its contents, or a model in memory. It may be Hornbeam's or XGBoost's.

        Raises
        ------
        TypeError
            If another kind of estimator saved the model, as when a regressor is given a classifier's file.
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
        """Export the model to ONNX, so that ONNX Runtime can score it without Hornbeam.

        It needs the extra ``onnx``. ``Booster.to_onnx`` describes the inputs.

        Returns
        -------
        onnx.ModelProto
            The rounds that ``predict`` uses. A classifier's outputs are those of ``predict`` and ``predict_proba``.
        """
        if getattr(self, "_keeps_raw_scores", False):
            raise ValueError(
                "this classifier comes from XGBoost's pickle, so it compares raw scores with 0.5, whereas ONNX "
                "would compare probabilities; get_booster().to_onnx() exports the scores"
            )
        return to_onnx(as_booster(self)._model, self._kind == "classifier")

    def to_xgboost(self) -> Any:
        """Convert this fitted estimator to XGBoost's class of the same name. XGBoost must be installed.

        Returns
        -------
        xgboost.XGBModel
            A fitted estimator with this model and these parameters, except any functions and callbacks.

        Raises
        ------
        ValueError
            If XGBoost would predict differently with this model.
        """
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


@with_shared_entries(XGBModel)
class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    """Gradient-boosted trees that predict one or several numeric targets.

    It is a scikit-learn estimator, so it works in pipelines and searches. It has XGBoost's defaults, which usually
    need tuning: start with ``learning_rate``, ``max_depth`` and early stopping. ``AutoRegressor`` needs no tuning.

    All arguments are given by keyword, and are checked by ``fit``. Those that are left out have the default shown here.

    Parameters
    ----------
    objective : str or callable, default="reg:squarederror"
        The loss that training minimises. "reg:absoluteerror" aims at medians, "count:poisson" suits counts, and
        "reg:tweedie" suits amounts that are often 0. A function of your own takes ``(y_true, margins)``, and returns
        the loss's gradients and hessians. A margin is the model's raw score.
    **kwargs
        As for ``XGBModel``.

    Examples
    --------
    >>> from hornbeam import XGBRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = XGBRegressor(n_estimators=100, learning_rate=0.05, max_depth=2).fit(X[:350], y[:350])
    >>> round(model.score(X[350:], y[350:]), 1)
    0.5
    """

    __module__ = "hornbeam"
    _kind = "regressor"
    _xgboost_class = "XGBRegressor"

    def __init__(
        self, *, objective: ObjectiveArgument = "reg:squarederror", **kwargs: Unpack[EstimatorKeywords]
    ) -> None:
        # Editors that use Jedi follow **kwargs to find the keywords, and without the cast they look in the mixin.
        cast(XGBModel, super()).__init__(objective=objective, **kwargs)  # type: ignore[misc]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R², the share of the target's variance that the predictions explain.

        Under the objective "reg:normal", the predicted mean is scored.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The true values. Each of several targets is scored on the rows that have its label, if there are two or
            more.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts. By default all count equally.

        Returns
        -------
        float
            R², averaged over the targets. Perfect predictions score 1, and always predicting the mean scores 0.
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
