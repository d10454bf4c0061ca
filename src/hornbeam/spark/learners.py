"""The scikit-learn estimators that the tasks fit."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster
from hornbeam.distributed.estimator import DistributedEstimator
from hornbeam.distributed.job import TrainingOutput
from hornbeam.distributed.local_data import LocalData
from hornbeam.errors import refuse_labels
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.sklearn import XGBClassifier, XGBRanker, XGBRegressor
from hornbeam.sklearn.fit_arguments import FitOptions
from hornbeam.sklearn.model import EncodedLabels
from hornbeam.spark.columns import VALIDATION, Columns

_MOST_ABSENT_CLASSES = 100


class Learner(DistributedEstimator):
    def fit_batches(
        self,
        columns: Columns,
        names: list[str] | None,
        cache_prefix: str | None,
        settings: Mapping[str, Any],
        batches: Iterable[Any],
    ) -> TrainingOutput:
        """The scores are those of the training rows, then those of any validation rows."""
        n_sets = 2 if VALIDATION in columns.fields else 1
        data_sets = [LocalData({"feature_names": names}, cache_prefix) for _ in range(n_sets)]
        with ExitStack() as stack:
            for local in data_sets:
                stack.enter_context(local.filling())
            for batch in batches:
                for local, rows in zip(data_sets, columns.split(batch), strict=True):
                    if rows.num_rows:
                        local.append(columns.read(rows))
        if n_sets > 1 and not current_reducer().any(data_sets[1].n_rows):
            raise ValueError(f"the validation column {columns.fields[VALIDATION]!r} is true in no row")
        return self._fit_local(range(n_sets), FitOptions(**settings), data_sets)

    def _name_of_set(self, number: int) -> str:
        return ("training", "validation", "held_out")[number]


class Regressor(Learner, XGBRegressor):
    pass


class Ranker(Learner, XGBRanker):
    pass


class Classifier(Learner, XGBClassifier):
    """Spark's evaluators take a label for a position among the probabilities, so the classes are 0 to the highest."""

    def _encode_labels(self, y: Any, objective: str | None, earlier: Booster | None) -> EncodedLabels:
        if y.ndim != 1:
            raise ValueError("SparkXGBClassifier needs one label for each row, not an array or a vector")
        y = y.astype(np.float64)
        is_class = np.isfinite(y) & (y >= 0) & (y == np.floor(y))
        refuse_labels("SparkXGBClassifier", y[None], ~is_class[None], "0, 1, 2, ..., as StringIndexer gives")
        present = current_reducer().merge(np.unique(y), np.union1d)
        n_classes = int(present[-1]) + 1
        if n_classes - len(present) > _MOST_ABSENT_CLASSES:
            raise ValueError(
                f"the label {n_classes - 1} asks for {n_classes} classes, but only {len(present)} occur; "
                "number them from 0, as StringIndexer does"
            )
        encoded = super()._encode_labels(np.arange(n_classes), objective, earlier)
        return replace(encoded, label=encoded.encode(y))
