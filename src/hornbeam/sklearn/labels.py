"""Checks a classifier's ``y``, and keeps its classes in the model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import TrainingCallback
from hornbeam.data.gpu_arrays import to_host
from hornbeam.model.classes import Classes
from hornbeam.model.model import Model


def as_labels(y: Any) -> NDArray[Any]:
    """A label for each row or, for several labels to a row, a column of zeros and ones for each."""
    labels = np.asarray(y.toarray() if hasattr(y, "toarray") else to_host(y))
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy makes text of a list's NaN too
        objects = np.array(y, object)
        _refuse(objects, objects != labels, "holds text, but is missing or of another type")
    if np.ma.is_masked(y):
        _refuse(labels, np.ma.getmaskarray(y), "is masked")
    if labels.ndim == 2 and labels.shape[1] > 1:
        _refuse(labels, (labels != 0) & (labels != 1), "has several columns, so it takes only 0 and 1, but differs")
        return labels
    if labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind == "O" and not all(isinstance(label, str) for label in set(labels.tolist())):
        labels = _of_one_type(labels)
    if labels.dtype.kind in "fMm":
        _refuse(labels, ~np.isfinite(labels), "is missing (NaN) or infinite")
    if labels.dtype.kind == "f":
        _refuse(labels, labels != np.floor(labels), "is continuous, as for XGBRegressor: it has a fraction")
    return labels


def _of_one_type(labels: NDArray[np.object_]) -> NDArray[Any]:
    """Objects that are all numbers, as numbers."""
    is_text = np.array([isinstance(label, str) for label in labels])
    if is_text.any():
        _refuse(labels, ~is_text, "holds text, but is missing or of another type")
    is_number = np.array([isinstance(label, int | float | np.number | np.bool_) for label in labels])
    _refuse(labels, ~is_number, "is missing, or neither text nor a number,")
    return np.array(labels.tolist())


def _refuse(labels: NDArray[Any], bad: NDArray[np.bool_], fault: str) -> None:
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        raise ValueError(
            f"y {fault} in {np.count_nonzero(bad)} of {bad.size} entries; "
            f"the first is {labels.item(place)!r}, at row {place[0]}"
        )


def find_classes(labels: NDArray[Any]) -> Classes:
    """The distinct labels in order or, for several columns of labels, the numbers of the columns."""
    return Classes.fit(np.arange(labels.shape[1]) if labels.ndim == 2 else labels)


def positions(labels: NDArray[Any], classes: Classes) -> NDArray[np.float32]:
    """Each label's position among the classes. Several columns of zeros and ones stay as they are."""
    if labels.ndim == 2:
        return labels.astype(np.float32)
    found = classes.encode(labels)
    _refuse(labels, found < 0, f"is not one of the model's classes, {classes.array.tolist()!r:.120},")
    return found.astype(np.float32)


class StoreClasses(TrainingCallback):
    """Stores the labels before the first round, so that checkpoints and an interrupted model have them too."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes

    def before_training(self, model: Booster) -> Booster:
        model._model.metadata.classes = self._classes
        return model


def classes_of(model: Model) -> Classes:
    """A classifier's labels, which are 0, 1, ... unless the model records others."""
    return model.metadata.classes or Classes.from_array(np.arange(max(model.forest.n_outputs, 2)))
