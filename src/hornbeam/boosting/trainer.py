"""All that one round of boosting hands to the next."""

from contextlib import ExitStack
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from hornbeam.boosting.cluster import check_same_trees, check_supported, match_fields
from hornbeam.boosting.custom import CustomObjective, stand_in_labels, whole_margins
from hornbeam.boosting.methods import make_grower
from hornbeam.boosting.refit import Refitter, count_splits
from hornbeam.boosting.start import NEEDS_BASE_MARGIN, checked_labels, new_model
from hornbeam.boosting.tracked import TrackedSet
from hornbeam.data.inputs.conform import find_columns
from hornbeam.data.parts.workers import shared_extension, shared_schema
from hornbeam.data.schema import Schema
from hornbeam.dmatrix import DMatrix
from hornbeam.forest.ceilings import note_ceilings
from hornbeam.forest.forest import Forest
from hornbeam.forest.limits import check_round_size
from hornbeam.forest.model import ZEROS_APART, Model
from hornbeam.forest.tree import Tree
from hornbeam.grow.grower import Lines
from hornbeam.grow.settings import TreeSettings
from hornbeam.objectives.base import Targets, weighted_mean
from hornbeam.params.parse import Params, default_metric
from hornbeam.processors.choice import processor_for
from hornbeam.processors.worker import WorkerProcessor
from hornbeam.runtime.reducer import Reducer
from hornbeam.runtime.team import Team, team

_DIVERGED = "training has diverged; lower learning_rate, or raise reg_lambda or min_child_weight"


class Trainer:
    """Adds rounds to ``model``, which it makes if it is given none. It has a team until it is closed.

    Only the tree settings may change from round to round: other parameters need a new trainer.
    """

    _set_kind: type[TrackedSet] = TrackedSet

    def __init__(
        self, model: Model | None, params: Params, matrix: DMatrix, custom: CustomObjective | None, threads: Team | None
    ) -> None:
        """It borrows a team, unless ``threads`` lends it one."""
        check_supported(params)
        reducer = params.reducer
        match_fields(matrix, reducer)
        n_outputs = model.forest.n_outputs if model else params.num_target
        labels = stand_in_labels(matrix, params, n_outputs) if custom else None
        self._ignores_labels = labels is not None
        if labels is not None:
            params = replace(params, boost_from_average=False)
        else:
            labels = checked_labels(matrix.info, params.objective, n_outputs)
        check_round_size(n_outputs or params.objective.n_outputs or len(labels), params.num_parallel_tree or 1)
        if model is None:
            if not self._ignores_labels:
                params.objective.check_learnable(labels)
            model = new_model(_first_schema(matrix, reducer), labels, matrix.info.row_weights, params)
            if custom and params.base_score is None and params.boost_from_average:
                model = custom.choose_start(model, params.objective)
        self.model, self.training_set, self._params = model, self._set_kind(model, params, matrix, labels), params
        self._tracked = WeakKeyDictionary({matrix: self.training_set})
        self._processor = processor_for(params.device) if reducer.size == 1 else WorkerProcessor(reducer)
        self._borrowed = ExitStack()
        self._threads = threads or self._borrowed.enter_context(team(params.nthread))
        self._bin(matrix)
        self.training_set.catch_up(matrix, self._threads)
        margins, truth = self.training_set.margins, self.training_set.truth
        groups = matrix.info.group_starts, matrix.info.group_order
        targets = Targets(
            truth.labels, truth.weights, *groups, model.objective_block, truth.offset, params.tree.min_child_weight
        )
        self._gradients = self._processor.gradients(params.objective, margins, targets)
        self._lines = Lines(self._gradients.gradients, self._gradients.hessians, self._gradients.margins)
        self._refitter: Refitter | None = None
        if truth.weights is not None and not model.forest.trees and not custom:
            self._check_weights(weighted_mean(truth.weights[None], None, reducer).item(), params.tree.min_child_weight)
        if matrix.info.base_margin is not None:
            model.extras[NEEDS_BASE_MARGIN] = True
        may_overshoot = params.tree.learning_rate > 1 and not custom and not default_metric(params.objective).maximize
        self._first_loss = self._loss() if may_overshoot else None

    def _bin(self, matrix: DMatrix) -> None:
        """Bin the features, and bring the model to the levels and the precision that they need."""
        model, reducer = self.model, self._params.reducer
        schema = model.schema
        if reducer.size > 1:
            schema = shared_extension(schema, matrix.table, reducer)
        elif not matrix.is_fitted_to(schema):
            schema = matrix.extended(schema)
        self._grower, binned = make_grower(matrix, schema, self._params, self._processor, self._threads)
        model.forest.adopt(model.schema, binned.schema)
        model.schema, self._precise = binned.schema, binned.cuts.precise
        model.forest.make_precise(self._precise)
        note_ceilings(model, binned.cuts)
        self._split_counts = count_splits(binned)
        is_forced = self._params.tree_method == "exact" and self._params.default_direction != "learn"
        has_zeros = matrix._table.sparse is not None and not schema.absent_is_missing and schema.missing != 0
        if reducer.any(has_zeros) and (is_forced or binned.has_missing):
            model.extras[ZEROS_APART] = True
        weights, names = matrix.info.feature_weights, matrix.schema.names
        if weights is not None and names and schema.names:  # the model may have its columns in another order
            weights = weights[find_columns(names, schema.names)]
        if weights is not None and reducer.size > 1:  # a worker without rows does not know that order
            weights = next(each for n_rows, each in reducer.gather((matrix.num_row(), weights)) if n_rows)
        self._grower.feature_weights = weights

    def _check_weights(self, mean_weight: float, min_child_weight: float) -> None:
        """Refuse weights whose scale alone rules out every split."""
        if mean_weight < 1:
            self._gradients.compute(self._threads, 0, self._params.tree.seed)
            cover = float(self._params.reducer.total(self._gradients.hessians.sum(axis=1, dtype=np.float64)).max())
            if cover < 2 * min_child_weight <= cover / mean_weight:
                raise ValueError(
                    f"the weights are too small for min_child_weight={min_child_weight:g}: the hessians add up "
                    f"to {cover:.3g}, so no split is possible; divide the weights by their mean ({mean_weight:.3g}), "
                    "or lower min_child_weight and reg_lambda in proportion"
                )

    def add_round(self, settings: TreeSettings, custom: CustomObjective | None) -> None:
        """Grow the trees of each output. After an error the model is whole, but this trainer is spent."""
        self._find_gradients(custom, settings.seed)
        if custom is not None:
            self._refitter = None  # its leaves are Newton steps, whatever objective the parameters name
        elif self._gradients.line_search and not self._refitter:
            margins, schema = self.training_set.margins, self.model.schema
            self._refitter = Refitter(
                self._gradients, margins, schema, self._split_counts, self._processor, self._threads
            )
        trees = self._new_trees(settings)
        if self._params.reducer.size > 1:
            check_same_trees(trees, self.model.forest.n_rounds, self._params.reducer)
        self._keep(trees, settings)
        self.model.objective_block = self.model.objective_block | self._gradients.learned()

    def _new_trees(self, settings: TreeSettings) -> list[Tree]:
        """A round's trees, already in the margins. Parallel trees share the gradients and the learning rate."""
        model = self.model
        model.n_parallel_trees = count = self._params.num_parallel_tree or model.n_parallel_trees
        if count > 1:
            settings = replace(settings, learning_rate=settings.learning_rate / count)
            by_output = zip(*(self._grow_each(settings, i) for i in range(count)), strict=True)
            trees = [tree for own in by_output for tree in own]
        else:
            trees = self._grow_each(settings, 0)
        return trees if len(model.forest.precise) == len(self._precise) else self._widened(trees)

    def _grow_each(self, settings: TreeSettings, parallel: int) -> list[Tree]:
        round_number = self.model.forest.n_rounds
        if self._refitter:
            return self._refitter.grow_each(self._grower, settings, round_number, parallel)
        return self._grower.grow_each(settings, self._lines, round_number, parallel)

    def _keep(self, trees: list[Tree], settings: TreeSettings) -> None:
        self.model.forest.add_round(trees)
        self.training_set.n_trees = len(self.model.forest.trees)

    def _find_gradients(self, custom: CustomObjective | None, seed: int) -> None:
        gradients, forest = self._gradients, self.model.forest
        if custom is None and self._ignores_labels:
            raise ValueError(f"the labels suit only the custom objective, not {self.model.objective}; pass it as fobj")
        if custom is None:
            gradients.compute(self._threads, forest.n_rounds, seed)
            return
        if self._params.objective.log_shift is not None:
            raise ValueError("a custom objective reads the labels itself, so target_transform cannot apply; drop one")
        gradients.share_margins()
        given = custom.gradients(whole_margins(self.training_set.margins, forest), forest.n_rounds)
        for target, values in zip((gradients.gradients, gradients.hessians), given, strict=True):
            self._processor.copy_in(target, values)

    def _widened(self, trees: list[Tree]) -> list[Tree]:
        """New trees for a forest that compares more features in float64 than these bins do."""
        part = Forest(self.model.forest.intercept, precise=self._precise, trees=trees)
        part.make_precise(self.model.forest.precise)
        return part.trees

    def track(self, matrix: DMatrix) -> TrackedSet:
        """The margins kept for an evaluation set. Making them checks that it suits the model and metrics."""
        tracked = self._tracked.get(matrix)
        if tracked is None or not tracked.describes(matrix):
            match_fields(matrix, self._params.reducer)
            labels = (
                stand_in_labels(matrix, self._params, self.model.forest.n_outputs) if self._ignores_labels else None
            )
            tracked = self._set_kind(self.model, self._params, matrix, labels)
            tracked.follow(matrix)
            self._tracked[matrix] = tracked
        return tracked

    def current(self, matrix: DMatrix) -> TrackedSet:
        """An evaluation set, with all trees so far in its margins."""
        tracked = self.track(matrix)
        if tracked is self.training_set:
            self._gradients.share_margins()
        try:
            tracked.catch_up(matrix, self._threads)
        except BaseException:  # after Ctrl-C, nothing says which trees the margins have
            del self._tracked[matrix]
            raise
        return tracked

    def score(self, matrix: DMatrix) -> list[float]:
        """Each metric's value on an evaluation set."""
        return self.current(matrix).score(self._params.metrics, self._threads)

    def _loss(self) -> float:
        metric = default_metric(self._params.objective)
        return self.training_set.score((metric,), self._threads)[0]

    def check_not_diverged(self) -> None:
        """Refuse margins that overflowed, or a loss that steps longer than Newton's have driven up."""
        self._gradients.share_margins()
        finite = np.isfinite(self.training_set.margins)
        if not finite.all():
            raise ValueError(f"the margin of row {np.argmin(finite.all(axis=0))} is not finite: {_DIVERGED}")
        if self._first_loss and (loss := self._loss()) - self._first_loss > abs(self._first_loss):
            metric = self._params.objective.default_metric
            raise ValueError(f"the training {metric} rose from {self._first_loss:.3g} to {loss:.3g}: {_DIVERGED}")

    def close(self) -> None:
        """Give the team back."""
        self._borrowed.close()


def _first_schema(matrix: DMatrix, reducer: Reducer) -> Schema:
    return matrix.fitted_schema() if reducer.size == 1 else shared_schema(matrix.table, reducer)
