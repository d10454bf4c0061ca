"""The prediction methods of the ``Booster``."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.booster.small_batches import SmallBatches
from hornbeam.api.booster.state import State
from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import matrix_of, require_matrix
from hornbeam.data.gpu_arrays import to_gpu
from hornbeam.data.info import Info
from hornbeam.data.inputs.conform import conform
from hornbeam.data.inputs.frames import check_same_order
from hornbeam.data.inputs.tables import to_model_table
from hornbeam.data.sources import BatchSource
from hornbeam.data.table import Table
from hornbeam.learner.backends.choice import processor_for
from hornbeam.learner.backends.cpu import Processor
from hornbeam.learner.boosting.start import base_margins
from hornbeam.model.dropout import reweighted
from hornbeam.model.forest import Forest
from hornbeam.model.prediction.predictor import predict_leaves, predict_margins
from hornbeam.model.shap.explain import Kind, explain


class Predicting(State):
    """Prediction from a model and its parameters."""

    @property
    def _processor(self) -> Processor:
        return processor_for(self._params.device)

    @cached_property
    def _small_batches(self) -> SmallBatches:
        return SmallBatches()

    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> NDArray[Any]:
        """Predictions, margins or leaf numbers, with a line for each row.

        Columns are matched by name, or by position if ``validate_features`` is off.
        ``iteration_range`` is half-open, and an end of 0 means the last round. With ``training``,
        the trees that dropout will leave out of the next round do not count.
        """
        require_matrix(data, "predict's data", "; inplace_predict takes arrays and frames")
        if isinstance(data._data.source, BatchSource):
            kind = output_margin, pred_leaf, pred_contribs, approx_contribs, pred_interactions
            rest = validate_features, training, iteration_range, strict_shape
            return np.concatenate([self.predict(matrix_of(block), *kind, *rest) for block in data._data.blocks()])
        table = conform(data._data.table(), self._model.schema, by_name=validate_features)
        rounds = self._rounds(iteration_range)
        if pred_leaf:
            return self._leaves(table, rounds, strict_shape)
        if pred_contribs or pred_interactions:
            return self._explain(
                table, rounds, data._data.info.base_margin, pred_interactions, approx_contribs, strict_shape
            )
        forest = self._model.forest
        if training and (dropped := self._params.dropout.choose(forest, self._params.tree.seed)):
            forest = replace(forest, trees=reweighted(forest.trees, dropped, 0))
        return self._predict(forest, table, rounds, data._data.info.base_margin, output_margin, strict_shape)

    def inplace_predict(
        self,
        data: Any,
        iteration_range: tuple[int, int] = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> NDArray[Any]:
        """As ``predict``, straight from an array, a sparse matrix or a frame. A GPU's array gives a CuPy one."""
        if predict_type not in ("value", "margin"):
            raise ValueError(f"predict_type must be 'value' or 'margin', not {predict_type!r}")
        rounds = self._rounds(iteration_range)
        raw = predict_type == "margin"
        if type(data) is np.ndarray and base_margin is None and isinstance(missing, float) and math.isnan(missing):
            values = self._predict_small(data, rounds, raw, strict_shape)
            if values is not None:
                return values
        if isinstance(data, DMatrix):
            raise ValueError("inplace_predict takes arrays and frames; pass a DMatrix to predict")
        table = to_model_table(data, self._model.schema, missing=missing, by_name=validate_features)
        if base_margin is not None:
            check_same_order(data, base_margin=base_margin)
            base_margin = Info(table.n_rows, table.schema.n_features).updated(base_margin=base_margin).base_margin
        values = self._predict(self._model.forest, table, rounds, base_margin, raw, strict_shape)
        return to_gpu(values) if table.is_on_gpu else values

    def _rounds(self, iteration_range: tuple[int, int] | None) -> range | None:
        start, stop = (0, 0) if iteration_range is None else iteration_range
        if start == stop == 0:
            return None
        n_rounds = self._model.forest.n_rounds
        if not 0 <= start <= (stop or n_rounds) <= n_rounds:
            raise ValueError(f"iteration_range is {iteration_range}, but the model has {n_rounds} rounds")
        return range(start, stop or n_rounds)

    def _predict_small(
        self, data: NDArray[Any], rounds: range | None, raw: bool, strict_shape: bool
    ) -> NDArray[Any] | None:
        values = self._small_batches.predict(self._model, self._params, data, rounds, raw)
        return values[:, 0] if values is not None and values.shape[1] == 1 and not strict_shape else values

    def _predict(
        self,
        forest: Forest,
        table: Table,
        rounds: range | None,
        base_margin: NDArray[Any] | None,
        raw: bool,
        strict_shape: bool,
    ) -> NDArray[Any]:
        is_plain = type(table.dense) is np.ndarray and not table.columns and math.isnan(table.schema.missing)
        if is_plain and base_margin is None and forest is self._model.forest:
            small = self._predict_small(np.asarray(table.dense), rounds, raw, strict_shape)
            if small is not None:
                return small
        params = self._params
        start = base_margins(self._model, base_margin)
        values = predict_margins(forest, table, rounds, start, params.nthread, self._processor.run_trees)
        if start is not None and forest.offset is not None:
            values = values + forest.offset[:, None]
        if not raw:
            values = params.objective.predict(values, params.nthread)
        return values[0] if len(values) == 1 and not strict_shape else np.ascontiguousarray(values.T)

    def _leaves(self, table: Table, rounds: range | None, strict_shape: bool) -> NDArray[np.float32]:
        model = self._model
        leaves = predict_leaves(model.forest, table, rounds, self._params.nthread, self._processor.run_trees).astype(
            np.float32
        )
        if strict_shape:
            n_rounds = model.forest.n_rounds if rounds is None else len(rounds)
            n_groups = leaves.shape[1] // max(n_rounds * model.n_parallel_trees, 1)
            if n_rounds * n_groups * model.n_parallel_trees != leaves.shape[1]:
                raise ValueError("the model's rounds do not all have num_parallel_tree trees; leave out strict_shape")
            return leaves.reshape(table.n_rows, n_rounds, n_groups, model.n_parallel_trees)
        return leaves[:, 0] if leaves.shape[1] == 1 else leaves

    def _explain(
        self,
        table: Table,
        rounds: range | None,
        base_margin: NDArray[Any] | None,
        interactions: bool,
        approximate: bool,
        strict_shape: bool,
    ) -> NDArray[Any]:
        if interactions and approximate:
            raise ValueError("there are no approximate interactions; leave out approx_contribs to get exact ones")
        kind: Kind = "interactions" if interactions else "approximate" if approximate else "contributions"
        start = base_margins(self._model, base_margin)
        values = explain(
            self._model.forest, table, kind, rounds, start, self._params.nthread, self._processor.fill_shap
        )
        return values[:, 0] if values.shape[1] == 1 and not strict_shape else values


def up_to_best(booster: State, iteration_range: tuple[int, int] | None = None) -> tuple[int, int]:
    """An estimator's ``iteration_range``: an end of 0 stands for the best round, if there are rounds after it."""
    start, stop = (0, 0) if iteration_range is None else iteration_range
    if not stop and (best := booster.attr("best_iteration")) and int(best) + 1 < booster.num_boosted_rounds():
        stop = int(best) + 1
    return start, stop
