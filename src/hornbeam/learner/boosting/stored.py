"""Parameters that are stored: in a model, so that its file trains on as it would have, and by ``save_config``."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.aft import AcceleratedFailureTime
from hornbeam.learner.objectives.base import Objective, ObjectiveSettings
from hornbeam.learner.objectives.expectile import ExpectileError
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.learner.objectives.robust import PseudoHuberError, QuantileError
from hornbeam.learner.params.parse import Params, build_params, read_params
from hornbeam.learner.params.readers import numbers
from hornbeam.learner.params.table import ALIASES, GROWERS, OF_ONE_RUN, READERS
from hornbeam.model.formats.writing import XGBOOST_VERSION
from hornbeam.model.model import Model

_LEFT_OUT = OF_ONE_RUN | {"objective", "num_class"}  # a model has these two anyway

_OF_THE_MODEL = (
    "learner_model_param",
    "gbtree_model_param",
    "poisson_regression_param",
)  # sections that training does not read
_OF_THE_START = ("base_score", "boost_from_average", "num_target")  # XGBoost 3.5 repeats them outside the model
_GROWERS = GROWERS | {"grow_gpu_hist": "hist", "grow_gpu_approx": "approx"}
_NO_LIMIT = str(2**32 - 1)  # XGBoost 3.5's default max_cat_to_onehot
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


def write_config(values: Mapping[str, Any], model: Model | None, objective_block: Mapping[str, Any]) -> str:
    """The value in force of every parameter, and the size of the model, as XGBoost's nested JSON of strings.

    ``objective_block`` supplies what the objective has learned, such as the position biases of unbiased LambdaMART.
    """
    params = build_params(values)
    learned = {key: objective_block[key] for key in params.objective.learned_keys if key in objective_block}
    tree = vars(params.tree) | {"max_bin": params.max_bin or 256}
    del tree["numbers_leaves"], tree["rotated_features"]
    tree |= {"refresh_leaf": params.refresh_leaf, "default_direction": params.default_direction}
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
    revising = {"updater": values["updater"]} if params.revisions else {}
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
        "objective": params.objective.file_block() | learned | {"name": params.objective.name},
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
        given = {name: _shortest(value) for name, value in _settings(learner) if name not in _OF_THE_START}
        given["objective"] = learner["learner_train_param"]["objective"]
        given["eval_metric"] = [metric if isinstance(metric, str) else metric["name"] for metric in learner["metrics"]]
        booster = learner["gradient_booster"]
        booster = booster.get("gbtree", booster)  # an old dart booster wraps a gbtree
        given["num_parallel_tree"] = booster.get("gbtree_model_param", {}).get("num_parallel_tree")
        of_model = learner["learner_model_param"]
        given["num_class"] = of_model["num_class"]
        if not has_model and of_model.get("boost_from_average") == "0":
            given["base_score"] = of_model["base_score"]
        given = with_present_gpu_settings(_without_derived_updater(given, booster.get("specified_updater")))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise ValueError(f"expected the JSON text that save_config returns, but found {config!r:.60}") from None
    if given.get("max_cat_to_onehot") == _NO_LIMIT:
        given["max_cat_to_onehot"] = 2**31 - 1
    return read_params(given)


def read_learned(config: str | bytes) -> dict[str, list[float]]:
    """What the objective had learned, from a configuration that ``read_config`` takes."""
    learner = json.loads(config)["learner"]
    block = learner.get("objective", {})
    keys = OBJECTIVES[learner["learner_train_param"]["objective"]].learned_keys
    return {key: numbers(key, block[key]) for key in keys if block.get(key)}


def with_present_gpu_settings(params: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters in which ``device`` has replaced ``gpu_id``, ``predictor`` and ``gpu_hist``, as in XGBoost 2.0."""
    result = {name: value for name, value in params.items() if name not in ("gpu_id", "predictor")}
    if params.get("tree_method") == "gpu_hist":
        result |= {"tree_method": "hist", "device": params.get("device") or "cuda"}
    if str(params.get("updater")).startswith("grow_gpu_"):
        result["tree_method"] = _GROWERS.get(result.pop("updater").partition(",")[0])
    if params.get("gpu_id") is not None and (number := int(params["gpu_id"])) >= 0:
        result["device"] = f"cuda:{number}"
    return result


def _without_derived_updater(given: dict[str, Any], is_specified: bool) -> dict[str, Any]:
    """XGBoost lists the updater that it chose itself. As a parameter, that would overrule any later ``tree_method``."""
    method = _GROWERS.get(given.get("updater", "").partition(",")[0])
    if is_specified or method is None:
        return given
    if given.get("tree_method") == "auto" and method != "hist":  # as before XGBoost 2.0
        given = given | {"tree_method": method}
    return given | {"updater": None}


def _shortest(value: Any) -> Any:
    """XGBoost prints a float32 with nine digits. This gives the number that was meant, such as 0.3 for 0.300000012."""
    if isinstance(value, str) and re.fullmatch(r"-?\d+\.\d+(e-\d+)?", value) and f"{np.float32(value):.9g}" == value:
        return str(np.float32(value))
    return value


def _settings(part: Any) -> Iterator[tuple[str, Any]]:
    """The known parameters at any depth. The others are XGBoost's inner state."""
    for name, value in part.items() if isinstance(part, dict) else enumerate(part):
        if isinstance(value, dict | list):
            yield from () if name in _OF_THE_MODEL else _settings(value)
        elif name in READERS or name in ALIASES:
            yield str(name), value
