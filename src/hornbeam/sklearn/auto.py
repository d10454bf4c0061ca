"""Estimators that need no settings. They read a frame as ``hornbeam train`` reads a file, and train by its recipe."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import issparse, vstack
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from hornbeam.api.booster import Booster, ModelSource
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix import DMatrix
from hornbeam.api.onnx.export import to_onnx
from hornbeam.api.prediction import has_no_rows, model_table
from hornbeam.automl.any_model import as_table_model
from hornbeam.automl.dataset import followed_by, naming_validation
from hornbeam.automl.exposure import remember_roles, with_log_link
from hornbeam.automl.fitting import check_one_output, task_parameters
from hornbeam.automl.intervals import intervals
from hornbeam.automl.model import TableModel
from hornbeam.automl.recipe import Budget, train_by_recipe
from hornbeam.automl.roles import RoleNames, Roles, read_roles
from hornbeam.automl.scores import class_probabilities
from hornbeam.automl.target import TargetColumn, check_class_count
from hornbeam.data.derived.computing import derived_values
from hornbeam.data.info import read_floats
from hornbeam.data.inputs.conform import find_columns
from hornbeam.data.inputs.frames import check_same_order, open_frame
from hornbeam.data.inputs.tables import to_model_table
from hornbeam.data.schema import ReadingRules
from hornbeam.errors import settings_as
from hornbeam.io.cells import new_reading
from hornbeam.io.columns import as_frame
from hornbeam.io.formats import read_source
from hornbeam.io.source import ReadOptions, one_or_several
from hornbeam.io.table import fit_and_read
from hornbeam.learner.objectives.registry import as_probabilities
from hornbeam.learner.params.parse import read_params
from hornbeam.runtime.parallel.team import team
from hornbeam.sklearn.docstrings import with_shared_entries
from hornbeam.sklearn.labels import as_labels, classes_of, find_classes, positions
from hornbeam.sklearn.missing_labels import r2_of_known_labels
from hornbeam.sklearn.model import XGBModel, XGBRegressor, importance_shares

_NOT_FOR_THE_TREES = ("effort", "time_limit", "reading", "weight", "exposure", "group", "time")
_Pair = tuple[Any, NDArray[Any]]  # features and labels
_ARRAYS = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}


class _Auto(BaseEstimator):  # type: ignore[misc]
    """All that the two estimators share: reading a frame, training, importances and files."""

    # An estimator that was pickled before these arguments existed has no values of its own.
    effort = "default"
    time_limit: float | None = None
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None
    objective: str | None = None
    tweedie_variance_power: float | None = None
    quantile_alpha: float | None = None
    monotone_constraints: Any = None
    interaction_constraints: Any = None

    def __init__(
        self,
        *,
        effort: str = "default",
        time_limit: float | None = None,
        eval_metric: str | None = None,
        weight: str | None = None,
        group: str | None = None,
        time: str | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        reading: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.effort = effort
        self.time_limit = time_limit
        self.eval_metric = eval_metric
        self.weight = weight
        self.group = group
        self.time = time
        self.monotone_constraints = monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.reading = reading
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = inputs.categorical = True
        return tags

    def _fit(
        self, X: Any, labels: NDArray[Any], target: TargetColumn, sample_weight: Any, validation: _Pair | None
    ) -> Booster:
        began = time.monotonic()
        budget = Budget(self.effort, self.time_limit)
        settings = {name: value for name, value in self.get_params().items() if name not in _NOT_FOR_THE_TREES}
        settings = {name: value for name, value in settings.items() if value is not None}
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = check_random_state(self.random_state).randint(2**31)
        names = RoleNames(self.weight, self.exposure, self.group, self.time)
        if self.weight is not None and sample_weight is not None:
            raise ValueError(f"weight={self.weight!r} and sample_weight are the same thing; give one")
        is_frame = open_frame(X) is not None
        read = self._read_frames if is_frame else self._read_arrays
        features, roles = read(X, validation and validation[0], names)
        weights = sample_weight if roles.weights is None else roles.weights
        if validation is not None:
            labels, weights = _with_validation_rows(labels, weights, validation[1], roles)
        matrix = DMatrix(features, labels, weight=weights, nthread=self.n_jobs)
        if roles.exposures is None:
            params = task_parameters(settings, target)
        else:
            params = with_log_link(settings, np.asarray(matrix._data.info.label))
        check_one_output(read_params(params))
        booster = remember_roles(train_by_recipe(params, matrix, budget.left_since(began), roles=roles).booster, roles)
        return TableModel(booster, target).described() if is_frame else booster

    def _read_arrays(self, X: Any, validation: Any, names: RoleNames) -> tuple[Any, Roles]:
        """The rows of ``X``, and then any of the validation set."""
        for role, name in names.given().items():
            raise ValueError(f"{role}={name!r} names a column, so X must be a frame")
        self.notes_: list[str] = []
        array = validate_data(self, X, **_ARRAYS)
        if validation is None:
            return array, Roles()
        with naming_validation():
            extra = validate_data(self, validation, reset=False, **_ARRAYS)
        joined = vstack([array, extra], "csr") if issparse(array) or issparse(extra) else np.vstack([array, extra])
        return joined, Roles().followed_by(Roles(), array.shape[0], extra.shape[0])

    def _read_frames(self, X: Any, validation: Any, names: RoleNames) -> tuple[Any, Roles]:
        """The features and the roles of ``X``, and then any of the validation set."""
        options = self._options(case="keep")
        chosen = self.reading or {}
        with settings_as("reading"):
            source = read_source(X, options)
            reading = new_reading(options)
            names = names.found_in(source)
            drop = [*one_or_several(chosen.get("drop", ())), *names.not_features()]
            prose = Budget(self.effort).reads_prose
            features = fit_and_read(source, names.keeping_time(options), reading, drop, chosen.get("text", ()), prose)
        roles = read_roles(source, names, options, reading)
        self.notes_ = list(source.notes)
        if not features.schema.n_features:
            raise ValueError(" ".join(["X has no column to learn from.", *self.notes_]))
        self._name_features(source.frame.columns)
        if validation is None:
            return features, roles
        with naming_validation(), settings_as("reading"):
            if open_frame(validation) is None:
                raise ValueError("X must be a frame, as it is in training")
            extra = read_source(validation, options)
            reading = new_reading(options)
            extra_roles = read_roles(extra, names.found_in(extra), options, reading, roles)
            joined = followed_by(features, extra, reading)
        return joined, roles.followed_by(extra_roles, features.n_rows, extra.frame.height)

    def _name_features(self, names: list[str]) -> None:
        self.feature_names_in_ = np.array(names, object)
        self.n_features_in_ = len(names)

    def _options(self, **defaults: Any) -> ReadOptions:
        given = {name: value for name, value in (self.reading or {}).items() if name not in ("drop", "text")}
        return ReadOptions(**defaults | given)

    def _set_booster(self, booster: Booster) -> Self:
        self.booster_ = booster
        return self

    def get_booster(self) -> Booster:
        """Get the fitted model as a ``Booster``, which also gives SHAP values and shows the trees.

        Returns
        -------
        Booster
            The model itself, not a copy. It reads a raw frame by the same rules as this estimator.
        """
        if not hasattr(self, "booster_"):  # the check itself takes a tenth as long as predicting a row
            check_is_fitted(self, "booster_")
        return self.booster_

    def features(self, X: Any) -> Any:
        """Convert rows to the features that the trees split on.

        You need this only to score the saved model with another library, such as XGBoost or treelite, which neither
        reads raw columns by Hornbeam's rules nor computes derived features.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows, in the form that ``predict`` takes.

        Returns
        -------
        polars.DataFrame or array
            For a frame, the model's columns, with their text parsed and their labels as the model spells them. Any
            derived features follow the columns, and are named by their formulas.
        """
        model = self.get_booster()._model
        is_frame = open_frame(X) is not None and model.schema.names is not None
        rows = self._rows(X)
        if model.derived is None:
            return as_frame(rows) if is_frame else rows
        with team(self.n_jobs) as threads:
            derived = derived_values(to_model_table(rows, model.schema), model.derived, threads)
        if not is_frame:
            return np.hstack([rows.toarray() if issparse(rows) else rows, derived.T])
        names = (model.tree_schema.names or ())[model.schema.n_features :]
        return as_frame(replace(rows, texts={})).hstack(
            pl.DataFrame(dict(zip(names, derived, strict=True)), nan_to_null=True)
        )

    def _as_array(self, X: Any) -> Any:
        """An array has all the columns that ``fit`` was given, of which the model may use only some."""
        used = self.get_booster().feature_names
        array = validate_data(self, X, reset=False, ensure_min_samples=0, **_ARRAYS)
        if used is None or used == self.feature_names_in_.tolist():
            return array
        return array[:, find_columns(self.feature_names_in_.tolist(), used)]

    def _rows(self, X: Any) -> Any:
        """What the booster is to predict. A frame is read here, so that ``reading`` has a say, as flags do."""
        schema = self.get_booster()._model.schema
        if open_frame(X) is None or schema.names is None:
            return self._as_array(X)
        if not self.reading or has_no_rows(X):
            return model_table(self.booster_._model, X, None, by_name=True)
        options = self._options()
        with settings_as("reading"):
            table = to_model_table(X, options.applied_to(schema), reading=new_reading(options))
        return replace(table, schema=schema)

    def _values(self, X: Any) -> NDArray[Any]:
        return self.get_booster().inplace_predict(self._rows(X))

    @property
    def feature_importances_(self) -> NDArray[np.float32]:
        """Each column's share of the total gain. A column that was left out has 0."""
        shares = importance_shares(self.get_booster(), "total_gain")
        if (names := self.booster_.feature_names) is None:
            return shares
        share_of = dict(zip(names, shares, strict=True))
        return np.array([share_of.get(name, 0) for name in self.feature_names_in_], np.float32)

    @with_entries_of(XGBModel.save_model)
    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Save the model as one file in XGBoost's format, which ``load_model`` and ``hornbeam predict`` read.

        Parameters
        ----------
        fname
            As for ``XGBModel.save_model``.
        """
        self.get_booster().save_model(fname)

    def to_onnx(self) -> Any:
        """Export the model to ONNX, so that ONNX Runtime can score it without Hornbeam.

        It needs the extra ``onnx``. ``Booster.to_onnx`` describes the inputs.

        Returns
        -------
        onnx.ModelProto
            The model. A classifier's outputs are the labels, and then the probabilities.
        """
        return to_onnx(self.get_booster()._model, is_classifier(self))

    def load_model(self, fname: ModelSource) -> Self:
        """Load a model that ``save_model`` or ``hornbeam train`` wrote into this estimator, which is then fitted.

        Parameters
        ----------
        fname : str, path, bytes, Booster or estimator
            A model file, its contents, or a model in memory.

        Returns
        -------
        self
            This estimator.

        Raises
        ------
        ValueError
            If a regressor is given a classifier's model, or the reverse.
        """
        booster = Booster({"n_jobs": self.n_jobs}, model_file=fname)
        booster.set_param({"device": self.device})
        if bool(as_table_model(booster).target.classes) != is_classifier(self):
            raise ValueError(f"{type(self).__name__} cannot load a model with the objective {booster._model.objective}")
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = booster.num_features()
        if booster.feature_names:
            self._name_features(booster.feature_names)
        return self._set_booster(booster)


@with_entries_of(XGBModel)
class AutoRegressor(RegressorMixin, _Auto):  # type: ignore[misc]
    """A regression model that needs no tuning, and gives prediction intervals.

    It takes a frame as it is. Text becomes categories, dates and numbers that are written as text are parsed, and
    identifiers are left out. It then derives features, trains a few kinds of boosted trees under cross-validation, and
    blends them into one model.

    Parameters
    ----------
    effort : {"fast", "default", "best"}, default="default"
        How much time to spend on accuracy. "fast" is for a first look. It derives no features, so XGBoost and treelite
        can score its file. "best" takes several times as long as "default", and its model predicts more slowly.
    time_limit : float, optional
        Stops training after about this many seconds, and keeps what was finished by then. By default there is no limit.
    eval_metric : str, optional
        The metric by which validation chooses the rounds and the blend. Under "mae" the model aims at medians rather
        than means. By default it is the objective's own metric, which is "rmse" for the squared error.
    target_transform : {"none", "log"}, optional
        "log" fits the trees to ``log(y + target_shift)``, which suits a skewed target. Predictions stay on the scale of
        ``y``. The default is "none".
    target_shift : float, default=0.0
        The number that is added to ``y`` before its logarithm is taken. The sum must be above 0 in every row.
    objective : str, optional
        The loss that training minimises, such as "count:poisson". By default it is the squared error or, with an
        ``exposure``, the Poisson loss for counts and the Tweedie loss for amounts.
    tweedie_variance_power : float, optional
        For the objective "reg:tweedie", a number from 1 (like Poisson) up to but not including 2 (like gamma). The
        default is 1.5.
    quantile_alpha : float, optional
        For the objective "reg:quantileerror", the quantile to predict, such as 0.9.
    exposure : str, optional
        The name of a column to which the target is in proportion, such as the years for which a policy ran. ``predict``
        reads that column too, and returns the expected total.
    weight : str, optional
        The name of a column that says how much each row counts, in place of ``sample_weight``. It is not a feature.
    group : str, optional
        The name of a column such as a customer's id. Rows with the same value are held out together, so validation
        measures the model on new groups. It is not a feature.
    time : str, optional
        The name of a column of dates or numbers. Validation then predicts later rows from earlier ones. It cannot be
        given together with ``group``.
    monotone_constraints : dict, optional
        Makes predictions move in one direction as a column grows: with ``{"age": 1}`` they never fall, and with -1 they
        never rise.
    interaction_constraints : list of lists of str, optional
        The groups of columns that may act together. By default any columns may.
    reading : dict, optional
        How to read a frame, by the names of the command line's flags. For example, ``{"text": ["zip"]}`` reads a column
        as categories, ``{"drop": ["name"]}`` leaves one out, and ``{"keep": ["id"]}`` keeps an identifier.
    random_state : int or RandomState, default=0
        The seed for the folds and the samples.
    n_jobs
        As for ``XGBModel``.
    device : str, optional
        Where to train and predict: "cpu", or "cuda" for a GPU. The default is "cpu".

    Attributes
    ----------
    notes_ : list of str
        What ``fit`` noticed while it read the frame, such as which columns it left out and why.
    booster_ : Booster
        The fitted model.
    n_features_in_ : int
        The number of columns that ``fit`` was given.
    feature_names_in_ : ndarray of shape (n_features,)
        The columns' names. It exists only if they had names.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the total gain. A column that was left out has 0.

    Examples
    --------
    >>> from hornbeam import AutoRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = AutoRegressor(effort="fast").fit(X[:350], y[:350])
    >>> model.score(X[350:], y[350:]) > 0.4
    True
    >>> lower, upper = model.predict_interval(X[350:], coverage=0.9).T
    """

    __module__ = "hornbeam"  # the name by which pickles find the class

    def __init__(
        self,
        *,
        effort: str = "default",
        time_limit: float | None = None,
        eval_metric: str | None = None,
        target_transform: str | None = None,
        target_shift: float = 0.0,
        objective: str | None = None,
        tweedie_variance_power: float | None = None,
        quantile_alpha: float | None = None,
        exposure: str | None = None,
        weight: str | None = None,
        group: str | None = None,
        time: str | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        reading: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(
            effort=effort,
            time_limit=time_limit,
            eval_metric=eval_metric,
            weight=weight,
            group=group,
            time=time,
            monotone_constraints=monotone_constraints,
            interaction_constraints=interaction_constraints,
            reading=reading,
            random_state=random_state,
            n_jobs=n_jobs,
            device=device,
        )
        self.target_transform = target_transform
        self.target_shift = target_shift
        self.objective = objective
        self.tweedie_variance_power = tweedie_variance_power
        self.quantile_alpha = quantile_alpha
        self.exposure = exposure

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None) -> Self:
        """Read the table, train several models under validation, and blend them.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_rows, n_features)
            The features, and any columns that the constructor names, such as ``weight``. A frame needs no preparation.
            Arrays and sparse matrices are taken as they are.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target. Among several targets, NaN marks a missing label.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts. Only the proportions between the weights matter.
        eval_set : list of one (X, y) pair, optional
            Your own validation set, which takes the place of cross-validation. The model is not trained on it.

        Returns
        -------
        self
            This estimator, fitted.
        """
        check_same_order(X, y=y, sample_weight=sample_weight)
        labels = _regression_labels(y)
        if labels.ndim > 1 and self.exposure is not None:
            raise ValueError(f"exposure takes one target, and y has {labels.shape[1]}; fit a model to each")
        _refuse_marked_targets(labels, self._options().missing)
        validation = _validation_pair(eval_set, _regression_labels)
        return self._set_booster(self._fit(X, labels, TargetColumn(_name(y)), sample_weight, validation))

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the target of each row.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_rows, n_features)
            The rows to predict, in the form that ``fit`` was given. A frame's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            The predictions. If the model has an ``exposure``, each is the total for that row's exposure.
        """
        return self._values(X)

    @with_entries_of(XGBRegressor.score)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R², the share of the target's variance that the predictions explain.

        Parameters
        ----------
        X, y, sample_weight
            As for ``XGBRegressor.score``.

        Returns
        -------
        float
            R², averaged over the targets. Perfect predictions score 1, and always predicting the mean scores 0.
        """
        return r2_of_known_labels(y, self.predict(X), sample_weight)

    @with_entries_of(predict)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """Predict a range in which each row's target is likely to lie.

        The ranges come from the errors that validation found on rows with similar predictions. A model of several
        targets has no intervals.

        Parameters
        ----------
        X
            As for ``AutoRegressor.predict``.
        coverage : float, default=0.9
            The share of new rows whose targets should fall inside their intervals. It holds over many rows like the
            training rows, and not for each subgroup. The most is 0.995, and less with under 400 training rows.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper end of each row's interval.

        Examples
        --------
        >>> import numpy as np
        >>> from hornbeam import AutoRegressor
        >>> random = np.random.default_rng(0)
        >>> X = random.uniform(size=(1500, 1))
        >>> y = 10 * X[:, 0] + random.normal(size=1500)
        >>> model = AutoRegressor(effort="fast").fit(X[:500], y[:500])
        >>> lower, upper = model.predict_interval(X[500:], coverage=0.9).T
        >>> print(np.mean((lower <= y[500:]) & (y[500:] <= upper)).round(1))
        0.9
        """
        booster = self.get_booster()
        features = self._rows(X)
        return intervals(booster._model, features, booster.inplace_predict(features), coverage)


@with_shared_entries(AutoRegressor)
class AutoClassifier(ClassifierMixin, _Auto):  # type: ignore[misc]
    """A classifier for two or more classes that needs no tuning.

    It takes a frame as it is. Text becomes categories, dates and numbers that are written as text are parsed, and
    identifiers are left out. It then derives features, trains a few kinds of boosted trees under cross-validation, and
    blends them into one model.

    Parameters
    ----------
    effort, time_limit
        As for ``AutoRegressor``.
    eval_metric : str, optional
        The metric by which validation judges the models, such as "auc". By default it is the log loss.
    weight, group, time, monotone_constraints, interaction_constraints, reading, random_state, n_jobs, device
        As for ``AutoRegressor``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns that ``predict_proba`` returns.

    Examples
    --------
    >>> import pandas as pd
    >>> from hornbeam import AutoClassifier
    >>> customers = pd.DataFrame({"plan": ["basic", "plus", "pro"] * 40, "age": [25, 35, 45, 55] * 30})
    >>> outcomes = ["left", "stayed", "stayed"] * 40
    >>> model = AutoClassifier(effort="fast").fit(customers, outcomes)
    >>> model.predict(pd.DataFrame({"plan": ["basic", "pro"], "age": [30, 30]})).tolist()
    ['left', 'stayed']
    """

    __module__ = "hornbeam"

    @with_entries_of(AutoRegressor.fit)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None) -> Self:
        """Read the table, train several models under validation, and blend them.

        Parameters
        ----------
        X
            As for ``AutoRegressor.fit``.
        y : array-like of shape (n_rows,)
            Each row's class, as text, a whole number or a boolean.
        sample_weight, eval_set
            As for ``AutoRegressor.fit``.

        Returns
        -------
        self
            This estimator, fitted.
        """
        check_same_order(X, y=y, sample_weight=sample_weight)
        labels = as_labels(y)
        if labels.ndim > 1:
            raise ValueError(f"y has {labels.shape[1]} columns, and AutoClassifier takes one; see XGBClassifier")
        classes = find_classes(labels)
        check_class_count(_name(y), len(classes), len(labels), "use AutoRegressor")
        target = TargetColumn(_name(y), classes.tolist())
        validation = _validation_pair(eval_set, lambda given: positions(as_labels(given), classes))
        booster = self._fit(X, positions(labels, classes), target, sample_weight, validation)
        booster._model.metadata.classes = classes
        return self._set_booster(booster)

    def _set_booster(self, booster: Booster) -> Self:
        self.classes_ = classes_of(booster._model).array.copy()
        return super()._set_booster(booster)

    @with_entries_of(AutoRegressor.predict)
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Predict each row's probability of belonging to each class.

        Parameters
        ----------
        X
            As for ``AutoRegressor.predict``.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, with the columns in the order of ``classes_``.
        """
        return class_probabilities(as_probabilities(self.get_booster()._model.objective, self._values(X)))

    @with_entries_of(AutoRegressor.predict)
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most likely label of each row.

        Parameters
        ----------
        X
            As for ``AutoRegressor.predict``.

        Returns
        -------
        ndarray of shape (n_rows,)
            A label from ``classes_`` for each row.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


def _regression_labels(y: Any) -> NDArray[Any]:
    values = np.asarray(y)
    labels: NDArray[Any] = values if values.ndim == 2 and values.shape[1] > 1 else column_or_1d(y, warn=True)
    return labels


def _refuse_marked_targets(labels: NDArray[Any], markers: Sequence[str]) -> None:
    """Refuse a target that holds a marker of missing values, such as -200, far outside its other values.

    A marker of 0, or one within reach of those values, is taken to be meant for the features alone.
    """
    if labels.dtype.kind not in "iuf":
        return
    for marker in ReadingRules(markers=tuple(markers)).numeric_markers:
        is_marked = labels == marker
        others = labels[~is_marked & ~np.isnan(labels)].astype(np.float64)
        if marker and is_marked.any() and others.size and np.abs(others - marker).min() > others.std() > 0:
            raise ValueError(
                f"y is {marker:g} in {np.count_nonzero(is_marked):,} rows, which reading declares missing; "
                "leave those rows out, or with several targets put NaN there"
            )


def _validation_pair(eval_set: Any, read_labels: Callable[[Any], NDArray[Any]]) -> _Pair | None:
    if eval_set is None:
        return None
    pair = eval_set[0] if isinstance(eval_set, list | tuple) and len(eval_set) == 1 else None
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise ValueError("eval_set must be a list of one pair, as in eval_set=[(X_valid, y_valid)]")
    with naming_validation():
        check_same_order(pair[0], y=pair[1])
        return pair[0], read_labels(pair[1])


def _with_validation_rows(
    labels: NDArray[Any], weights: Any, validation_labels: NDArray[Any], roles: Roles
) -> tuple[NDArray[Any], Any]:
    """The labels and weights of all rows. Without a column of weights, the validation rows count equally."""
    assert roles.own_split is not None
    for name, given, rows in zip(("y", "eval_set's y"), (labels, validation_labels), roles.own_split, strict=True):
        if len(given) != len(rows):
            raise ValueError(f"{name} has {len(given):,} entries, but its X has {len(rows):,} rows")
    if weights is not None and roles.weights is None:
        weights = np.pad(read_floats("sample_weight", weights), (0, len(validation_labels)), "mean")
    return np.concatenate([labels, validation_labels]), weights


def _name(y: Any) -> str:
    return str(getattr(y, "name", None) or "y")
