"""The classifier."""

from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin

from hornbeam.api.booster import Booster
from hornbeam.api.docstrings import with_entries_of
from hornbeam.learner.objectives.base import LearningTask
from hornbeam.learner.objectives.registry import OBJECTIVES, as_probabilities, task_of
from hornbeam.model.classes import Classes
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.sklearn import labels
from hornbeam.sklearn.docstrings import with_shared_entries
from hornbeam.sklearn.from_xgboost import applies_sigmoid, is_xgboosts, takes_scores_for_probabilities
from hornbeam.sklearn.keywords import EstimatorKeywords
from hornbeam.sklearn.model import EncodedLabels, IterationRange, ObjectiveArgument, XGBModel

_FOR_MANY_CLASSES = {"logloss": "mlogloss", "error": "merror"}


@with_shared_entries(XGBModel)
class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """Gradient-boosted trees that predict one of two or more classes.

    The labels may be text, whole numbers or booleans, and ``predict`` returns the same labels. If a row can have
    several labels at once, pass a column of zeros and ones for each.

    It is a scikit-learn estimator, so it works in pipelines and searches. It has XGBoost's defaults, which usually
    need tuning: start with ``learning_rate``, ``max_depth`` and early stopping. ``AutoClassifier`` needs no tuning.

    All arguments are given by keyword, and are checked by ``fit``. Those that are left out have the default shown here.

    Parameters
    ----------
    objective : str or callable, default="binary:logistic"
        The loss that training minimises. With more than two classes, "multi:softprob" is used unless you name
        "multi:softmax". A function of your own takes ``(y_true, margins)``, and returns the loss's gradients and
        hessians. Its ``y_true`` holds positions in ``classes_``, and a margin is the model's raw score.
    **kwargs
        As for ``XGBModel``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the columns that ``predict_proba`` returns.
    n_classes_ : int
        The number of classes.

    Examples
    --------
    >>> from hornbeam import XGBClassifier
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris()
    >>> species = iris.target_names[iris.target]
    >>> model = XGBClassifier(n_estimators=20, max_depth=3).fit(iris.data, species)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2]]).tolist()
    ['setosa']
    """

    __module__ = "hornbeam"
    _kind = "classifier"
    _xgboost_class = "XGBClassifier"
    _keeps_raw_scores = False  # whether raw scores stand for probabilities, as they did in the XGBoost that pickled it
    _applies_sigmoid = False  # whether predict_proba, but not predict, then applies the sigmoid to them

    def __init__(
        self, *, objective: ObjectiveArgument = "binary:logistic", **kwargs: Unpack[EstimatorKeywords]
    ) -> None:
        # Editors that use Jedi follow **kwargs to find the keywords, and without the cast they look in the mixin.
        cast(XGBModel, super()).__init__(objective=objective, **kwargs)  # type: ignore[misc]

    def __setstate__(self, state: dict[str, Any]) -> None:
        XGBModel.__setstate__(self, state)
        if is_xgboosts(state) and self.__sklearn_is_fitted__():
            # A calibrator or a stacked model in the same pickle was fitted to XGBoost's numbers.
            objective = self._booster._model.objective
            self._keeps_raw_scores = takes_scores_for_probabilities(objective)
            self._applies_sigmoid = applies_sigmoid(objective, getattr(self._booster, "_xgboost_version", []))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode_labels(self, y: Any, objective: str | None, earlier: Booster | None) -> EncodedLabels:
        given = labels.as_labels(y)
        classes = labels.find_classes(given)
        if (reducer := current_reducer()).size > 1:
            found = reducer.merge(classes.array.tolist(), lambda left, right: sorted({*left, *right}))
            classes = Classes.from_array(np.array(found, object if classes.array.dtype.kind == "O" else None))
        if earlier is not None:  # a batch may lack some classes
            known = labels.classes_of(earlier._model)
            if earlier._model.metadata.classes is not None or len(classes) != len(known):
                classes = known
        if not len(classes):
            raise ValueError("the data is empty: y has no rows")
        if len(classes) == 1:
            raise ValueError(
                f"a classifier needs more than one class, but all {len(given)} rows, "
                f"from row 0 on, have the label {classes.array.item(0)!r}"
            )
        objective = objective or "binary:logistic"
        names_multiclass = task_of(objective) is LearningTask.MULTICLASS
        is_multiclass = given.ndim == 1 and (len(classes) > 2 or names_multiclass)
        if is_multiclass and not names_multiclass:
            objective = "multi:softprob"
        return EncodedLabels(
            labels.positions(given, classes),
            {"objective": objective, "num_class": len(classes) if is_multiclass else None},
            lambda other: labels.positions(labels.as_labels(other), classes),
            classes,
            _FOR_MANY_CLASSES if is_multiclass else {many: two for two, many in _FOR_MANY_CLASSES.items()},
        )

    def _set_booster(self, booster: Booster) -> None:
        self.classes_ = labels.classes_of(booster._model).array.copy()
        self.n_classes_ = len(self.classes_)
        self._keeps_raw_scores = False
        self._applies_sigmoid = False
        super()._set_booster(booster)

    @with_entries_of(XGBModel.predict)
    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> NDArray[Any]:
        """Predict the most likely label of each row.

        Parameters
        ----------
        X, output_margin, validate_features, base_margin, iteration_range
            As for ``XGBModel.predict``.

        Returns
        -------
        ndarray of shape (n_rows,)
            A label from ``classes_`` for each row, or a column of zeros and ones for each of several labels. With
            ``output_margin``, it holds margins, in a column for each class if there are more than two.

        Examples
        --------
        >>> from hornbeam import XGBClassifier
        >>> model = XGBClassifier().fit([[age] for age in range(40)], ["child"] * 18 + ["adult"] * 22)
        >>> model.predict([[5], [30]]).tolist()
        ['child', 'adult']
        """
        if output_margin:
            return self._predict_values(X, True, validate_features, base_margin, iteration_range)
        probabilities = self._output_probabilities(X, validate_features, base_margin, iteration_range)
        if probabilities.ndim == 1:
            return self.classes_.take(probabilities > 0.5)
        if self._booster._model.n_classes:
            return self.classes_.take(probabilities.argmax(axis=1))
        return (probabilities > 0.5).astype(np.int64)

    @with_entries_of(XGBModel.predict)
    def predict_proba(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> NDArray[Any]:
        """Predict each row's probability of belonging to each class.

        Parameters
        ----------
        X, validate_features, base_margin, iteration_range
            As for ``XGBModel.predict``.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, with the columns in the order of ``classes_``.

        Examples
        --------
        >>> from hornbeam import XGBClassifier
        >>> model = XGBClassifier().fit([[age] for age in range(40)], ["child"] * 18 + ["adult"] * 22)
        >>> model.classes_.tolist()
        ['adult', 'child']
        >>> print(model.predict_proba([[30]]).round(1))
        [[1. 0.]]
        """
        probabilities = self._output_probabilities(X, validate_features, base_margin, iteration_range)
        if self._applies_sigmoid:
            probabilities = expit(probabilities)
        if probabilities.ndim == 2:
            return probabilities
        both = np.empty((len(probabilities), 2), probabilities.dtype)
        both[:, 0] = 1 - probabilities
        both[:, 1] = probabilities
        return both

    def _output_probabilities(self, X: Any, by_name: bool, base_margin: Any, rounds: IterationRange) -> NDArray[Any]:
        """A probability for each of the model's outputs, whatever its objective predicts."""
        objective = OBJECTIVES[self.get_booster()._model.objective]
        from_margins = objective.predicts_classes and objective.task is LearningTask.MULTICLASS
        values = self._predict_values(X, from_margins, by_name, base_margin, rounds)
        if self._keeps_raw_scores:
            return values
        return np.asarray(softmax(values, axis=1)) if from_margins else as_probabilities(objective.name, values)

    def to_xgboost(self) -> Any:
        """Convert this fitted classifier to XGBoost's class of the same name. XGBoost must be installed.

        Returns
        -------
        xgboost.XGBClassifier
            A fitted classifier with this model and these parameters, except any functions and callbacks.

        Raises
        ------
        ValueError
            If XGBoost would predict differently with this model, as it does for labels other than 0, 1, 2 and so on.
        """
        advice = "get_booster().to_xgboost() gives the bare model"
        if OBJECTIVES[objective := self.get_booster()._model.objective].predicts_scores():
            raise ValueError(f"XGBoost's classifier takes the margins of {objective} for probabilities; {advice}")
        if self.classes_.tolist() != list(range(self.n_classes_)):
            raise ValueError(
                f"XGBoost's classifier would predict 0, 1, ... for the labels {self.classes_.tolist()!r:.120}; "
                f"{advice}, whose outputs follow classes_"
            )
        return super().to_xgboost()
