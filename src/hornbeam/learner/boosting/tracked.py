"""A training or evaluation set during boosting: its labels, and margins that are kept up to date."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hornbeam.data.derived.computing import with_derived
from hornbeam.data.inputs.conform import conform
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.sources import BatchSource
from hornbeam.data.table import Table
from hornbeam.errors import unsupported
from hornbeam.learner.backends.choice import backend_for
from hornbeam.learner.boosting.start import base_margins, checked_labels, less_offset
from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.metrics.elementwise import ElementwiseMetric
from hornbeam.learner.objectives.base import Floats, InverseLink
from hornbeam.learner.objectives.missing_labels import has_missing_labels
from hornbeam.learner.params.parse import Params
from hornbeam.model.model import Model
from hornbeam.model.prediction.running_margins import RunningMargins, StreamedMargins
from hornbeam.runtime.parallel.team import Team, team


class TrackedSet:
    """``margins``, (outputs, rows), holds the sum of the forest's first ``n_trees`` trees.

    It has no reference to the matrix, so that the user can free one that is no longer scored.
    """

    def __init__(self, model: Model, params: Params, matrix: MatrixData, labels: Floats | None = None) -> None:
        """``labels`` saves checking them again, if the caller has."""
        if model.exposure_name is not None:
            raise ValueError(
                f"a model with the exposure {model.exposure_name!r} cannot be trained on or evaluated here; "
                "fit it again, or score its predictions"
            )
        forest = model.forest
        info = matrix.info
        if labels is None:
            labels = checked_labels(info, params.objective, forest.n_outputs)
        groups = info.group_starts, info.group_order
        offset = params.objective.label_offset(forest.offset)
        self.targets = EvaluationLabels(less_offset(labels, offset), info.row_weights, offset, *groups, params.reducer)
        self.margins = np.empty((forest.n_outputs, info.n_rows), np.float32)
        given = base_margins(model, info.base_margin)
        self.margins[:] = forest.intercept[:, None] if given is None else given
        self.n_trees = 0
        self._model = model
        self._objective = params.objective
        self._nthread = params.nthread
        self._info = info
        self._schema = matrix.schema
        self._backend = backend_for(params.device)
        self._running: RunningMargins | None = None
        self._link: InverseLink | None = None
        self._scorers: dict[str, Scorer] = {}

    def describes(self, matrix: MatrixData) -> bool:
        """Whether this was made from the matrix, and nothing has been set on it since."""
        return matrix.info is self._info and matrix.schema is self._schema

    def margin_updater(self, matrix: MatrixData) -> RunningMargins:
        """What adds trees to the margins. Making it checks that the matrix's features suit the model."""
        if self._running is None:
            self._running = self._running_margins(matrix, self.margins)
        return self._running

    def _running_margins(self, matrix: MatrixData, margins: Floats) -> RunningMargins:
        source = matrix.source
        schema = self._model.schema
        if not isinstance(source, BatchSource):
            return self._backend.running_margins(self.tree_inputs(conform(source.table(), schema)), margins)

        def read() -> Iterator[Table]:
            return map(self.tree_inputs, source.conformed_blocks(schema))

        next(read())  # refuses features that do not suit the model
        return StreamedMargins(read, source.new_store, margins)

    def tree_inputs(self, table: Table) -> Table:
        """A table that conforms to the model, with the derived features of the model that is trained on, if any."""
        if self._model.derived is None:
            return table
        with team(self._nthread) as threads:
            return with_derived(table, self._model.derived, self._model.forest.precise, threads)

    def catch_up(self, matrix: MatrixData, threads: Team) -> None:
        """Add the trees that are not yet in the margins."""
        forest = self._model.forest
        if self.n_trees < len(forest.trees):
            self.margin_updater(matrix).add(forest.trees[self.n_trees :], forest.precise, threads)
            self.n_trees = len(forest.trees)

    def bind(self, metrics: tuple[Metric, ...]) -> list[Scorer]:
        """Get ready to score, which fails if the labels do not suit a metric."""
        for metric in metrics:
            if metric.name not in self._scorers:
                self._scorers[metric.name] = self._bind(metric)
        return [self._scorers[metric.name] for metric in metrics]

    def _bind(self, metric: Metric) -> Scorer:
        targets = self.targets
        if not isinstance(metric, ElementwiseMetric) and has_missing_labels(targets.labels, targets.reducer):
            raise unsupported(f"{metric.name} where some labels are missing; choose an eval_metric such as rmse")
        if not self._objective.predicts_variance:
            return metric.bind(self._predictions_for(metric), targets)
        offset = None if targets.offset is None else targets.offset[:1]
        of_mean = replace(targets, labels=targets.labels[:1], offset=offset)
        return metric.bind(self.margins if metric.takes_variance else self.margins[:1], of_mean)

    def _predictions_for(self, metric: Metric) -> Floats:
        objective = self._objective
        if objective.inverse_link_kernel is None or (objective.predicts_margins and not metric.needs_probabilities):
            return self.margins
        self._link = self._link or objective.bind_inverse_link(
            objective.inverse_link_kernel, self.margins, self.targets.offset
        )
        return self._link.outputs

    def score(self, metrics: tuple[Metric, ...], threads: Team) -> list[float]:
        """Each metric's value for the margins as they are."""
        scorers = self.bind(metrics)
        if self._link is not None:
            self._link.run(threads)
        return [scorer(threads) for scorer in scorers]
