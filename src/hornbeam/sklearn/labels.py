"""Between a classifier's labels and the positions 0, 1, ... that its trees learn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import TrainingCallback
from hornbeam.data.gpu_arrays import to_host
from hornbeam.model.model import Model

_CLASSES = "classes"  # among a model's extras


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


def find_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels in order, or the numbers of the columns."""
    if labels.ndim == 2:
        return np.arange(labels.shape[1])
    return np.array(sorted(set(labels.tolist())), object) if labels.dtype.kind == "O" else np.unique(labels)


def positions(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.float32]:
    """Each label's position among the classes."""
    if labels.ndim == 2:
        return labels.astype(np.float32)
    if labels.dtype.kind in "OUST" or classes.dtype.kind in "OUST":
        position_of = {label: position for position, label in enumerate(classes.tolist())}
        found = np.array([position_of.get(label, -1) for label in labels.tolist()], np.float32)
    else:
        places = np.searchsorted(classes[:-1], labels)
        found = np.where(classes[places] == labels, places, -1).astype(np.float32)
    _refuse(labels, found < 0, f"is not one of the model's classes, {classes.tolist()!r:.120},")
    return found


def store_classes(model: Model, classes: NDArray[Any]) -> None:
    """Put the labels where a file keeps them."""
    plain = classes.astype(str) if classes.dtype.kind in "MST" else classes
    plain = plain.astype(np.int64) if classes.dtype.kind == "m" else plain
    model.extras[_CLASSES] = {"labels": plain.tolist(), "type": "O" if classes.dtype.kind == "T" else classes.dtype.str}


class ClassNamer(TrainingCallback):
    """Stores the labels before the first round, so that checkpoints and an interrupted model have them too."""

    def __init__(self, classes: NDArray[Any]) -> None:
        self._classes = classes

    def before_training(self, model: Booster) -> Booster:
        store_classes(model.model, self._classes)
        return model


def has_classes(model: Model) -> bool:
    return _CLASSES in model.extras


def stored_classes(model: Model) -> NDArray[Any]:
    """A model's labels, which are 0, 1, ... unless a classifier has stored others."""
    numbers = np.arange(max(model.forest.n_outputs, 2))
    if not has_classes(model):
        return numbers
    try:
        entry = model.extras[_CLASSES]
        return np.array(entry["labels"], entry["type"]).reshape(numbers.shape)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"the model has a damaged list of its {len(numbers)} classes ({error!r})") from error
