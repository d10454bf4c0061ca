"""The arguments of ``fit``, sorted into the training set, the evaluation sets and the options."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from hornbeam.api.booster import ModelSource
from hornbeam.api.callbacks import TrainingCallback
from hornbeam.data.inputs.frames import check_same_order

Fields = dict[str, Any]
"""One data set, as keyword arguments of ``DMatrix``."""


@dataclass(frozen=True)
class FitOptions:
    """The arguments of ``fit`` that are not rows."""

    verbose: bool | int | Literal["auto"] | None = None
    xgb_model: ModelSource | None = None
    feature_weights: Any = None
    eval_metric: Any = None
    early_stopping_rounds: int | None = None
    callbacks: Sequence[TrainingCallback] | None = None


def data_set(X: Any, y: Any, sample_weight: Any, base_margin: Any, group: Any = None, qid: Any = None) -> Fields:
    check_same_order(X, y=y)  # a DMatrix checks this too, but a classifier's labels have lost their index by then
    return {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin, "group": group, "qid": qid}


def evaluation_sets(
    eval_set: Sequence[tuple[Any, Any]] | None,
    sample_weight_eval_set: Sequence[Any] | None,
    base_margin_eval_set: Sequence[Any] | None,
    eval_group: Sequence[Any] | None = None,
    eval_qid: Sequence[Any] | None = None,
) -> list[Fields]:
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("eval_set must be a list of (X, y) pairs, as in eval_set=[(X_valid, y_valid)]")
    weights = _one_for_each("sample_weight_eval_set", sample_weight_eval_set, len(pairs))
    margins = _one_for_each("base_margin_eval_set", base_margin_eval_set, len(pairs))
    groups = _one_for_each("eval_group", eval_group, len(pairs))
    qids = _one_for_each("eval_qid", eval_qid, len(pairs))
    return [
        data_set(X, y, weight, margin, group, qid)
        for (X, y), weight, margin, group, qid in zip(pairs, weights, margins, groups, qids, strict=True)
    ]


def _one_for_each(name: str, entries: Sequence[Any] | None, n_sets: int) -> Sequence[Any]:
    if entries is None:
        return [None] * n_sets
    if len(entries) != n_sets:
        raise ValueError(f"{name} needs an entry for each of eval_set's {n_sets} pairs, not {len(entries)}")
    return entries


def is_same(first: Fields, second: Fields) -> bool:
    """Whether two sets are made of the very same objects, so that one matrix serves for both."""
    return all(first[name] is second[name] for name in first)
