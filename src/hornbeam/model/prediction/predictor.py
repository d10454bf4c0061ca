"""Margins and leaf ids, for tables that conform to the model's schema.

Leaves are found by one of two algorithms, ``traversal.py`` or ``masks.py``, whichever is estimated to be
quicker. The two give the same bits. Margins are (outputs, rows) throughout.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import TableReader
from hornbeam.data.table import Table
from hornbeam.model.forest import Forest
from hornbeam.model.prediction.blocks import BlockPredictor
from hornbeam.model.prediction.flat_trees import FlatTrees
from hornbeam.model.prediction.mask_operations import CODE_BITS, MASK_ROWS
from hornbeam.model.prediction.masks import MOST_COMPARISONS, MaskPlan, MaskPredictor
from hornbeam.model.prediction.ranks import check_precision
from hornbeam.model.prediction.traversal import TRAVERSAL_ROWS, TraversalPredictor
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.team import Team, team

_MOST_TRAVERSAL_CELLS = 1 << 19  # so a block has fewer rows where the trees use thousands of features
_MOST_MASK_COLUMNS = 1 << 13  # a block of them takes 16 MiB

# Rough costs, in nanoseconds. In a traversal, of taking one row down one depth:
_NUMERICAL_NS = 1.1
_CATEGORICAL_NS = 2.5
# With masks, for one block, however few rows it has:
_TREE_NS = 50
_SPLIT_NS = 3
_BOUNDARY_NS = 0.7
# With masks, for a full block, and less for fewer rows:
_ADD_LEAVES_NS = 150
_COMPARISON_NS = 16
# Of making a plan for masks:
_PLAN_NS = 100_000
_PLAN_SPLIT_NS = 60
# The least work that is worth waking other threads for:
_THREADS_NS = 50_000


class _Costs(NamedTuple):
    traversal_of_row: float
    masks_of_block: float
    """The part that does not depend on the rows. It is infinite for trees that masks cannot take."""
    plan: float


class Predictor:
    """Predicts with some trees, and chooses the algorithm for each call."""

    def __init__(self, trees: list[Tree], precise: frozenset[int]) -> None:
        self.trees = trees
        self.precise = precise
        self.flat = FlatTrees(trees, precise)
        self._plan: MaskPlan | None = None
        self._missed_savings = 0.0  # the time that masks might have saved so far

    @cached_property
    def _costs(self) -> _Costs:
        trees = self.flat.trees
        splits = trees["n_nodes"] // 2
        n_splits = int(splits.sum())
        masks_fit = splits.max(initial=0) < 1 << CODE_BITS and len(self.flat.features) <= _MOST_MASK_COLUMNS
        per_depth = np.where(trees["has_categorical"], _CATEGORICAL_NS, _NUMERICAL_NS)
        return _Costs(
            traversal_of_row=float((trees["depth"] * per_depth + _NUMERICAL_NS).sum()),
            masks_of_block=len(trees) * _TREE_NS + n_splits * _SPLIT_NS if masks_fit else np.inf,
            plan=_PLAN_NS + n_splits * _PLAN_SPLIT_NS,
        )

    def is_worth_threads(self, n_rows: int) -> bool:
        return n_rows > TraversalPredictor.row_multiple and n_rows * self._costs.traversal_of_row > _THREADS_NS

    def plan_for(self, n_rows: int, threads: Team) -> MaskPlan | None:
        """The plan for masks, if they should be quicker than a traversal.

        Making it takes a moment. So it is made by the first call after which masks would have saved that
        much time, counting earlier calls too, and that call is slower.
        """
        costs = self._costs
        traversal_time = min(n_rows, TraversalPredictor.rows_per_worker(n_rows, threads.size)) * costs.traversal_of_row
        full_blocks = min(n_rows, MaskPredictor.rows_per_worker(n_rows, threads.size)) / MASK_ROWS
        blocks = max(full_blocks, 1)
        masks_time = blocks * costs.masks_of_block + full_blocks * len(self.trees) * _ADD_LEAVES_NS
        if self._plan is None:
            self._missed_savings += max(traversal_time - masks_time, 0)
            if self._missed_savings < costs.plan:
                return None
            self._plan = MaskPlan(self.flat, threads)
        plan = self._plan
        n_comparisons = len(plan.order)
        masks_time += max(full_blocks, 0.25) * n_comparisons * _COMPARISON_NS  # 128 rows are compared at the least
        masks_time += blocks * plan.n_boundaries * _BOUNDARY_NS
        return plan if n_comparisons < MOST_COMPARISONS and masks_time < traversal_time else None

    def block_predictor(
        self, plan: MaskPlan | None, reader: TableReader, n_workers: int, **results: NDArray[Any]
    ) -> BlockPredictor:
        """A predictor of the reader's rows: by masks if there is a plan, and else by traversal."""
        predictor: BlockPredictor
        if plan:
            predictor = MaskPredictor(plan, n_workers, **results)
            block_rows = MASK_ROWS
        else:
            predictor = TraversalPredictor(self.flat, n_workers, **results)
            rows_that_fit = max(_MOST_TRAVERSAL_CELLS // max(len(self.flat.features), 1), 16)
            block_rows = min(reader.n_rows, TRAVERSAL_ROWS, rows_that_fit)
        predictor.allocate(reader, block_rows, n_workers)
        return predictor

    def run(self, table: Table, threads: Team, **results: NDArray[Any]) -> None:
        """Add to ``margins``, or fill ``leaves``."""
        if not (n_rows := table.n_rows) or not self.trees:
            return
        check_precision(table, self.flat.ranks)
        reader = TableReader(table, self.flat.features, self.flat.ranks)
        self.block_predictor(self.plan_for(n_rows, threads), reader, threads.size, **results).predict(n_rows, threads)


_predictors: WeakKeyDictionary[Forest, Predictor] = WeakKeyDictionary()


def predictor_for(forest: Forest, rounds: range | None = None) -> Predictor:
    """The predictor of some rounds, or of all. It is kept for as long as the same trees are asked for."""
    trees = forest.trees if rounds is None else forest.trees_of(rounds)
    kept = _predictors.get(forest)
    if kept is None or kept.trees != trees or kept.precise != forest.precise:
        kept = _predictors[forest] = Predictor(trees[:], forest.precise)
    return kept


def run_trees(forest: Forest, rounds: range | None, table: Table, nthread: int | None, **results: NDArray[Any]) -> None:
    """On the CPU, add to ``margins`` or fill ``leaves``."""
    predictor = predictor_for(forest, rounds)
    with team(nthread if predictor.is_worth_threads(table.n_rows) else 1) as threads:
        predictor.run(table, threads, **results)


def predict_margins(
    forest: Forest,
    table: Table,
    rounds: range | None = None,
    base_margin: NDArray[Any] | None = None,
    nthread: int | None = None,
    run: Callable[..., None] = run_trees,
) -> NDArray[np.floating[Any]]:
    """(outputs, rows) margins of some rounds, or of all: float32, unless the offset is added.

    A ``base_margin`` of that shape takes the place of both the intercept and the offset.
    """
    margins = np.empty((forest.n_outputs, table.n_rows), np.float32)
    margins[:] = forest.intercept[:, None] if base_margin is None else base_margin
    run(forest, rounds, table, nthread, margins=margins)
    return margins if forest.offset is None or base_margin is not None else margins + forest.offset[:, None]


def predict_leaves(
    forest: Forest,
    table: Table,
    rounds: range | None = None,
    nthread: int | None = None,
    run: Callable[..., None] = run_trees,
) -> NDArray[np.int32]:
    """(rows, trees): the id of the leaf that each row reaches."""
    leaves = np.empty((table.n_rows, len(forest.trees_of(rounds))), np.int32)
    run(forest, rounds, table, nthread, leaves=leaves)
    return leaves
