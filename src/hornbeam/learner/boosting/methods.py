"""From a matrix to a grower, by each of the three ways of finding splits."""

from functools import partial

from hornbeam.data.binning.binned import Binned
from hornbeam.data.inputs.conform import conform
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.schema import Schema
from hornbeam.learner.backends.cpu import Processor
from hornbeam.learner.cpu.exact import ExactRows, sort_table
from hornbeam.learner.cpu.grower import ApproxGrower
from hornbeam.learner.growth.grower import Grower
from hornbeam.learner.params.parse import Params
from hornbeam.runtime.parallel.team import Team


def make_grower(
    matrix: MatrixData, schema: Schema, params: Params, processor: Processor, threads: Team
) -> tuple[Grower, Binned]:
    """A grower for the matrix in the terms of a schema, and the bins that it starts from."""
    matrix.source.check_integers()
    if params.tree_method == "exact":
        table = conform(matrix.table(), schema)
        presorted, binned = sort_table(table, threads)
        rules = params.default_direction, table.sparse is not None and table.absent == 0
        return Grower(binned, threads, partial(ExactRows, presorted, *rules)), binned
    max_bin = params.max_bin or matrix.max_bin
    binned = matrix.binned(max_bin, threads, schema, params.reducer, processor.binner)
    if params.tree_method == "approx":
        return ApproxGrower(conform(matrix.table(), schema), matrix.info.row_weights, max_bin, binned, threads), binned
    return processor.grower(binned, threads), binned
