"""The boosting round: compute the gradients of the margins, grow a tree for each output, and add it to the model.

``Trainer.add_round`` is the round. The rest prepares for it, and scores the evaluation sets.

A *margin* is a row's raw prediction, before the inverse link. The training set owns the margins, and the bound
objective owns the gradients and hessians. All three are (outputs, rows) float32 arrays that each round updates in
place. The grower adds each tree to the margins as it finishes it, so no round has to predict the training set.
"""

from contextlib import ExitStack
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from hornbeam.data.inputs.conform import find_columns
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.schema import Schema
from hornbeam.learner.backends.choice import backend_for, check_supported, make_grower
from hornbeam.learner.boosting.cluster import check_same_trees, match_fields
from hornbeam.learner.boosting.custom import CustomObjective, stand_in_labels, whole_margins
from hornbeam.learner.boosting.refit import Refitter, count_splits
from hornbeam.learner.boosting.split_gradients import SplitGradients, grow_by_split_gradients, split_gradients
from hornbeam.learner.boosting.start import checked_labels, new_model
from hornbeam.learner.boosting.tracked import TrackedSet
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.steps import GradientArrays
from hornbeam.learner.objectives.base import Floats, LossGradients, TrainingLabels, weighted_mean
from hornbeam.learner.objectives.missing_labels import check_targets_labelled, with_gaps_filled
from hornbeam.learner.params.parse import Params, default_metric
from hornbeam.model.ceilings import note_ceilings
from hornbeam.model.forest import Forest
from hornbeam.model.limits import check_round_size
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.team import Team, team

_DIVERGED = "training has diverged; lower learning_rate, or raise reg_lambda or min_child_weight"


class Trainer:
    """Adds rounds to ``model``, which it makes if it is given none. It holds a team of threads until it is closed.

    Only the tree settings may change from round to round: other parameters need a new trainer.
    """

    _tracked_class: type[TrackedSet] = TrackedSet

    def __init__(
        self,
        model: Model | None,
        params: Params,
        matrix: MatrixData,
        custom: CustomObjective | None,
        threads: Team | None,
    ) -> None:
        """Check the matrix and bin it, and compute its margins. Without ``threads``, it borrows a team."""
        check_supported(params, matrix)
        match_fields(matrix, params.reducer)
        self._params = params
        labels = self._training_labels(matrix, model, custom)
        self.model = model or self._first_model(matrix, labels, custom)
        self.training_set = self._tracked_class(self.model, self._params, matrix, labels)
        self._tracked = WeakKeyDictionary({matrix: self.training_set})
        self._backend = backend_for(params.device)
        self._borrowed = ExitStack()
        self._threads = threads or self._borrowed.enter_context(team(params.nthread))
        self._bin(matrix)
        self.training_set.catch_up(matrix, self._threads)
        self._bound_objective = self._bind_objective(matrix)
        bound = self._bound_objective
        self._arrays = GradientArrays(bound.gradients, bound.hessians, bound.margins)  # shared, not copied
        self._refitter: Refitter | None = None
        self._splitting: SplitGradients | None = None  # this round's, if the gradients do not choose the splits
        if not self.model.forest.trees and not custom:
            self._check_weights()
        if matrix.info.base_margin is not None:
            self.model.metadata.needs_base_margin = True
        if self.model.metadata.never_negative and params.reducer.any((labels < 0).any()):
            self.model.metadata.never_negative = self.model.metadata.raises_training_rows = False
        may_overshoot = params.tree.learning_rate > 1 and not custom and not default_metric(params.objective).maximize
        self._first_loss = self._loss() if may_overshoot else None

    def _training_labels(self, matrix: MatrixData, model: Model | None, custom: CustomObjective | None) -> Floats:
        """The checked (columns, rows) labels; or zeros, if they suit only a custom objective."""
        params = self._params
        n_outputs = model.forest.n_outputs if model else params.num_target
        labels = stand_in_labels(matrix, params, n_outputs) if custom else None
        self._ignores_labels = labels is not None
        if labels is None:
            labels = checked_labels(matrix.info, params.objective, n_outputs)
            check_targets_labelled(labels, matrix.info.row_weights, params.reducer)
        else:
            self._params = replace(params, boost_from_average=False)
        check_round_size(n_outputs or params.objective.n_outputs or len(labels), params.num_parallel_tree or 1)
        return labels

    def _first_model(self, matrix: MatrixData, labels: Floats, custom: CustomObjective | None) -> Model:
        """A model without trees, which predicts the base score."""
        params = self._params
        if not self._ignores_labels:
            params.objective.check_learnable(with_gaps_filled(labels, params.reducer))
        model = new_model(matrix.fitted_schema(params.reducer), labels, matrix.info.row_weights, params)
        if custom and params.base_score is None and params.boost_from_average:
            model = custom.choose_start(model, params.objective)
        return model

    def _bind_objective(self, matrix: MatrixData) -> LossGradients:
        """The objective, bound to the training set's labels and margins, with arrays for the gradients and hessians."""
        targets = self.training_set.targets
        groups = matrix.info.group_starts, matrix.info.group_order
        min_child_weight = self._params.tree.min_child_weight
        labels = TrainingLabels(
            targets.labels, targets.weights, *groups, self.model.objective_block, targets.offset, min_child_weight
        )
        return self._backend.gradients(self._params.objective, self.training_set.margins, labels)

    def _bin(self, matrix: MatrixData) -> None:
        """Bin the features and make the grower.

        The model takes on any categories that are new to it. It also learns which features are *precise*: those whose
        thresholds must be compared in float64.
        """
        model = self.model
        reducer = self._params.reducer
        schema = matrix.extended_schema(model.schema, reducer)
        self._grower, binned = make_grower(matrix, schema, self._params, self._threads)
        model.forest.adopt(model.schema, binned.schema)
        model.schema = binned.schema
        self._precise = binned.cuts.precise
        model.forest.make_precise(self._precise)
        note_ceilings(model, binned.cuts)
        self._split_counts = count_splits(binned)
        forces_direction = self._params.tree_method == "exact" and self._params.default_direction != "learn"
        has_zeros = matrix.source.is_sparse and schema.absent == 0
        if reducer.any(has_zeros) and (forces_direction or binned.has_missing):
            model.metadata.sparse_zeros_differ = True
        self._grower.feature_weights = self._feature_weights(matrix, schema)

    def _feature_weights(self, matrix: MatrixData, schema: Schema) -> Floats | None:
        """The matrix's ``feature_weights``, in the order of the schema's columns."""
        reducer = self._params.reducer
        weights = matrix.info.feature_weights
        names = matrix.schema.names
        if weights is not None and names and schema.names:  # the model may have its columns in another order
            weights = weights[find_columns(names, schema.names)]
        if weights is not None and reducer.size > 1:  # a worker without rows does not know that order
            weights = next(each for n_rows, each in reducer.gather((matrix.n_rows, weights)) if n_rows)
        return weights

    def _check_weights(self) -> None:
        """Refuse weights whose scale alone rules out every split."""
        weights = self.training_set.targets.weights
        min_child_weight = self._params.tree.min_child_weight
        mean_weight = 1.0 if weights is None else weighted_mean(weights[None], None, self._params.reducer).item()
        if mean_weight < 1:
            self._bound_objective.compute(self._threads, 0, self._params.tree.seed)
            hessians = self._bound_objective.hessians
            cover = float(self._params.reducer.total(hessians.sum(axis=1, dtype=np.float64)).max())
            if cover < 2 * min_child_weight <= cover / mean_weight:
                raise ValueError(
                    f"the weights are too small for min_child_weight={min_child_weight:g}: the hessians add up "
                    f"to {cover:.3g}, so no split is possible; divide the weights by their mean ({mean_weight:.3g}), "
                    "or lower min_child_weight and reg_lambda in proportion"
                )

    def add_round(self, settings: TreeSettings, custom: CustomObjective | None) -> None:
        """Grow the trees of each output. After an error the model is still valid, but this trainer must be dropped."""
        self._compute_gradients(custom, settings)
        if custom is not None:
            self._refitter = None  # a custom objective has no line search, even if the parameters name one that has
        elif self._bound_objective.line_search and not self._refitter:  # a loss such as the absolute error
            margins = self.training_set.margins
            schema = self.model.schema
            self._refitter = Refitter(
                self._bound_objective, margins, schema, self._split_counts, self._backend, self._threads
            )
        trees = self._new_trees(settings)
        if self._params.reducer.size > 1:
            check_same_trees(trees, self.model.forest.n_rounds, self._params.reducer)
        self._add_to_model(trees, settings)
        self.model.objective_block = self.model.objective_block | self._bound_objective.learned()

    def _new_trees(self, settings: TreeSettings) -> list[Tree]:
        """Grow a round's trees. They are in the training set's margins on return, but not yet in the model.

        The ``num_parallel_tree`` trees of an output are fitted to the same gradients, and divide the learning rate.
        """
        model = self.model
        model.n_parallel_trees = n_parallel = self._params.num_parallel_tree or model.n_parallel_trees
        if n_parallel > 1:
            settings = replace(settings, learning_rate=settings.learning_rate / n_parallel)
            by_output = zip(*(self._grow_trees(settings, i) for i in range(n_parallel)), strict=True)
            trees = [tree for own in by_output for tree in own]
        else:
            trees = self._grow_trees(settings, 0)
        return trees if len(model.forest.precise) == len(self._precise) else self._with_forest_precision(trees)

    def _grow_trees(self, settings: TreeSettings, parallel_tree: int) -> list[Tree]:
        round_number = self.model.forest.n_rounds
        if self._splitting:
            fitting = self._splitting, self._arrays, self._refitter, self._params.reducer
            return [grow_by_split_gradients(self._grower, settings, *fitting, round_number, parallel_tree)]
        if self._refitter:
            return self._refitter.grow_trees(self._grower, settings, round_number, parallel_tree)
        return self._grower.grow_trees(settings, self._arrays, round_number, parallel_tree)

    def _add_to_model(self, trees: list[Tree], settings: TreeSettings) -> None:
        self.model.forest.add_round(trees)
        self.training_set.n_trees = len(self.model.forest.trees)  # the grower has added them to the margins

    def _compute_gradients(self, custom: CustomObjective | None, settings: TreeSettings) -> None:
        """Fill the arrays of gradients and hessians, from the objective or from the user's function."""
        bound = self._bound_objective
        forest = self.model.forest
        if custom is None and self._ignores_labels:
            raise ValueError(f"the labels suit only the custom objective, not {self.model.objective}; pass it as fobj")
        if custom is None:
            bound.compute(self._threads, forest.n_rounds, settings.seed)
            self._splitting = split_gradients(bound, settings, forest.n_rounds, bound.units)
            return
        if self._params.objective.log_shift is not None:
            raise ValueError("a custom objective reads the labels itself, so target_transform cannot apply; drop one")
        bound.share_margins()
        given, splitting = custom.gradients(whole_margins(self.training_set.margins, forest), forest.n_rounds)
        for target, values in zip((bound.gradients, bound.hessians), given, strict=True):
            self._backend.copy_in(target, values)
        if splitting and settings.multi_strategy != "multi_output_tree":
            raise ValueError("split_grad needs multi_strategy='multi_output_tree'; set that, or let it return None")
        if splitting and settings.multi_projection_ratio < 1:
            raise ValueError("split_grad and multi_projection_ratio both reduce the gradients; use one of them")
        self._splitting = splitting or split_gradients(bound, settings, forest.n_rounds)

    def _with_forest_precision(self, trees: list[Tree]) -> list[Tree]:
        """The new trees, for an older forest that compares more features in float64 than these bins do."""
        part = Forest(self.model.forest.intercept, precise=self._precise, trees=trees)
        part.make_precise(self.model.forest.precise)
        return part.trees

    def track(self, matrix: MatrixData) -> TrackedSet:
        """The margins kept for an evaluation set. Making them checks that it suits the model and metrics."""
        tracked = self._tracked.get(matrix)
        if tracked is None or not tracked.describes(matrix):
            match_fields(matrix, self._params.reducer)
            labels = (
                stand_in_labels(matrix, self._params, self.model.forest.n_outputs) if self._ignores_labels else None
            )
            tracked = self._tracked_class(self.model, self._params, matrix, labels)
            tracked.margin_updater(matrix)
            self._tracked[matrix] = tracked
        return tracked

    def up_to_date(self, matrix: MatrixData) -> TrackedSet:
        """An evaluation set, with all trees so far in its margins."""
        tracked = self.track(matrix)
        if tracked is self.training_set:
            self._bound_objective.share_margins()
        try:
            tracked.catch_up(matrix, self._threads)
        except BaseException:  # after Ctrl-C, nothing says which trees the margins have
            del self._tracked[matrix]
            raise
        return tracked

    def score(self, matrix: MatrixData) -> list[float]:
        """Each metric's value on an evaluation set."""
        return self.up_to_date(matrix).score(self._params.metrics, self._threads)

    def _loss(self) -> float:
        metric = default_metric(self._params.objective)
        return self.training_set.score((metric,), self._threads)[0]

    def check_not_diverged(self) -> None:
        """Refuse margins that overflowed, or a training loss that a ``learning_rate`` above 1 has doubled."""
        self._bound_objective.share_margins()
        finite = np.isfinite(self.training_set.margins)
        if not finite.all():
            raise ValueError(f"the margin of row {np.argmin(finite.all(axis=0))} is not finite: {_DIVERGED}")
        if self._first_loss and (loss := self._loss()) - self._first_loss > abs(self._first_loss):
            metric = self._params.objective.default_metric
            raise ValueError(f"the training {metric} rose from {self._first_loss:.3g} to {loss:.3g}: {_DIVERGED}")

    def close(self) -> None:
        """Give back the team of threads, if it was borrowed."""
        self._borrowed.close()
