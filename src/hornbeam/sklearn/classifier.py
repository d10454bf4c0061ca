"""The classifier."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from hornbeam.api.booster import Booster
from hornbeam.learner.objectives.base import LearningTask
from hornbeam.learner.objectives.registry import OBJECTIVES, as_probabilities, task_of
from hornbeam.model.classes import Classes
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.sklearn import labels
from hornbeam.sklearn.docstrings import with_parameters
from hornbeam.sklearn.model import EncodedLabels, IterationRange, XGBModel

_FOR_MANY_CLASSES = {"logloss": "mlogloss", "error": "merror"}


@with_parameters("binary:logistic")
class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """Boosted trees for two or more classes with any labels, or for several columns of zeros and ones.

    More than two classes are trained with "multi:softprob", unless ``objective`` is "multi:softmax".

    {parameters}
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of ``predict_proba``'s columns.
    n_classes_ : int
        Their number.

    Examples
    --------
    >>> model = XGBClassifier(n_estimators=200, max_depth=4).fit(frame, answers)
    >>> model.predict_proba(new_frame)  # a column for each of model.classes_
    """

    __module__ = "hornbeam"
    _kind = "classifier"
    _xgboost_class = "XGBClassifier"

    def __init__(self, *, objective: str | Callable[..., Any] | None = "binary:logistic", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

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
        super()._set_booster(booster)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> NDArray[Any]:
        """Each row's likeliest label, or its margins. The arguments are as in ``XGBModel.predict``."""
        if output_margin:
            return self._predict_values(X, True, validate_features, base_margin, iteration_range)
        probabilities = self._output_probabilities(X, validate_features, base_margin, iteration_range)
        if probabilities.ndim == 1:
            return self.classes_.take(probabilities > 0.5)
        if self._booster._model.n_classes:
            return self.classes_.take(probabilities.argmax(axis=1))
        return (probabilities > 0.5).astype(np.int64)

    def predict_proba(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> NDArray[Any]:
        """Probabilities, with a column for each of ``classes_``. The arguments are as in ``XGBModel.predict``."""
        probabilities = self._output_probabilities(X, validate_features, base_margin, iteration_range)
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
        return np.asarray(softmax(values, axis=1)) if from_margins else as_probabilities(objective.name, values)

    def to_xgboost(self) -> Any:
        """XGBoost's classifier with this model. One that would predict differently is refused."""
        advice = "get_booster().to_xgboost() gives the bare model"
        if OBJECTIVES[objective := self.get_booster()._model.objective].predicts_scores():
            raise ValueError(f"XGBoost's classifier takes the margins of {objective} for probabilities; {advice}")
        if self.classes_.tolist() != list(range(self.n_classes_)):
            raise ValueError(
                f"XGBoost's classifier would predict 0, 1, ... for the labels {self.classes_.tolist()!r:.120}; "
                f"{advice}, whose outputs follow classes_"
            )
        return super().to_xgboost()
