"""Parameters in the nested JSON of XGBoost's ``save_config``, where every value is a string."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from hornbeam.forest.model import Model
from hornbeam.formats.writing import XGBOOST_VERSION
from hornbeam.objectives.aft import AcceleratedFailureTime
from hornbeam.objectives.base import Objective
from hornbeam.objectives.expectile import ExpectileError
from hornbeam.objectives.robust import PseudoHuberError, QuantileError
from hornbeam.params.parse import build_params, read_params
from hornbeam.params.table import ALIASES, READERS

_OF_THE_MODEL = ("learner_model_param", "gbtree_model_param", "poisson_regression_param")  # not about growing more
_OF_METRICS: dict[str, type[Objective]] = {
    "huber_slope": PseudoHuberError,
    "quantile_alpha": QuantileError,
    "expectile_alpha": ExpectileError,
    "aft_loss_distribution": AcceleratedFailureTime,
}


def write_config(values: Mapping[str, Any], model: Model | None) -> str:
    """The value in force of every parameter, and the size of the model."""
    params = build_params(values)
    tree = vars(params.tree) | {"max_bin": params.max_bin or 256}
    del tree["numbers_leaves"], tree["rotated_features"]
    directions, groups = params.tree.monotone_constraints, params.tree.interaction_constraints
    tree["monotone_constraints"] = (
        directions if isinstance(directions, Mapping) else f"({','.join(map(str, directions))})"
    )
    tree["interaction_constraints"] = json.dumps(groups) if groups else ""
    general = {"device": values.get("device", "cpu"), "nthread": params.nthread or 0, "seed": tree.pop("seed")}
    n_classes = params.objective.n_classes
    of_model = {
        "base_score": f"[{','.join(map(str, (params.base_score or [0.5]) if model is None else model.base_score))}]",
        "boost_from_average": params.boost_from_average and params.base_score is None,
        "num_class": n_classes,
        "num_feature": model.schema.n_features if model else 0,
        "num_target": model.forest.n_outputs if model and not n_classes else params.num_target or 1,
    }
    sizes = {
        "num_parallel_tree": params.num_parallel_tree or (model.n_parallel_trees if model else 1),
        "num_trees": len(model.forest.trees) if model else 0,
    }
    method = {
        "process_type": values.get("process_type", "default"),
        "tree_method": params.tree_method if "updater" in values else values.get("tree_method", "auto"),
    }
    revising = {"updater": values["updater"], "refresh_leaf": params.refresh_leaf} if params.revisions else {}
    training = {
        "booster": "gbtree",
        "disable_default_eval_metric": values.get("disable_default_eval_metric", False),
        "multi_strategy": params.tree.multi_strategy,
        "objective": params.objective.name,
    } | {name: values.get(name) for name in ("target_transform", "target_shift")}
    blocks = {  # XGBoost lists a metric's parameters with it
        section: entries
        for name, kind in _OF_METRICS.items()
        if name in values or kind is type(params.objective)
        for section, entries in kind(params.objective.settings).file_block().items()
    }
    learner = {
        "generic_param": _section(general) | {"rng_state": ""},  # XGBoost needs the key; Hornbeam's draws have no state
        "gradient_booster": {
            "gbtree_model_param": _section(sizes),
            "dart_train_param": _section(vars(params.dropout)),
            "gbtree_train_param": _section(method | revising),
            "name": "gbtree",
            "specified_updater": False,
            "tree_train_param": _section(tree),
            "updater": [],
        },
        "learner_model_param": _section(of_model),
        "learner_train_param": _section(training),
        "metrics": [{"name": metric.name} | blocks for metric in params.metrics],
        "objective": params.objective.file_block() | {"name": params.objective.name},
    }
    return json.dumps({"learner": learner, "version": XGBOOST_VERSION}, separators=(",", ":"), sort_keys=True)


def _section(values: Mapping[str, Any]) -> dict[str, str]:
    """Values as strings, under their aliases too."""
    aliased = {alias: values[name] for alias, name in ALIASES.items() if name in values} | dict(values)
    return {name: str(int(v) if isinstance(v, bool) else v) for name, v in aliased.items() if v is not None}


def read_config(config: str | bytes, has_model: bool) -> dict[str, Any]:
    """The checked parameters in either library's configuration. A model keeps its own base score."""
    try:
        learner = json.loads(config)["learner"]
        given = dict(_settings(learner)) | {"objective": learner["learner_train_param"]["objective"]}
        given["eval_metric"] = [metric if isinstance(metric, str) else metric["name"] for metric in learner["metrics"]]
        booster = learner["gradient_booster"]
        sizes = booster.get("gbtree", booster).get("gbtree_model_param", {})  # an old dart booster wraps a gbtree
        given["num_parallel_tree"] = sizes.get("num_parallel_tree")
        if not has_model and learner["learner_model_param"].get("boost_from_average") == "0":
            given["base_score"] = learner["learner_model_param"]["base_score"]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise ValueError(f"expected the JSON text that save_config returns, but found {config!r:.60}") from None
    return {"num_class": 0} | read_params(given)


def _settings(part: Any) -> Iterator[tuple[str, Any]]:
    """The known parameters at any depth. The others are XGBoost's inner state."""
    for name, value in part.items() if isinstance(part, dict) else enumerate(part):
        if isinstance(value, dict | list):
            yield from () if name in _OF_THE_MODEL else _settings(value)
        elif name in READERS or name in ALIASES:
            yield str(name), value
