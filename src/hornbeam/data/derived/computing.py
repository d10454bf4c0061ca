"""Computes a table's derived features. Training and every kind of prediction use this code, so they get the same bits.

Rows are taken a block at a time. A block's *lines* are the columns, then the derived features, then the scaled columns.
"""

from collections.abc import Collection, Iterator
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.blocks import rows_of, slices_of
from hornbeam.data.derived.features import (
    FARTHEST,
    OPERATIONS,
    SCALED_BOUND,
    DerivedFeatures,
    Pair,
    Projection,
    ProseFeature,
    TargetStatistic,
    TimePart,
    unnamed_tree_schema,
)
from hornbeam.data.derived.lookup import Lookups, look_up
from hornbeam.data.derived.prose import ProsePlan
from hornbeam.data.derived.times import write_time_part
from hornbeam.data.reader import TableReader, read_block
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.team import Team, team

_Line = NDArray[np.float32]

_BLOCK_ROWS = 256
_PART_CELLS = 1 << 22  # of the result, where a large table is taken a part at a time
_LEAST_PART_ROWS = 4096
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE = range(len(OPERATIONS))
_FARTHEST = np.float32(FARTHEST)
_PER_BOUND = np.float32(1 / SCALED_BOUND)


class _Plan(Struct):
    """A model's derived features as arrays. A *place* is a feature's number among the derived ones."""

    n_derived = Int()
    pairs = Array(np.int64, 2)  # (pairs, 4): the place, the operation, and the two columns
    scaled_columns = Array(np.int64)
    scalings = Array(np.float32, 2)  # (scaled columns, 2): the centre and the factor
    projections = Array(np.int64, 2)  # (projections, 3): the place, and where its terms start and stop
    term_columns = Array(np.int64)  # positions in ``scaled_columns``
    term_weights = Array(np.float32)
    lookups = Ref(Lookups)

    def __init__(self, derived: DerivedFeatures) -> None:
        super().__init__(n_derived=len(derived), lookups=Lookups(derived.of_kind(TargetStatistic)))
        self.time_parts = derived.of_kind(TimePart)  # they need float64, so they are computed apart from the blocks
        of_prose = derived.of_kind(ProseFeature).items()
        self.prose = [
            ProsePlan(j, {place: each for place, each in of_prose if j in each.columns}, derived.vocabularies.get(j))
            for j in sorted({each.columns[0] for _, each in of_prose})
        ]
        pairs = derived.of_kind(Pair).items()
        pair_fields = [(place, OPERATIONS.index(pair.operation), *pair.columns) for place, pair in pairs]
        self.pairs = np.array(pair_fields, np.int64).reshape(-1, 4)
        self.scaled_columns = np.array(list(derived.scalings), np.int64)
        scalings = [(scaling.centre, scaling.factor) for scaling in derived.scalings.values()]
        self.scalings = np.array(scalings, np.float32).reshape(-1, 2)
        projections = derived.of_kind(Projection)
        starts = np.cumsum([0, *(len(projection.columns) for projection in projections.values())])
        self.projections = np.column_stack([list(projections), starts[:-1], starts[1:]]).astype(np.int64)
        position = {j: at for at, j in enumerate(derived.scalings)}
        self.term_columns = np.array([position[j] for each in projections.values() for j in each.columns], np.int64)
        self.term_weights = np.array([weight for each in projections.values() for weight in each.weights], np.float32)


class _Computation(Struct):
    plan = Ref(_Plan)
    reader = Ref(TableReader)
    blocks = Array(np.float32, 3)  # (workers, lines, rows of a block)
    hashes = Array(np.uint64, 2)  # (workers, rows of a block): scratch space for ``look_up``
    result = Array(np.float32, 2)  # (columns + derived features, rows)


_plans: WeakKeyDictionary[DerivedFeatures, _Plan] = WeakKeyDictionary()


def with_derived(table: Table, derived: DerivedFeatures | None, precise: Collection[int], threads: Team) -> Table:
    """What the trees read: the columns of a table that conforms to their model, and then the derived features.

    The result is a new float32 matrix, stored by column. Only levels and the ``precise`` columns keep their own types.
    """
    if derived is None:
        return table
    table = table.on_host()
    result = _compute(table, derived, threads)
    columns = {j: table.columns[j] for j in table.schema.categories}
    columns |= {j: table.values(j) for j in precise if table.type_of(j) != np.float32}
    return Table(unnamed_tree_schema(table.schema, derived), table.n_rows, columns, result.T)


def derived_values(table: Table, derived: DerivedFeatures, threads: Team) -> NDArray[np.float32]:
    """The (derived features, rows) values alone."""
    return _compute(table.on_host(), derived, threads)[table.schema.n_features :]


def parts_with_derived(
    table: Table, derived: DerivedFeatures | None, precise: Collection[int], nthread: int | None, cells_per_row: int = 0
) -> Iterator[tuple[slice, Table]]:
    """``with_derived`` for consecutive rows, since all of a large table's features could be many times its size.

    A caller that makes more than that of each row gives the size of what it makes, and gets smaller parts.
    """
    if derived is None:
        yield slice(None), table
        return
    part_rows = max(_PART_CELLS // (table.schema.n_features + len(derived)), _LEAST_PART_ROWS)
    if cells_per_row:
        part_rows = min(part_rows, max(_PART_CELLS // cells_per_row, _BLOCK_ROWS // 2))
    for rows in slices_of(table.n_rows, part_rows) or [slice(0, 0)]:
        with team(nthread) as threads:
            part = with_derived(rows_of(table, rows.start, rows.stop), derived, precise, threads)
        yield rows, part


def _compute(table: Table, derived: DerivedFeatures, threads: Team) -> NDArray[np.float32]:
    """(columns + derived features, rows)"""
    n_columns = table.schema.n_features
    result = np.empty((n_columns + len(derived), table.n_rows), np.float32)
    if table.n_rows:
        plan = _plans.get(derived) or _plans.setdefault(derived, _Plan(derived))
        n_blocks = -(-table.n_rows // _BLOCK_ROWS)
        n_workers = threads.size if n_blocks > 1 else 1
        block_rows = min(table.n_rows, _BLOCK_ROWS)
        computation = _Computation(
            plan=plan,
            reader=TableReader(table, np.arange(n_columns)),
            blocks=np.empty((n_workers, len(result) + len(derived.scalings), block_rows), np.float32),
            hashes=np.empty((n_workers, block_rows), np.uint64),
            result=result,
        )
        threads.run(_compute_block, computation, n_blocks)
        for place, feature in plan.time_parts.items():
            write_time_part(feature, table, result[n_columns + place])
        for prose in plan.prose:
            prose.write(table, result[n_columns:])
    return result


@task
def _compute_block(computation: _Computation, item: int, worker: int) -> None:
    """Write one block of rows to ``computation.result``."""
    plan = computation.plan
    result = computation.result
    block = computation.blocks[worker]
    start = item * _BLOCK_ROWS
    count = min(_BLOCK_ROWS, result.shape[1] - start)
    read_block(computation.reader, start, count, block)
    derived = block[len(result) - plan.n_derived :]
    scaled = block[len(result) :]
    for i in range(len(plan.pairs)):
        pair = plan.pairs[i]
        _combine(pair[1], block[pair[2]], block[pair[3]], derived[pair[0], :count])
    for i in range(len(plan.scaled_columns)):
        _scale(block[plan.scaled_columns[i]], plan.scalings[i, 0], plan.scalings[i, 1], scaled[i, :count])
    for i in range(len(plan.projections)):
        projection = plan.projections[i]
        _project(plan, projection[1], projection[2], scaled, derived[projection[0], :count])
    look_up(plan.lookups, block, computation.hashes[worker, :count], derived)
    for line in range(len(result)):
        source = block[line]
        target = result[line, start : start + count]
        for row in range(count):
            target[row] = source[row]


@helper
def _combine(operation: int, left: _Line, right: _Line, out: _Line) -> None:
    """Write a ``Pair`` to ``out``. The operation is the same for all rows, so each gets a vectorised loop."""
    for row in range(len(out)):
        if operation == _ADD:
            value = left[row] + right[row]
        elif operation == _SUBTRACT:
            value = left[row] - right[row]
        elif operation == _MULTIPLY:
            value = left[row] * right[row]
        else:
            value = left[row] / right[row]
        out[row] = value if abs(value) < np.float32(np.inf) else np.float32(np.nan)


@helper
def _scale(values: _Line, centre: np.float32, factor: np.float32, out: _Line) -> None:
    """Write to ``out`` what a ``Scaling`` makes of a column."""
    for row in range(len(out)):
        distance = (values[row] - centre) * factor
        distance = distance if distance == distance else np.float32(0)
        distance = min(max(distance, -_FARTHEST), _FARTHEST)
        relative = distance * _PER_BOUND
        out[row] = distance / np.sqrt(np.float32(1) + relative * relative)


@helper
def _project(plan: _Plan, first_term: int, stop_term: int, scaled: NDArray[np.float32], out: _Line) -> None:
    """Write a ``Projection`` to ``out``, from the (scaled columns, rows) array ``scaled``."""
    out.fill(0)
    for term in range(first_term, stop_term):
        values = scaled[plan.term_columns[term]]
        weight = plan.term_weights[term]
        for row in range(len(out)):
            out[row] += weight * values[row]
