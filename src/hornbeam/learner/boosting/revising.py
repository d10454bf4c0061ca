"""``process_type="update"``: each round takes up one round of an old model, and refreshes or prunes its trees."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.inputs.conform import conform
from hornbeam.data.matrix_data import MatrixData
from hornbeam.errors import unsupported
from hornbeam.learner.boosting.refit import newton_steps
from hornbeam.learner.boosting.trainer import Trainer
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.params.parse import Params
from hornbeam.learner.params.table import REVISERS
from hornbeam.model.model import Model
from hornbeam.model.prediction.predictor import Predictor
from hornbeam.model.pruning import prune
from hornbeam.model.tree import LEAF, Tree


def without_revision(values: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters without those that only ask for an update, and so must not outlast it."""
    of_the_update = ("process_type", "refresh_leaf", "updater") if values.get("updater") in REVISERS else ()
    return {name: value for name, value in values.items() if name not in of_the_update}


def check_revision(values: Mapping[str, Any], params: Params, model: Model | None) -> None:
    """Refuse an update that is half asked for, has no model, or would break a promise of the model."""
    if not params.revisions:
        if values.get("process_type") == "update" or values.get("updater") in REVISERS:
            raise ValueError("process_type='update' and an updater of 'refresh', 'prune' or both need each other")
    elif model is None:
        raise ValueError("process_type='update' needs a trained model; pass it as xgb_model")
    elif "refresh" in params.revisions and params.refresh_leaf and params.tree.monotone_constraints:
        raise unsupported("refreshing leaves under monotone_constraints, which they would break; set refresh_leaf=0")


class RevisingTrainer(Trainer):
    """Works on the host, and needs no bins. ``model`` has only the rounds revised so far."""

    unvisited: list[list[Tree]]
    """The old rounds still to come, which the owner supplies."""

    def _bin(self, matrix: MatrixData) -> None:
        self._table = self.training_set.tree_inputs(conform(matrix.table(), self.model.schema)).on_host()
        self._precise = self.model.forest.precise
        self._running = self.training_set.margin_updater(matrix)
        self._split_counts = np.full(self._table.schema.n_features, matrix.max_bin)  # unknown, so assume the most

    def _new_trees(self, settings: TreeSettings) -> list[Tree]:
        if not self.unvisited:
            raise ValueError(f"process_type='update' cannot go past the model's {self.model.forest.n_rounds} rounds")
        trees = self.unvisited[0]
        step = settings.learning_rate / self.model.n_parallel_trees
        for updater in self._params.revisions:
            if updater == "refresh":
                trees = [self._refreshed(tree, settings, step) for tree in trees]
            else:
                trees = [prune(tree, settings.gamma, settings.max_depth, step) for tree in trees]
        self._running.add(trees, self._precise, self._threads)
        del self.unvisited[0]
        return trees

    def _refreshed(self, tree: Tree, settings: TreeSettings, step: float) -> Tree:
        """The same splits, with the covers, gains and values that these rows give them."""
        if tree.values.shape[1] > 1:
            raise unsupported("refreshing trees whose leaves are vectors")
        leaves = np.empty((self._table.n_rows, 1), np.int32)
        Predictor([tree], self._precise).run(self._table, self._threads, leaves=leaves)
        per_row = self._bound_objective.gradients[tree.output], self._bound_objective.hessians[tree.output]
        sum_gradients, sum_hessians = (np.bincount(leaves[:, 0], values, len(tree.nodes)) for values in per_row)
        if not math.isfinite(sum_gradients.sum() + sum_hessians.sum()):
            raise ValueError(f"round {self.model.forest.n_rounds}: the gradients are not finite; lower learning_rate")
        nodes = tree.nodes.copy()
        weights = newton_steps(nodes, sum_gradients, sum_hessians, settings)
        is_leaf = nodes["left"] == LEAF
        values = np.where(is_leaf, weights * step, weights).astype(np.float32)
        refreshed = replace(tree, nodes=nodes, values=values[:, None])
        if self._refitter:
            unconstrained = replace(settings, learning_rate=step, monotone_constraints=())
            self._refitter.refit(refreshed, leaves[:, 0].astype(np.float32), unconstrained)
        if not self._params.refresh_leaf:
            refreshed.values[is_leaf] = tree.values[is_leaf]
        return refreshed
