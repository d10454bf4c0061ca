"""Parameters that are stored: in a model, so that its file trains on as it would have, and by ``save_config``."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.aft import AcceleratedFailureTime
from hornbeam.learner.objectives.base import Objective, ObjectiveSettings
from hornbeam.learner.objectives.expectile import ExpectileError
from hornbeam.learner.objectives.robust import PseudoHuberError, QuantileError
from hornbeam.learner.params.parse import Params, build_params, read_params
from hornbeam.learner.params.table import ALIASES, OF_ONE_RUN, READERS
from hornbeam.model.formats.writing import XGBOOST_VERSION
from hornbeam.model.model import Model

_LEFT_OUT = OF_ONE_RUN | {"objective", "num_class"}  # a model has these two anyway

_OF_THE_MODEL = (
    "learner_model_param",
    "gbtree_model_param",
    "poisson_regression_param",
)  # sections that training does not read
_OF_METRICS: dict[str, type[Objective]] = {
    "huber_slope": PseudoHuberError,
    "quantile_alpha": QuantileError,
    "expectile_alpha": ExpectileError,
    "aft_loss_distribution": AcceleratedFailureTime,
}


def store_params(model: Model, values: Mapping[str, Any], params: Params, changed: set[str]) -> None:
    """Put parameters in a model. A parameter in ``changed`` is refused if it would alter what the margins mean."""
    objective = params.objective
    if max(objective.n_classes, 1) != max(model.n_classes, 1):
        raise ValueError(f"num_class is {objective.n_classes} for {objective.name}, but {model.n_classes} in the model")
    if objective.n_outputs not in (0, model.forest.n_outputs):
        raise ValueError(f"{objective.name} is set up for {objective.n_outputs} outputs, not {model.forest.n_outputs}")
    if objective.log_shift != (shift := model.metadata.log_shift):
        fitted = "the labels themselves" if shift is None else f"log(label + {shift:g})"
        raise ValueError(f"the trees were fitted to {fitted}; target_transform and target_shift cannot change")
    if objective.name != model.objective:
        old = objective_of(model)
        has_same_link = old.inverse_link_kernel == objective.inverse_link_kernel
        if not has_same_link or old.predicts_margins != objective.predicts_margins:
            raise ValueError(f"the model's objective is {old.name}, and {objective.name} has another link")
    if "base_score" in changed and not np.allclose(values["base_score"], model.base_score, atol=0):
        raise ValueError(f"base_score is {values['base_score']}, but the trees build on {model.base_score.tolist()}")
    learned = {key: value for key, value in model.objective_block.items() if key in objective.learned_keys}
    model.objective = objective.name
    model.objective_block = objective.file_block() | learned
    given = {name: value for name, value in values.items() if value != ()}  # () is a constraint that was removed
    model.metadata.parameters = {name: given[name] for name in sorted(given.keys() - _LEFT_OUT)}


def stored_params(model: Model) -> dict[str, Any]:
    """The checked parameters of a model. A file from XGBoost has only those of its objective."""
    sections = [section for section in model.objective_block.values() if isinstance(section, dict)]
    defaults = vars(ObjectiveSettings())
    listed = read_params({name: value for section in sections for name, value in section.items() if name in defaults})
    of_objective = {name: value for name, value in listed.items() if value != defaults[name]}
    fixed = {"objective": model.objective, "num_class": model.n_classes}
    if model.metadata.log_shift is not None:
        fixed |= {"target_transform": "log", "target_shift": model.metadata.log_shift}
    return of_objective | read_params(model.metadata.parameters) | read_params(fixed)


def objective_of(model: Model) -> Objective:
    """The objective that a model was trained by, with its settings and any transform of the target."""
    return build_params(stored_params(model)).objective


def intercept_of(model: Model) -> NDArray[np.float32]:
    """The margin that a file's base score stands for."""
    return objective_of(model).to_margin(model.base_score).astype(np.float32)


def write_config(values: Mapping[str, Any], model: Model | None) -> str:
    """The value in force of every parameter, and the size of the model, as XGBoost's nested JSON of strings."""
    params = build_params(values)
    tree = vars(params.tree) | {"max_bin": params.max_bin or 256}
    del tree["numbers_leaves"], tree["rotated_features"]
    directions = params.tree.monotone_constraints
    groups = params.tree.interaction_constraints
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
