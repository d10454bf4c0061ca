"""One schema and one set of bins for a table whose rows lie on several workers."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned, check_row_count, plan_cells
from hornbeam.data.binning.cuts import choose_cuts
from hornbeam.data.binning.encode import encode_table
from hornbeam.data.binning.sketch import FeatureSummaries, block_limit, survey
from hornbeam.data.binning.summary import QuantileSummary, merge
from hornbeam.data.blocks import slices_of
from hornbeam.data.partial_schema import PartialSchema, merge_partial_schemas
from hornbeam.data.schema import Categories, Schema
from hornbeam.data.sources import DataSource
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

_GROUP_ENTRIES = 1 << 18


def shared_schema(source: DataSource, reducer: Reducer) -> Schema:
    """The schema that all workers' rows would give a model, if they were one table."""
    return _merged(source.partial_schema() if source.n_rows else None, reducer).fitted_schema()


def shared_extension(schema: Schema, source: DataSource, reducer: Reducer) -> Schema:
    """As ``extend``, by the new levels of all workers."""
    own = None
    if source.n_rows:
        longer = source.extend(schema)
        added = {
            j: replace(levels, labels=levels.labels[len(schema.categories[j].labels) :])
            for j, levels in longer.categories.items()
        }
        own = PartialSchema(replace(longer, categories=added), source.n_rows, source.is_sparse, longer.rules.empty, {})
    merged = _merged(own, reducer)
    new = merged.schema
    categories = dict(schema.categories)
    for j, levels in new.categories.items():
        if len(levels.labels):
            known = categories[j].labels
            labels = np.concatenate([known, levels.labels]) if len(known) else levels.labels
            categories[j] = replace(levels, labels=labels)
    return replace(schema, categories=categories, missing=new.missing, rules=replace(schema.rules, empty=merged.blank))


def _merged(own: PartialSchema | None, reducer: Reducer) -> PartialSchema:
    def join(left: Any, right: Any) -> Any:
        if left is None or right is None:
            return left or right
        try:
            return _plain(merge_partial_schemas(_partial_schema(left), _partial_schema(right)))
        except ValueError as error:
            raise ValueError(f"the workers' tables differ: {error}") from None

    reducer.agree({} if own is None else {"missing": repr(own.schema.missing)})
    return _partial_schema(reducer.merge(own and _plain(own), join))


def _plain(partial_schema: PartialSchema) -> Any:
    """In the types that workers can exchange."""
    categories = {
        j: vars(replace(levels, labels=levels.labels.tolist() if levels.is_text else levels.labels))
        for j, levels in partial_schema.schema.categories.items()
    }
    fields = vars(partial_schema.schema) | {"categories": categories}
    del fields["rules"]  # each worker fits the same ones to the merged partial_schema
    return fields, partial_schema.n_rows, partial_schema.is_sparse, sorted(partial_schema.blank), partial_schema.counts


def _partial_schema(plain: Any) -> PartialSchema:
    fields, n_rows, is_sparse, blank, counts = plain
    categories = {
        j: Categories(**levels | {"labels": np.array(levels["labels"], getattr(levels["labels"], "dtype", object))})
        for j, levels in fields["categories"].items()
    }
    return PartialSchema(Schema(**fields | {"categories": categories}), n_rows, is_sparse, frozenset(blank), counts)


def bin_share(table: Table, weights: NDArray[np.float32] | None, max_bin: int, team: Team, reducer: Reducer) -> Binned:
    """As ``bin_table``, for one worker's rows in the shared schema. Only the codes differ from worker to worker."""
    table, schema = table.on_host(), table.schema
    is_sparse = reducer.any(table.sparse is not None)
    (_, n_rows) = reducer.place(table.n_rows)
    if is_sparse and not table.n_rows:
        from scipy.sparse import csr_array

        table = replace(table, dense=None, sparse=csr_array((0, schema.n_features), dtype=np.float32))
    by_column = None if table.sparse is None else table.sparse.tocsc()
    own = survey(table, by_column, weights, max_bin, team, block_limit(max_bin)) if table.n_rows else []
    categorical = sorted(schema.categories)
    lowest = reducer.total(np.array([table.columns[j].min(initial=0) for j in categorical], np.int64), np.minimum)
    shape = Table(schema, table.n_rows, dict(zip(categorical, lowest[:, None], strict=True)))  # all that cuts read
    cuts = choose_cuts(shape, _merge_findings(own, schema, max_bin, team, reducer))
    check_row_count(table)
    n_stored = None if by_column is None else reducer.total(np.diff(by_column.indptr).astype(np.int64))
    layout, thresholds = plan_cells(replace(shape, n_rows=n_rows), cuts, n_stored)
    codes, level_is_seen = encode_table(table, by_column, weights, cuts, layout, thresholds, team)
    return Binned(schema, table.n_rows, cuts, layout, thresholds, reducer.total(level_is_seen, np.maximum), codes)


def _merge_findings(
    own: list[FeatureSummaries], schema: Schema, max_bin: int, team: Team, reducer: Reducer
) -> list[FeatureSummaries]:
    """A worker's groups of features depend on its rows and threads. These depend on the summaries' total lengths."""
    lengths = np.zeros(schema.n_features, np.int64)
    has_missing = np.zeros(schema.n_features, bool)
    for features, summary, missing in own:
        lengths[features], has_missing[features] = np.count_nonzero(summary.weights, axis=1), missing
    reducer.reduce(lengths)
    reducer.reduce(has_missing, np.logical_or)
    widths = np.minimum(1 << np.frexp(lengths)[1].astype(np.int64), block_limit(max_bin))
    widths[list(schema.categories)] = 0
    found = []
    for width in np.unique(widths[widths > 0]).tolist():
        alike = np.flatnonzero(widths == width)
        for part in slices_of(len(alike), max(1, _GROUP_ENTRIES // width)):
            merged = reducer.merge(tuple(_lines_of(own, alike[part], width)), _join_summaries)
            found.append(FeatureSummaries(alike[part], QuantileSummary(*merged), has_missing[alike[part]]))
    return team.map(lambda each: each._replace(summary=merge([each.summary], max_bin)), found)


def _join_summaries(left: Any, right: Any) -> Any:
    return tuple(merge([QuantileSummary(*left), QuantileSummary(*right)], left[0].shape[1]))


def _lines_of(own: list[FeatureSummaries], wanted: NDArray[np.intp], width: int) -> QuantileSummary:
    """This worker's summary of some ascending features."""
    shape = len(wanted), width
    lines = QuantileSummary(np.full(shape, np.nan), np.zeros(shape), np.full(len(wanted), np.nan))
    for features, summary, _ in own:
        places = np.minimum(wanted.searchsorted(features), len(wanted) - 1)
        sources = np.flatnonzero(wanted[places] == features)
        targets = places[sources]
        used = slice(min(width, summary.values.shape[1]))
        lines.values[targets, used] = summary.values[sources, used]
        lines.weights[targets, used] = summary.weights[sources, used]
        lines.highest[targets] = summary.highest[sources]
    return lines
