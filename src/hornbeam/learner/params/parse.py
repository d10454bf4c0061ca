"""The typed parameters, and the way to them from what a user writes."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from hornbeam.errors import unknown
from hornbeam.learner.backends.combinations import check_combination
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.metrics.base import Metric
from hornbeam.learner.metrics.registry import make_metric
from hornbeam.learner.objectives.base import LossSettings, Objective, ObjectiveSettings
from hornbeam.learner.objectives.log_target import LogTarget
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.learner.params.table import ALIASES, GROWERS, OF_THE_DATA, READERS, REVISERS, WITHOUT_EFFECT
from hornbeam.model.dropout import DropoutSettings
from hornbeam.model.limits import check_round_size
from hornbeam.runtime.jit import notice
from hornbeam.runtime.parallel.reducer import ALONE, Reducer

UserParams = Mapping[str, Any] | Iterable[tuple[str, Any]] | None
_Settings = TypeVar("_Settings")


@dataclass(frozen=True)
class Params:
    """Everything that the parameters decide. Inner code sees no alias and no unchecked value."""

    tree: TreeSettings
    objective: Objective
    metrics: tuple[Metric, ...]
    max_bin: int | None = None
    """None leaves it to the data: a ``QuantileDMatrix`` has its own."""

    base_score: list[float] | None = None
    boost_from_average: bool = True
    num_target: int | None = None
    nthread: int | None = None
    device: str = "cpu"
    tree_method: str = "hist"
    """hist, approx or exact, whether ``tree_method`` or ``updater`` chose it."""

    default_direction: str = "learn"
    num_parallel_tree: int | None = None
    """None leaves it to the model."""

    dropout: DropoutSettings = DropoutSettings()  # noqa: RUF009 (it is frozen)
    revisions: tuple[str, ...] = ()
    """The steps of ``process_type="update"``, in order."""

    refresh_leaf: bool = True
    reducer: Reducer = ALONE
    """Sums statistics over all workers, in distributed training."""


def read_params(params: UserParams) -> dict[str, Any]:
    """Check each of a user's parameters, and return them under their main names, as JSON values.

    None stands for a parameter that is not given. In a list of pairs, a later entry replaces an
    earlier one of the same spelling, but metrics add up.
    """
    spelled: dict[str, Any] = {}
    for spelling, given in _pairs(params):
        name = ALIASES.get(spelling, spelling)
        if name == "verbosity" and given in (0, "0"):
            notice.silence()
        is_default_missing = name == "missing" and isinstance(given, float) and math.isnan(given)  # from get_params()
        if given is None or name in WITHOUT_EFFECT or is_default_missing:
            continue
        if name in OF_THE_DATA:
            raise ValueError(f"{name} describes the data: pass it to DMatrix, not among the parameters")
        if name not in READERS:
            raise unknown("parameter", name, [*READERS, *ALIASES, *WITHOUT_EFFECT])
        value = READERS[name](spelling, given)
        spelled[spelling] = spelled.get(spelling, []) + value if name == "eval_metric" else value
    return _merge_aliases(spelled)


def _pairs(params: UserParams) -> list[tuple[str, Any]]:
    try:
        return [(str(name), value) for name, value in (params.items() if isinstance(params, Mapping) else params or ())]
    except (TypeError, ValueError):
        raise ValueError(f"params must be a dict or a list of (name, value) pairs, not {params!r:.80}") from None


def _merge_aliases(spelled: dict[str, Any]) -> dict[str, Any]:
    first: dict[str, str] = {}
    for spelling, value in spelled.items():
        other = first.setdefault(ALIASES.get(spelling, spelling), spelling)
        if spelled[other] != value:
            raise ValueError(f"{other}={spelled[other]} and {spelling}={value} are the same parameter; give one")
    return {name: spelled[spelling] for name, spelling in first.items()}


def build_params(values: Mapping[str, Any]) -> Params:
    """The typed parameters for values that ``read_params`` gave, checked against each other."""
    values = {**values, "tree_method": _tree_method(values)}
    values = {**values, "dropout": _fill(DropoutSettings, values), "revisions": _revisions(values)}
    n_classes = values.get("num_class", 0)
    kind = OBJECTIVES[values.get("objective", "multi:softmax" if n_classes > 1 else "reg:squarederror")]
    objective = kind(_fill(ObjectiveSettings, values))
    check_round_size(objective.n_outputs or values.get("num_target", 1), values.get("num_parallel_tree", 1))
    if n_classes > 1 and not objective.n_classes:
        raise ValueError(f"num_class={n_classes} does not suit {objective.name}; drop it, or use multi:softprob")
    tree = _fill(TreeSettings, values)
    check_combination(tree, values["tree_method"], values.get("device", "cpu"))
    default_metrics = [] if values.get("disable_default_eval_metric") else [objective.default_metric]
    metric_names = values.get("eval_metric") or default_metrics
    metric_settings = _fill(LossSettings, values)
    metrics = tuple(make_metric(name, metric_settings) for name in dict.fromkeys(metric_names))
    for metric in metrics:
        if metric.takes_bounds != objective.takes_bounds:
            raise ValueError(
                f"the metric {metric.name} does not suit {objective.name}: "
                "aft-nloglik and interval-regression-accuracy are the metrics of survival:aft, and of nothing else"
            )
        if metric.takes_variance and not objective.predicts_variance:
            raise ValueError(f"the metric {metric.name} needs the objective reg:normal, not {objective.name}")
    objective = _transformed(objective, values, metric_names[-1] if metric_names else "")
    return _fill(Params, {**values, "tree": tree, "objective": objective, "metrics": metrics})


def _transformed(objective: Objective, values: Mapping[str, Any], metric: str) -> Objective:
    shift = values.get("target_shift", 0.0)
    if values.get("target_transform") == "log":
        return LogTarget(objective, shift, metric)
    if shift:
        raise ValueError(f"target_shift={shift:g} needs target_transform='log'")
    return objective


def warn_of_idle(values: Mapping[str, Any], objective: Objective) -> None:
    """Warn of settings that only other objectives use. It is no error, as a search over objectives may pass them."""
    sections = [
        names for section, names in objective.file_block().items() if section not in objective.constant_sections
    ]
    used = {"num_class"}.union(*sections)
    used |= vars(LossSettings()).keys() if "eval_metric" in values else set()
    defaults = vars(ObjectiveSettings())
    if unused := [name for name in defaults if name not in used and values.get(name, defaults[name]) != defaults[name]]:
        warnings.warn(f"the objective {objective.name} makes no use of {', '.join(unused)}", stacklevel=4)


def default_metric(objective: Objective) -> Metric:
    """The metric that measures an objective's own loss."""
    return make_metric(objective.default_metric, _fill(LossSettings, vars(objective.settings)))


def _revisions(values: Mapping[str, Any]) -> tuple[str, ...]:
    """The updaters to run on existing trees. Empty unless both parameters are set, which may happen one at a time."""
    is_update = values.get("process_type") == "update" and values.get("updater") in REVISERS
    return tuple(values["updater"].split(",")) if is_update else ()


def _tree_method(values: Mapping[str, Any]) -> str:
    """The way of finding splits. As in XGBoost, an ``updater`` overrules ``tree_method``."""
    method: str = GROWERS.get(values.get("updater", "").partition(",")[0]) or values.get("tree_method", "auto")
    return "hist" if method == "auto" else method


def _fill(kind: type[_Settings], values: Mapping[str, Any]) -> _Settings:
    """A dataclass with those of the values that it has fields for."""
    return kind(**{field.name: values[field.name] for field in fields(kind) if field.name in values})  # type: ignore[arg-type]
