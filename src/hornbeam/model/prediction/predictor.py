"""Margins and leaf numbers, for tables that conform to the model's schema.

Leaves are found by walking or by masks, whichever should be quicker. The two give the same bits.
Margins are (outputs, rows) throughout.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import TableReader
from hornbeam.data.table import Table
from hornbeam.model.forest import Forest
from hornbeam.model.prediction.blocks import Pass
from hornbeam.model.prediction.layout import Layout
from hornbeam.model.prediction.mask_lanes import CODE_BITS, MASK_ROWS
from hornbeam.model.prediction.masks import MOST_COMPARISONS, MaskPass, MaskPlan
from hornbeam.model.prediction.ranks import check_precision
from hornbeam.model.prediction.walk import WALK_ROWS, Walk
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.team import Team, team

_WALK_CELLS = 1 << 19  # fewer rows at once where the trees use thousands of features
_MOST_MASK_LINES = 1 << 13  # a block of them takes 16 MiB

# Rough nanoseconds: of a row's step, and of the parts of a block of masks.
_STEP = 1.1
_SET_STEP = 2.5
_TREE = 50
_SPLIT = 3
_EDGE = 0.7
_LEAVES, _COMPARISON = 150, 16  # these two follow the rows in the block
_PLAN = 100_000
_PLAN_SPLIT = 60
_WAKING = 50_000  # work that is worth another thread


class Prepared:
    """Some trees' layout, and their plan for masks once enough rows have come to repay it."""

    def __init__(self, trees: list[Tree], precise: frozenset[int]) -> None:
        self.trees = trees
        self.precise = precise
        self.layout = Layout(trees, precise)
        self._plan: MaskPlan | None = None
        self._lost = 0.0  # the time that masks might have saved so far

    @cached_property
    def _costs(self) -> tuple[float, float, int]:
        """The time to walk a row, the least time for a block of masks, and the number of splits."""
        trees = self.layout.trees
        splits = trees["size"] // 2
        fits = splits.max(initial=0) < 1 << CODE_BITS and len(self.layout.features) <= _MOST_MASK_LINES
        walk = (trees["depth"] * np.where(trees["has_sets"], _SET_STEP, _STEP) + _STEP).sum()
        return float(walk), float(len(trees) * _TREE + splits.sum() * _SPLIT) if fits else np.inf, int(splits.sum())

    def repays_threads(self, n_rows: int) -> bool:
        return n_rows > Walk.least_rows and n_rows * self._costs[0] > _WAKING

    def plan_for(self, n_rows: int, threads: Team) -> MaskPlan | None:
        """The plan, if masks should be quicker than walking."""
        (per_row, per_block, n_splits) = self._costs
        mask_rows = min(n_rows, MaskPass.share_of(n_rows, threads.size))
        walking = min(n_rows, Walk.share_of(n_rows, threads.size)) * per_row
        fill = mask_rows / MASK_ROWS
        turns = max(fill, 1)
        masking = turns * per_block + fill * len(self.trees) * _LEAVES
        if self._plan is None:
            self._lost += max(walking - masking, 0)
            if self._lost < _PLAN + n_splits * _PLAN_SPLIT:
                return None
            self._plan = MaskPlan(self.layout, threads)
        plan = self._plan
        masking += max(fill, 0.25) * len(plan.order) * _COMPARISON + turns * plan.n_edges * _EDGE
        return plan if len(plan.order) < MOST_COMPARISONS and masking < walking else None

    def new_pass(self, plan: MaskPlan | None, reader: TableReader, n_workers: int, **results: NDArray[Any]) -> Pass:
        """A pass that is open for the reader's rows: by masks if there is a plan, and else by walking."""
        made = MaskPass(plan, n_workers, **results) if plan else Walk(self.layout, n_workers, **results)
        walk_rows = min(reader.n_rows, WALK_ROWS, max(_WALK_CELLS // max(len(self.layout.features), 1), 16))
        made.open(reader, MASK_ROWS if plan else walk_rows, n_workers)
        return made

    def run(self, table: Table, threads: Team, **results: NDArray[Any]) -> None:
        """Add to ``margins``, or fill ``leaves``."""
        if not (n_rows := table.n_rows) or not self.trees:
            return
        check_precision(table, self.layout.ranks)
        reader = TableReader(table, self.layout.features, self.layout.ranks)
        self.new_pass(self.plan_for(n_rows, threads), reader, threads.size, **results).read(n_rows, threads)


_prepared: WeakKeyDictionary[Forest, Prepared] = WeakKeyDictionary()


def prepare(forest: Forest, rounds: range | None = None) -> Prepared:
    """What was last prepared is kept for as long as the same trees are asked for."""
    trees = forest.trees if rounds is None else forest.trees_of(rounds)
    kept = _prepared.get(forest)
    if kept is None or kept.trees != trees or kept.precise != forest.precise:
        kept = _prepared[forest] = Prepared(trees[:], forest.precise)
    return kept


def run_trees(forest: Forest, rounds: range | None, table: Table, nthread: int | None, **results: NDArray[Any]) -> None:
    """On the CPU, add to ``margins`` or fill ``leaves``."""
    prepared = prepare(forest, rounds)
    with team(nthread if prepared.repays_threads(table.n_rows) else 1) as threads:
        prepared.run(table, threads, **results)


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
    """(rows, trees): the number of the leaf that each row reaches."""
    leaves = np.empty((table.n_rows, len(forest.trees_of(rounds))), np.int32)
    run(forest, rounds, table, nthread, leaves=leaves)
    return leaves
