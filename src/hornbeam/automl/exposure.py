"""Training with an exposure, such as the years for which a policy ran.

The trees learn the rate, which is the label over the exposure. With a weight of ``exposure ** (2 - power)``, its
Poisson, Tweedie or gamma loss has the same gradients as that of the label with an offset of log(exposure). The trees
never see the exposure. The finished model gets it as its last column, and adds its logarithm to every margin.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.booster import Booster
from hornbeam.automl.roles import Floats, Roles
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.learner.objectives.base import Objective
from hornbeam.learner.objectives.log_link import Gamma, Poisson, Tweedie
from hornbeam.learner.params.parse import build_params, read_params
from hornbeam.model.tree import LEAF

_LARGEST_USUAL_COUNT = 50  # where most labels are 0, larger ones are amounts, even if they are whole numbers


def variance_power(objective: Objective) -> float | None:
    """1 for Poisson, 2 for gamma, a Tweedie objective's own, and None for any other."""
    return objective.parameter if isinstance(objective, Poisson | Tweedie | Gamma) else None


def with_log_link(params: Mapping[str, Any], labels: NDArray[Any]) -> dict[str, Any]:
    """The parameters, with Poisson for counts or Tweedie for amounts, unless they have an objective."""
    if params.get("target_transform") == "log":
        raise ValueError("an exposure brings a log link of its own; leave out target_transform")
    is_counts = are_counts(labels) and "tweedie_variance_power" not in params
    chosen = {"objective": Poisson.name if is_counts else Tweedie.name} | dict(params)
    objective = build_params(read_params(chosen)).objective
    if variance_power(objective) is None:
        raise ValueError(
            f"an exposure needs a log link, which {objective.name} lacks; "
            f"use {Poisson.name}, {Tweedie.name} or {Gamma.name}, or leave the objective out"
        )
    objective.check_labels(np.atleast_2d(labels))  # now, while they are the user's own numbers and not rates
    return chosen


def are_counts(labels: NDArray[Any]) -> bool:
    positive = labels[labels > 0]
    is_mostly_zero = 0 < len(positive) < len(labels) / 2
    return not (positive % 1).any() and not (is_mostly_zero and np.median(positive) > _LARGEST_USUAL_COUNT)


def training_targets(labels: Floats, roles: Roles, params: Mapping[str, Any]) -> tuple[Floats, Floats | None]:
    """The labels and the weights that the trees are fitted to."""
    if roles.exposures is None:
        return labels, roles.weights
    power = variance_power(build_params(params).objective)
    assert power is not None
    weights = roles.exposures ** (2 - power)
    return labels / roles.exposures, weights if roles.weights is None else weights * roles.weights


def with_exposure(table: Table, roles: Roles) -> Table:
    """A table of features as the finished model reads it."""
    if roles.exposures is None or roles.exposure_schema is None:
        return table
    columns = {j: table.stored(j) for j in range(table.schema.n_features)} | {table.schema.n_features: roles.exposures}
    return replace(table, schema=_extended(table.schema, roles.exposure_schema), columns=columns, dense=None)


def remember_roles(booster: Booster, roles: Roles) -> Booster:
    """Record the roles in a finished model. One of rates then reads the exposure too, and predicts totals."""
    model = booster.reset()._model
    model.metadata.weight_name = roles.names.weight
    model.metadata.time_name = roles.names.time
    if roles.exposure_schema is None:
        return booster
    n_columns = model.schema.n_features
    trees = []
    for tree in model.forest.trees:
        nodes = tree.nodes.copy()
        nodes["feature"][(nodes["left"] != LEAF) & (nodes["feature"] >= n_columns)] += 1  # derived features come last
        trees.append(replace(tree, nodes=nodes))
    model.forest = replace(model.forest, trees=trees)
    model.schema = _extended(model.schema, roles.exposure_schema)
    model.metadata.exposure_feature = n_columns
    return booster


def _extended(schema: Schema, column: Schema) -> Schema:
    """With one more numeric column."""
    last = schema.n_features
    notations = dict(schema.rules.notations) | {last + j: each for j, each in column.rules.notations.items()}
    return replace(
        schema,
        n_features=last + 1,
        names=(*(schema.names or ()), *(column.names or ())),
        types=schema.types and (*schema.types, "float"),
        kinds=schema.kinds | {last + j: kind for j, kind in column.kinds.items()},
        rules=replace(schema.rules, notations=notations),
    )
