"""The label encoder: between a classifier's labels and the positions 0, 1, ... that its trees learn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Label = str | int | float | bool


@dataclass(frozen=True)
class Classes:
    """A classifier's labels, in the order of its probabilities."""

    labels: tuple[Label, ...]
    """As a model file holds them: dates and bytes are text, and durations are integers."""

    dtype: str | None = None
    """The NumPy type of the array that they came from. Labels that were read from a table have none."""

    @classmethod
    def from_array(cls, classes: NDArray[Any]) -> Self:
        """From labels that are distinct and in order already."""
        kind = classes.dtype.kind
        plain = classes.astype(str) if kind in "MST" else classes.astype(np.int64) if kind == "m" else classes
        return cls(tuple(plain.tolist()), "O" if kind == "T" else classes.dtype.str)

    @classmethod
    def fit(cls, labels: NDArray[Any]) -> Self:
        """The distinct values among (rows,) labels, in ascending order."""
        if labels.dtype.kind == "O":  # a set is much faster than sorting Python objects
            return cls.from_array(np.array(sorted(set(labels.tolist())), object))
        return cls.from_array(np.unique(labels))

    @cached_property
    def array(self) -> NDArray[Any]:
        """The labels in their own type, as an estimator's ``classes_``."""
        return np.array(self.labels, self.dtype)

    def __len__(self) -> int:
        return len(self.labels)

    def tolist(self) -> list[Label]:
        """The labels for a table or a display: numbers, booleans or text."""
        return list(self.labels) if self.array.dtype.kind != "m" else self.array.astype(str).tolist()

    def encode(self, labels: NDArray[Any]) -> NDArray[np.intp]:
        """Each label's position among the classes, or -1 if it is none of them."""
        classes = self.array
        if labels.dtype.kind in "OUST" or classes.dtype.kind in "OUST":
            position_of = {label: position for position, label in enumerate(classes.tolist())}
            return np.array([position_of.get(label, -1) for label in labels.tolist()], np.intp)
        positions = np.searchsorted(classes[:-1], labels)
        return np.where(classes[positions] == labels, positions, -1)
