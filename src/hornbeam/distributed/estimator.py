"""An estimator's ``fit`` on one worker."""

from collections.abc import Mapping, Sequence
from typing import Any

from hornbeam.api.matrix import DMatrix
from hornbeam.api.training.folds import hold_out
from hornbeam.distributed.collective import empty_matrix
from hornbeam.distributed.job import TrainingOutput
from hornbeam.distributed.local_data import LocalData
from hornbeam.sklearn.model import Target, XGBModel
from hornbeam.sklearn.sets import Fields

FIT_SETTINGS = ("verbose", "xgb_model", "feature_weights", "eval_metric", "early_stopping_rounds", "callbacks")
"""The arguments of ``fit`` that are not data."""


class DistributedEstimator(XGBModel):
    """A base, to be listed before an estimator, that makes it fit on one worker's ``LocalData``."""

    def _fit_local(
        self, watched: Sequence[int], settings: Mapping[str, Any], data_sets: Sequence[LocalData]
    ) -> TrainingOutput:
        """Train on the first data set, and score those at the positions ``watched``."""
        labels = [local.take_labels() for local in data_sets]
        data = {"X": list(zip(data_sets, labels, strict=True)), "y": labels[0], "eval_set": watched or None}
        XGBModel._fit(self, dict.fromkeys(FIT_SETTINGS) | dict(settings) | data)
        return TrainingOutput(self.get_booster(), getattr(self, "evals_result_", {}))

    def _matrices(self, arguments: Mapping[str, Any], target: Target, values: Fields) -> tuple[DMatrix, list[DMatrix]]:
        options = {"missing": self.missing, "feature_types": self.feature_types}
        (own, _), *others = arguments["X"]
        feature_weights = self._setting("feature_weights", arguments)
        matrices = [own.take_matrix(label=target.label, feature_weights=feature_weights, **options)]
        matrices += [local.take_matrix(label=target.encode(labels), **options) for local, labels in others]
        kept = matrices[0]
        watched = [matrices[position] for position in arguments["eval_set"] or ()]
        if self.validation_fraction is None:
            return kept, watched
        if not kept.num_row():
            return empty_matrix(), [*watched, empty_matrix()]
        kept, held = hold_out(kept, self.validation_fraction, values.get("seed", 0), target.classes is not None)
        return kept, [*watched, held]
