"""The one place that chooses a back end and a grower, from the parameters and from where the rows are."""

from functools import cache

from hornbeam.data.binning.binned import Binned
from hornbeam.data.inputs.conform import conform
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.schema import Schema
from hornbeam.data.sources import BatchSource
from hornbeam.errors import unsupported
from hornbeam.learner.backends.combinations import check_combination
from hornbeam.learner.backends.cpu import CPU, Backend
from hornbeam.learner.cpu.exact import ExactRowStore, sort_table
from hornbeam.learner.cpu.grower import ApproxGrower
from hornbeam.learner.growth.grower import Grower
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.params.parse import Params
from hornbeam.runtime.parallel.team import Team


@cache
def backend_for(device: str) -> Backend:
    """The back end for a checked ``device`` parameter."""
    if device == "cpu":
        return CPU
    from hornbeam.learner.backends.gpu import GpuBackend

    return GpuBackend(device)


def check_supported(params: Params, matrix: MatrixData) -> None:
    """Refuse what cannot be trained where the rows are. The parameters have already been checked against each other."""
    n_workers = params.reducer.size
    if n_workers > 1 and not params.objective.works_across_workers:
        raise unsupported(f"{params.objective.name} across workers; do without it, or train on one machine")
    if params.tree.multi_projection_ratio < 1 and params.tree.multi_strategy != "multi_output_tree":
        raise ValueError("multi_projection_ratio needs multi_strategy='multi_output_tree'; set that, or drop the ratio")
    on_disk = isinstance(matrix.source, BatchSource) and matrix.source.folder is not None
    check_combination(params.tree, params.tree_method, params.device, bool(params.revisions), on_disk, n_workers)


def make_grower(matrix: MatrixData, schema: Schema, params: Params, threads: Team) -> tuple[Grower, Binned]:
    """Bin a matrix in the terms of a model's schema. Returns the grower for those bins, and the bins."""
    matrix.source.check_integers()
    if params.tree_method == "exact":
        return _exact_grower(matrix, schema, params.default_direction, threads)
    backend = backend_for(params.device)
    max_bin = params.max_bin or matrix.max_bin
    binned = matrix.binned(max_bin, threads, schema, params.reducer, backend.binner)
    if params.tree_method == "approx":
        return ApproxGrower(conform(matrix.table(), schema), matrix.info.row_weights, max_bin, binned, threads), binned
    return backend.hist_grower(binned, threads, params.reducer), binned


def _exact_grower(matrix: MatrixData, schema: Schema, default_direction: str, threads: Team) -> tuple[Grower, Binned]:
    table = conform(matrix.table(), schema)
    presorted, binned = sort_table(table, threads)
    absent_is_zero = table.sparse is not None and table.absent == 0

    def make_store(settings: TreeSettings, n_outputs: int) -> ExactRowStore:
        return ExactRowStore(binned, settings, threads, presorted, default_direction, absent_is_zero)

    return Grower(binned, threads, make_store), binned
