"""The training set and the evaluation sets, as ``fit`` receives them."""

from collections.abc import Mapping
from typing import Any

from hornbeam.data.inputs.frames import check_same_order

Fields = dict[str, Any]
"""Arguments of ``DMatrix``."""

_ARGUMENTS = {  # a field, and fit's arguments for the training set and for the evaluation sets
    "weight": ("sample_weight", "sample_weight_eval_set"),
    "base_margin": ("base_margin", "base_margin_eval_set"),
    "group": ("group", "eval_group"),
    "qid": ("qid", "eval_qid"),
}


def training_set(arguments: Mapping[str, Any]) -> Fields:
    check_same_order(arguments["X"], y=arguments["y"])  # a classifier's labels lose their index on the way
    fields = {field: arguments.get(name) for field, (name, _) in _ARGUMENTS.items()}
    return {"data": arguments["X"], "label": arguments["y"], **fields}


def evaluation_sets(arguments: Mapping[str, Any]) -> list[Fields]:
    pairs = [] if arguments["eval_set"] is None else list(arguments["eval_set"])
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("eval_set must be a list of (X, y) pairs, as in eval_set=[(X_valid, y_valid)]")
    for X, y in pairs:
        check_same_order(X, y=y)
    sets = [{"data": X, "label": y} for X, y in pairs]
    for field, (_, name) in _ARGUMENTS.items():
        entries = [None] * len(sets) if arguments.get(name) is None else arguments[name]
        if len(entries) != len(sets):
            raise ValueError(f"{name} needs an entry for each of eval_set's {len(sets)} pairs, not {len(entries)}")
        for fields, entry in zip(sets, entries, strict=True):
            fields[field] = entry
    return sets


def is_same(first: Fields, second: Fields) -> bool:
    """Whether two sets are made of the very same objects, so that one matrix serves for both."""
    return all(first[name] is second[name] for name in first)
