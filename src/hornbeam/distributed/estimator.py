"""An estimator's ``fit`` on one worker."""

from collections.abc import Mapping, Sequence
from typing import Any

from hornbeam.api.matrix import DMatrix
from hornbeam.api.training.folds import hold_out
from hornbeam.distributed.collective import empty_matrix
from hornbeam.distributed.job import TrainingOutput
from hornbeam.distributed.local_data import LocalData
from hornbeam.sklearn.fit_arguments import Fields, FitOptions
from hornbeam.sklearn.model import EncodedLabels, XGBModel


class DistributedEstimator(XGBModel):
    """A base, to be listed before an estimator, that makes it fit on one worker's ``LocalData``."""

    def _fit_local(self, watched: Sequence[int], options: FitOptions, data_sets: Sequence[LocalData]) -> TrainingOutput:
        """Train on the first data set, and score those at the positions ``watched``."""
        sets = [{"data": local, "label": local.take_labels()} for local in data_sets]
        XGBModel._fit(self, sets[0], [sets[position] for position in watched], options)
        return TrainingOutput(self.get_booster(), getattr(self, "evals_result_", {}))

    def _matrices(
        self,
        training: Fields,
        evaluation: list[Fields],
        options: FitOptions,
        encoded: EncodedLabels,
        values: Mapping[str, Any],
    ) -> tuple[DMatrix, list[DMatrix]]:
        shared = {"missing": self.missing, "feature_types": self.feature_types}
        feature_weights = self._setting("feature_weights", options)
        kept = training["data"].take_matrix(label=encoded.label, feature_weights=feature_weights, **shared)
        matrices = {id(training): kept}  # a data set gives up its rows once, but may be listed several times
        for other in evaluation:
            if id(other) not in matrices:
                matrices[id(other)] = other["data"].take_matrix(label=encoded.encode(other["label"]), **shared)
        watched = [matrices[id(other)] for other in evaluation]
        if self.validation_fraction is None:
            return kept, watched
        if not kept.num_row():
            return empty_matrix(), [*watched, empty_matrix()]
        stratify = encoded.classes is not None
        take_rows = training["data"].take_rows
        kept, held = hold_out(kept, self.validation_fraction, values.get("seed", 0), stratify, take_rows)
        return kept, [*watched, held]
