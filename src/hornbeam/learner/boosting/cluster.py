"""The checks that a job's workers have one job: the same parameters, fields and trees."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.info import ROW_FIELDS, Info
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.text.labels import spelled
from hornbeam.learner.params.parse import Params
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.reducer import Reducer

_OF_ONE_WORKER = ("nthread", "verbosity")
_SAMPLED_IDS = 64


def across(reducer: Reducer, params: Params, values: Mapping[str, Any], model: Model | None) -> Params:
    """The parameters of a job, once all its workers are known to start alike."""
    if reducer.size == 1:
        return params
    shared = {name: repr(value) for name, value in values.items() if name not in _OF_ONE_WORKER}
    reducer.agree(
        {f"the parameter {name}": value for name, value in shared.items()}
        | {"which parameters are set": sorted(shared)}
        | {"the model to start from": model and f"{model.forest.n_rounds} rounds, {_digest(model.forest.trees)}"}
    )
    return replace(params, reducer=reducer, objective=params.objective.across(reducer))


def check_same_trees(trees: list[Tree], round_number: int, reducer: Reducer) -> None:
    """Workers part ways if a callback changes a parameter on only some of them."""
    reducer.agree({"the trees just grown": f"round {round_number}, {_digest(trees)}"})


def _digest(trees: Iterable[Tree]) -> str:
    return f"checksum {zlib.crc32(b''.join(tree.values.tobytes() for tree in trees)):08x}"


def match_fields(matrix: MatrixData, reducer: Reducer) -> None:
    """Check that the workers' matrices have the same fields, and give them to a matrix without rows."""
    info = matrix.info
    if not reducer.any(info.n_rows):
        raise ValueError("the data is empty: no worker has a row of it")
    if reducer.size == 1:
        return
    shapes = {name: None if (field := getattr(info, name)) is None else field.shape[1:] for name in ROW_FIELDS}
    own = {f"the field {name} (None if it is not set, else its shape in a row)": shapes[name] for name in shapes} | {
        "whether there are groups": info.group_starts is not None,
        "feature_weights": None if info.feature_weights is None else info.feature_weights.tolist(),
    }
    agreed = reducer.agree(own if info.n_rows else {})
    *row_shapes, has_groups, feature_weights = map(agreed.get, own)
    if not info.n_rows:
        fields: dict[str, Any] = {
            name: np.empty((0, *shape), np.float32)
            for name, shape in zip(ROW_FIELDS, row_shapes, strict=True)
            if shape is not None
        }
        fields["group_starts"] = np.zeros(1, np.int64) if has_groups else None
        fields["feature_weights"] = feature_weights and np.array(feature_weights, np.float32)
        matrix.info = Info(0, 0, **fields)
    if has_groups:
        _check_whole_groups(info, reducer)


def _check_whole_groups(info: Info, reducer: Reducer) -> None:
    """Look for a few of each worker's query ids among the others'. That finds rows dealt out, or cut mid-group."""
    ids = [] if info.group_ids is None else list(map(spelled, info.group_ids.tolist()))
    sample = [ids[i] for i in np.linspace(0, len(ids) - 1, min(len(ids), _SAMPLED_IDS)).astype(np.intp)]
    others = {each for rank, theirs in enumerate(reducer.gather(sample)) if rank != reducer.rank for each in theirs}
    if shared := others.intersection(ids):
        raise ValueError(
            f"the qid {min(shared)} is on several workers, but a group must lie whole on one; "
            "partition the rows by qid, or if each worker numbers its own groups, pass their sizes as group"
        )
