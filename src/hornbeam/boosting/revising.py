"""``process_type="update"``: each round takes up one round of an old model, and refreshes or prunes its trees."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.refit import list_from_root
from hornbeam.boosting.trainer import Trainer
from hornbeam.data.inputs.conform import conform
from hornbeam.dmatrix import DMatrix
from hornbeam.errors import unsupported
from hornbeam.forest.model import Model
from hornbeam.forest.predictor import Prepared
from hornbeam.forest.pruning import prune
from hornbeam.forest.tree import LEAF, Tree
from hornbeam.grow.gain import Rules, leaf_score, leaf_weight
from hornbeam.grow.settings import TreeSettings
from hornbeam.params.parse import Params
from hornbeam.params.table import REVISERS
from hornbeam.runtime.jit import kernel


def without_revision(values: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that outlast an update."""
    passing = ("process_type", "refresh_leaf", "updater") if values.get("updater") in REVISERS else ()
    return {name: value for name, value in values.items() if name not in passing}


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

    def _bin(self, matrix: DMatrix) -> None:
        self._table = conform(matrix.table, self.model.schema).on_host()
        self._precise, self._running = self.model.forest.precise, self.training_set.follow(matrix)
        self._split_counts = np.full(self.model.schema.n_features, matrix.max_bin)  # unknown, so assume the most

    def _new_trees(self, settings: TreeSettings) -> list[Tree]:
        if not self.unvisited:
            raise ValueError(f"process_type='update' cannot go past the model's {self.model.forest.n_rounds} rounds")
        trees, step = self.unvisited[0], settings.learning_rate / self.model.n_parallel_trees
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
        Prepared([tree], self._precise).run(self._table, self._threads, leaves=leaves)
        lines = self._gradients.gradients[tree.output], self._gradients.hessians[tree.output]
        sums_g, sums_h = (np.bincount(leaves[:, 0], line, len(tree.nodes)) for line in lines)
        if not math.isfinite(sums_g.sum() + sums_h.sum()):
            raise ValueError(f"round {self.model.forest.n_rounds}: the gradients are not finite; lower learning_rate")
        nodes, weights, bound = tree.nodes.copy(), np.zeros(len(tree.nodes)), settings.max_delta_step or math.inf
        rules = float(settings.reg_lambda), float(settings.reg_alpha), 0.0, -bound, bound
        _refresh(nodes, sums_g, sums_h, rules, np.zeros(len(nodes), np.intp), np.zeros(len(nodes)), weights)
        is_leaf = nodes["left"] == LEAF
        values = np.where(is_leaf, weights * step, weights).astype(np.float32)
        refreshed = replace(tree, nodes=nodes, values=values[:, None])
        if self._refitter:
            unconstrained = replace(settings, learning_rate=step, monotone_constraints=())
            self._refitter.refit(refreshed, leaves[:, 0].astype(np.float32), unconstrained)
        if not self._params.refresh_leaf:
            refreshed.values[is_leaf] = tree.values[is_leaf]
        return refreshed


@kernel
def _refresh(
    nodes: NDArray[Any],
    sums_g: NDArray[np.float64],
    sums_h: NDArray[np.float64],
    rules: Rules,
    order: NDArray[np.intp],
    scores: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> None:
    """Carry the leaves' sums up to the root, and write each node's cover, gain and weight."""
    for place in range(list_from_root(nodes, order) - 1, -1, -1):
        i = order[place]
        node = nodes[i]
        if node.left != LEAF:
            sums_g[i], sums_h[i] = sums_g[node.left] + sums_g[node.right], sums_h[node.left] + sums_h[node.right]
        node.cover, weights[i] = sums_h[i], leaf_weight(sums_g[i], sums_h[i], rules)
        scores[i] = leaf_score(sums_g[i], sums_h[i], weights[i], rules)
        if node.left != LEAF:
            node.gain = scores[node.left] + scores[node.right] - scores[i]
