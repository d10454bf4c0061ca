"""One schema for a table that comes in parts: batches, or the rows of several workers.

The levels and types may differ from part to part, so each part gives a partial schema, and those are merged.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Categories, Schema
from hornbeam.data.table import Table
from hornbeam.data.text.column import count_positions
from hornbeam.runtime.parallel.reducer import Reducer


class PartialSchema(NamedTuple):
    """The schema of some of a table's rows. ``conform`` puts each part in the terms of the merged ``schema``."""

    schema: Schema
    n_rows: int
    is_sparse: bool
    blank: frozenset[int]
    """The columns of a frame that hold nothing but missing values, so that their type says nothing."""

    counts: dict[int, NDArray[np.intp]]
    """For each feature of plain text, the number of rows that hold each of its labels."""

    def fitted_schema(self) -> Schema:
        """The schema of a model that is first trained on these rows."""
        if not self.counts and not self.blank:
            return self.schema
        from hornbeam.data.inputs.fitting import fit_schema

        return fit_schema(self.schema, self.counts, self.blank)


def partial_schema_of(table: Table, earlier: PartialSchema | None = None) -> PartialSchema:
    """The partial schema of a part, together with the parts before it if there are any."""
    schema = table.schema
    is_frame = table.sparse is None and (schema.names is not None or bool(table.columns))
    blank = frozenset(j for j in range(schema.n_features if is_frame else 0) if table.is_empty(j))
    plain_text = {j: levels for j, levels in schema.categories.items() if not levels.declared}
    counts = {j: count_positions(table.columns[j], len(levels.labels)) for j, levels in plain_text.items()}
    own = PartialSchema(schema, table.n_rows, table.sparse is not None, blank, counts)
    return own if earlier is None else merge_partial_schemas(earlier, own)


def merge_partial_schemas(first: PartialSchema, second: PartialSchema) -> PartialSchema:
    """Levels that differ between the parts become their sorted union, as they would in one column of text."""
    _check_alike(first, second)
    ours = first.schema
    theirs = second.schema
    categories = {}
    kinds = {}
    types = list(ours.types or theirs.types or ())
    for j in sorted({*ours.categories, *theirs.categories, *ours.kinds, *theirs.kinds}):
        with_values = [part.schema for part in (first, second) if j not in part.blank] or [ours]
        if _describe_values(with_values[0], j) != _describe_values(with_values[-1], j):
            raise ValueError(
                f"{ours.describe(j)} holds {_describe_values(theirs, j)} here, "
                f"but {_describe_values(ours, j)} in earlier rows; give it one type throughout"
            )
        if j in with_values[0].kinds:
            kinds[j] = with_values[0].kinds[j]
        if j in with_values[0].categories:
            alike = [
                schema.categories[j]
                for schema in (ours, theirs)
                if _describe_values(schema, j) == _describe_values(with_values[0], j)
            ]
            categories[j] = _union(alike[0], alike[-1])
    if theirs.types and theirs.types != ours.types:
        for j, (our, their) in enumerate(zip(types, theirs.types, strict=True)):
            kept = {our, their} - {"c"}
            types[j] = "c" if j in categories else kept.pop() if len(kept) == 1 else "float"
    schema = replace(ours, types=tuple(types) or None, categories=categories, kinds=kinds)
    counts = {j: _added_counts(j, levels, first, second) for j, levels in categories.items() if not levels.declared}
    return PartialSchema(schema, first.n_rows + second.n_rows, first.is_sparse, first.blank & second.blank, counts)


def _added_counts(feature: int, levels: Categories, *parts: PartialSchema) -> NDArray[np.intp]:
    counts = np.zeros(len(levels.labels), np.intp)
    for part in parts:
        if feature in part.counts:
            labels = part.schema.categories[feature].labels.tolist()
            counts[list(map(levels.position_of.__getitem__, labels))] += part.counts[feature]
    return counts


def _check_alike(first: PartialSchema, second: PartialSchema) -> None:
    ours = first.schema
    theirs = second.schema
    if first.is_sparse != second.is_sparse:
        raise ValueError("some rows come as a sparse matrix and others do not; give them all in one form")
    if ours.n_features != theirs.n_features:
        raise ValueError(f"the data has {theirs.n_features} columns here, but {ours.n_features} in earlier rows")
    if ours.names != theirs.names:
        j = next(j for j in range(ours.n_features) if ours.describe(j) != theirs.describe(j))
        raise ValueError(
            f"the data has {theirs.describe(j)} where earlier rows have {ours.describe(j)}; "
            "give all rows the same columns, in the same order"
        )


def _describe_values(schema: Schema, feature: int) -> str:
    levels = schema.categories.get(feature)
    kind = schema.kinds.get(feature, "number")
    if levels is None:
        return f"{kind} values"
    return "text" if levels.is_text else "bare codes" if levels.coded else f"{kind} categories"


def _union(first: Categories, second: Categories) -> Categories:
    if first is second or not len(second.labels) or np.array_equal(first.labels, second.labels):
        return first
    if not len(first.labels):
        return second
    labels = sorted({*first.labels.tolist(), *second.labels.tolist()})
    return replace(first, labels=np.array(labels, object if first.is_text else None))


def merge_across_workers(own: PartialSchema | None, reducer: Reducer) -> PartialSchema:
    """That of all workers' rows, as if they were one table. A worker without rows passes None."""

    def merge_sent(left: Any, right: Any) -> Any:
        if left is None or right is None:
            return left or right
        try:
            return _to_message(merge_partial_schemas(_from_message(left), _from_message(right)))
        except ValueError as error:
            raise ValueError(f"the workers' tables differ: {error}") from None

    reducer.agree({} if own is None else {"missing": repr(own.schema.missing)})
    return _from_message(reducer.merge(own and _to_message(own), merge_sent))


def extend_across_workers(schema: Schema, extended: Schema, n_rows: int, is_sparse: bool, reducer: Reducer) -> Schema:
    """A model's schema with the new levels of all workers. ``extended`` has those of this worker's rows."""
    own = None
    if n_rows:
        new_levels = {
            j: replace(levels, labels=levels.labels[len(schema.categories[j].labels) :])
            for j, levels in extended.categories.items()
        }
        own = PartialSchema(replace(extended, categories=new_levels), n_rows, is_sparse, extended.rules.empty, {})
    merged = merge_across_workers(own, reducer)
    categories = dict(schema.categories)
    for j, levels in merged.schema.categories.items():
        if len(levels.labels):
            known = categories[j].labels
            labels = np.concatenate([known, levels.labels]) if len(known) else levels.labels
            categories[j] = replace(levels, labels=labels)
    rules = replace(schema.rules, empty=merged.blank)
    return replace(schema, categories=categories, missing=merged.schema.missing, rules=rules)


def _to_message(part: PartialSchema) -> Any:
    """In the types that workers can exchange."""
    categories = {
        j: vars(replace(levels, labels=levels.labels.tolist() if levels.is_text else levels.labels))
        for j, levels in part.schema.categories.items()
    }
    fields = vars(part.schema) | {"categories": categories}
    del fields["rules"]  # each worker fits the same ones to the merged result
    return fields, part.n_rows, part.is_sparse, sorted(part.blank), part.counts


def _from_message(message: Any) -> PartialSchema:
    fields, n_rows, is_sparse, blank, counts = message
    categories = {
        j: Categories(**levels | {"labels": np.array(levels["labels"], getattr(levels["labels"], "dtype", object))})
        for j, levels in fields["categories"].items()
    }
    return PartialSchema(Schema(**fields | {"categories": categories}), n_rows, is_sparse, frozenset(blank), counts)
