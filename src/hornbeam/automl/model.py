"""A booster together with the name and the classes of its target. How it reads a table is in its own schema."""

import os
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from numpy.typing import NDArray

from hornbeam.api.booster import Booster
from hornbeam.automl.scores import class_probabilities
from hornbeam.automl.target import TargetColumn
from hornbeam.errors import setting
from hornbeam.learner.objectives.registry import as_probabilities
from hornbeam.learner.params.readers import number
from hornbeam.model.classes import Classes
from hornbeam.model.formats.rules import rules_of_format_1

_THRESHOLD = number("from 0 to 1", lambda value: 0 <= value <= 1)


@dataclass(frozen=True)
class TableModel:
    """A booster together with its target, so that it predicts values or class labels. ``tune`` gives one as ``model``.

    Attributes
    ----------
    booster : Booster
        The model itself.
    target : TargetColumn
        The column that it predicts. Its ``name`` is the column's, and its ``classes`` are the labels in the order of
        the probabilities. A regression has no classes.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> model = hornbeam.tune(patients, "target", rounds=5, log=None).model
    >>> model.target.name
    'target'
    >>> model.predict(patients.head(3)).shape
    (3, 1)
    >>> model.save("diabetes.json")
    """

    __module__ = "hornbeam"  # the name by which pickles find the class

    booster: Booster
    target: TargetColumn

    def described(self) -> Booster:
        """Record the target's name and classes in the booster, so that its files and displays have them.

        Returns
        -------
        Booster
            This model's own ``booster``, not a copy.
        """
        metadata = self.booster._model.metadata
        metadata.target_name = self.target.name
        metadata.target_notation = self.target.notation
        labels = list(self.target.classes)
        if metadata.classes is None or metadata.classes.tolist() != labels:  # an estimator's have their type too
            metadata.classes = Classes(tuple(labels)) if labels else None
        return self.booster

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the model, with its target's name and classes, in a file that ``predict_file`` and ``Booster`` read.

        Parameters
        ----------
        path : path
            The file to write. It is JSON if the name ends in ``.json``, and otherwise UBJSON.
        """
        self.described().save_model(path)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the booster, whose model file has the target."""
        return {"booster": TableModel(self.booster.copy(), self.target).described()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from Hornbeam 0.2.0 or earlier held the target, and the rules for reading, beside the booster."""
        vars(self).update(booster=state["booster"], target=state.get("target") or stored_target(state["booster"]))
        if "options" in state:
            options = {name: list(getattr(state["options"], name)) for name in ("missing", "not_missing")}
            rules = rules_of_format_1(options | {"case": state["options"].case})
            self.booster._model.schema = replace(self.booster._model.schema, rules=rules)

    def check_predicts(self, probabilities: bool, threshold: float | None = None) -> None:
        """Raise the ``ValueError`` that ``predict`` would raise for these arguments, before any rows are read.

        Parameters
        ----------
        probabilities : bool
            Whether probabilities are wanted, which needs a classification.
        threshold : float, optional
            A threshold from 0 to 1, which needs a model of two classes.
        """
        if threshold is not None:
            _THRESHOLD("threshold", threshold)
            if len(self.target.classes) != 2:
                raise ValueError(f"{setting('threshold')} needs a model of two classes")
        if probabilities and not self.target.classes:
            raise ValueError(
                f"{setting('probabilities', True)} needs a classification model, and this one is for regression"
            )

    def values(self, features: Any) -> NDArray[Any]:
        """Predict as numbers, without class labels.

        Parameters
        ----------
        features : frame or array
            The rows to predict, as ``predict`` takes them.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            A regression's predictions, the probability of the second of two classes, or the probabilities of more
            classes.
        """
        predictions = self.booster.inplace_predict(features)
        return as_probabilities(self.booster._model.objective, predictions) if self.target.classes else predictions

    def predict(self, features: Any, probabilities: bool = False, threshold: float | None = None) -> pl.DataFrame:
        """Predict a value or a class label for each row.

        Parameters
        ----------
        features : frame or array
            The rows to predict. A frame's columns are matched by name, and any others are ignored.
        probabilities : bool, default=False
            Whether to give each class's probability too.
        threshold : float, optional
            For two classes, the probability from which the second is predicted. By default, the likelier class is.

        Returns
        -------
        polars.DataFrame
            The column ``prediction`` and, on request, a column ``probability_<label>`` for each class.

        Raises
        ------
        ValueError
            If a regression is asked for ``probabilities``, or if there is a ``threshold`` and the model does not have
            two classes.

        Examples
        --------
        >>> import hornbeam
        >>> from sklearn.datasets import load_diabetes
        >>> patients = load_diabetes(as_frame=True).frame
        >>> patients["target"] = patients["target"].gt(140).map({True: "severe", False: "mild"})
        >>> model = hornbeam.tune(patients, "target", rounds=5, log=None).model
        >>> model.predict(patients, probabilities=True).columns
        ['prediction', 'probability_mild', 'probability_severe']
        """
        classes = self.target.classes
        self.check_predicts(probabilities, threshold)
        predictions = self.values(features)
        if not classes:
            return pl.DataFrame({"prediction": predictions})
        by_class = class_probabilities(predictions)
        chosen = by_class.argmax(axis=1) if threshold is None else (by_class[:, 1] >= threshold).astype(int)
        columns = {"prediction": pl.Series(classes).gather(chosen)}
        if probabilities:
            columns |= {f"probability_{label}": pl.Series(by_class[:, i]) for i, label in enumerate(classes)}
        return pl.DataFrame(columns)


def stored_target(booster: Booster) -> TargetColumn | None:
    """The target of a model that was trained on a raw table."""
    metadata = booster._model.metadata
    if metadata.target_name is None:
        return None
    labels = [] if metadata.classes is None else metadata.classes.tolist()
    return TargetColumn(metadata.target_name, labels, metadata.target_notation)
