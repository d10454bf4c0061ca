"""A table split for training and scoring, in the form in which a user would hold it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Problem:
    features: Any
    """A float32 array, a CSR matrix, or a pandas or polars frame."""

    labels: NDArray[np.float32]
    held_out_features: Any
    held_out_labels: NDArray[np.float32]
    n_classes: int
    """0 for regression."""

    parameters: dict[str, Any] = field(default_factory=lambda: {"max_depth": 6})
    """Those of XGBoost's that are particular to this case."""

    @classmethod
    def split(cls, features: Any, labels: NDArray[Any], n_classes: int) -> Self:
        """Hold out a random fifth of the rows."""
        order = np.random.default_rng(0).permutation(len(labels))
        held_out, kept = np.split(order, [len(labels) // 5])
        labels = labels.astype(np.float32)
        return cls(take(features, kept), labels[kept], take(features, held_out), labels[held_out], n_classes)

    def with_parameters(self, **parameters: Any) -> Self:
        return replace(self, parameters=self.parameters | parameters)

    def converted(self, convert: Callable[[Any], Any]) -> Self:
        """The same problem with its features in another form."""
        return replace(self, features=convert(self.features), held_out_features=convert(self.held_out_features))

    def head(self, n_rows: int) -> Self:
        rows = np.arange(min(n_rows, len(self.labels)))
        return replace(self, features=take(self.features, rows), labels=self.labels[rows])

    def describe(self) -> str:
        task = f"{self.n_classes} classes, log loss" if self.n_classes else "regression, RMSE"
        parameters = ", ".join(f"{name} {value}" for name, value in self.parameters.items())
        return "{:,} x {:,}, {}, {}".format(*self.features.shape, parameters, task)

    def loss(self, predictions: NDArray[Any]) -> float:
        """RMSE or log loss on the held-out rows. No library's own metric is trusted."""
        predictions, labels = np.asarray(predictions, np.float64), self.held_out_labels
        shape = (len(labels), self.n_classes) if self.n_classes > 2 else labels.shape
        if predictions.shape != shape:
            raise ValueError(f"predictions have shape {predictions.shape}, not {shape}")
        if not self.n_classes:
            return float(np.sqrt(np.mean((predictions - labels) ** 2)))
        if self.n_classes == 2:
            predictions = np.column_stack([1 - predictions, predictions])
        return float(-np.mean(np.log(np.maximum(predictions[np.arange(len(labels)), labels.astype(int)], 1e-15))))


def take(features: Any, rows: NDArray[np.int64]) -> Any:
    return features.iloc[rows].reset_index(drop=True) if hasattr(features, "iloc") else features[rows]
