"""The parameters that a model carries, so that its file trains on as it would have."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import Objective, ObjectiveSettings
from hornbeam.learner.params.parse import Params, build_params, read_params
from hornbeam.learner.params.table import OF_ONE_RUN
from hornbeam.model.model import Model

_LEFT_OUT = OF_ONE_RUN | {"objective", "num_class"}  # a model has these two anyway


def store_params(model: Model, values: Mapping[str, Any], params: Params, changed: set[str]) -> None:
    """Put parameters in a model. Those named in ``changed`` must leave its margins their meaning."""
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
        if (old.inverse_link_kernel, old.predicts_margins) != (
            objective.inverse_link_kernel,
            objective.predicts_margins,
        ):
            raise ValueError(f"the model's objective is {old.name}, and {objective.name} has another link")
    if "base_score" in changed and not np.allclose(values["base_score"], model.base_score, atol=0):
        raise ValueError(f"base_score is {values['base_score']}, but the trees build on {model.base_score.tolist()}")
    learned = {key: value for key, value in model.objective_block.items() if key in objective.learned_keys}
    model.objective = objective.name
    model.objective_block = objective.file_block() | learned
    given = {name: value for name, value in values.items() if value != ()}  # that is a constraint which was lifted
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
