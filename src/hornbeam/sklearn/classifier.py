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
from hornbeam.sklearn.fitted import Rounds
from hornbeam.sklearn.model import Target, XGBModel

_FOR_MANY_CLASSES = {"logloss": "mlogloss", "error": "merror"}


class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """Boosted trees for two or more classes with any labels, or for several columns of zeros and ones.

        model = XGBClassifier(n_estimators=200, max_depth=4).fit(frame, ["yes", "no", ...])
        model.predict_proba(new_frame)  # a column for each of model.classes_

    More than two classes are trained with "multi:softprob", unless ``objective`` is "multi:softmax".
    """

    _kind = "classifier"
    _xgboost_class = "XGBClassifier"

    def __init__(self, *, objective: str | Callable[..., Any] | None = "binary:logistic", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _target(self, y: Any, objective: str | None, earlier: Booster | None) -> Target:
        given = labels.as_labels(y)
        classes = labels.find_classes(given)
        if (reducer := current_reducer()).size > 1:
            found = reducer.merge(classes.array.tolist(), lambda left, right: sorted({*left, *right}))
            classes = Classes.from_array(np.array(found, object if classes.array.dtype.kind == "O" else None))
        if earlier is not None:  # a batch may lack some classes
            known = labels.classes_of(earlier._model)
            if earlier._model.metadata.classes is not None or len(classes) != len(known):
                classes = known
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
        return Target(
            labels.positions(given, classes),
            {"objective": objective, "num_class": len(classes) if is_multiclass else None},
            lambda other: labels.positions(labels.as_labels(other), classes),
            classes,
            _FOR_MANY_CLASSES if is_multiclass else {many: two for two, many in _FOR_MANY_CLASSES.items()},
        )

    def _adopt(self, booster: Booster) -> None:
        self.classes_ = labels.classes_of(booster._model).array.copy()
        self.n_classes_ = len(self.classes_)
        super()._adopt(booster)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> NDArray[Any]:
        """Each row's likeliest label, or its margins."""
        if output_margin:
            return self._values(X, True, validate_features, base_margin, iteration_range)
        chances = self._chances(X, validate_features, base_margin, iteration_range)
        if chances.ndim == 1:
            return self.classes_.take(chances > 0.5)
        if self._booster._model.n_classes:
            return self.classes_.take(chances.argmax(axis=1))
        return (chances > 0.5).astype(np.int64)

    def predict_proba(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: Rounds = None
    ) -> NDArray[Any]:
        """Probabilities, with a column for each of ``classes_``."""
        chances = self._chances(X, validate_features, base_margin, iteration_range)
        if chances.ndim == 2:
            return chances
        both = np.empty((len(chances), 2), chances.dtype)
        both[:, 0], both[:, 1] = 1 - chances, chances
        return both

    def _chances(self, X: Any, by_name: bool, base_margin: Any, rounds: Rounds) -> NDArray[Any]:
        """A probability for each of the model's outputs, whatever its objective predicts."""
        objective = OBJECTIVES[self.get_booster()._model.objective]
        from_margins = objective.predicts_classes and objective.task is LearningTask.MULTICLASS
        values = self._values(X, from_margins, by_name, base_margin, rounds)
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
