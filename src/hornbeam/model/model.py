"""Everything that a model file holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.model.forest import Forest

ZEROS_APART = "zeros_apart"
"""The key in the extras of a model trained on a sparse matrix whose zeros may part from its missing values."""

LOG_SHIFT = "log_shift"
"""The key in the extras of a model whose margins are log(prediction + shift). It holds the shift."""


@dataclass(eq=False)
class Model:
    """A forest, the columns that it reads, and what its margins mean.

    Nothing here knows a link function. Whoever sets ``forest.intercept`` also sets ``base_score``,
    and the loader of a file from XGBoost is handed a function that gives the one from the other.
    """

    schema: Schema
    forest: Forest
    objective: str
    """XGBoost's name, such as "binary:logistic"."""

    objective_block: dict[str, Any]
    """The file's objective without its name: ``{"reg_loss_param": {"scale_pos_weight": "1"}}``."""

    base_score: NDArray[np.float32]
    """(outputs,): the intercept plus the offset as XGBoost stores it, before the link."""

    n_classes: int = 0
    """XGBoost's ``num_class``: the number of outputs of a multiclass model, and otherwise 0."""

    n_parallel_trees: int = 1
    """XGBoost's ``num_parallel_tree``."""

    attributes: dict[str, str] = field(default_factory=dict)
    """What ``Booster.attr`` shows. The name "hornbeam" is reserved."""

    extras: dict[str, Any] = field(default_factory=dict)
    """Whatever else must survive a save, such as training parameters, as plain JSON values.

    If another program changes the trees, a load drops "parameters" and keeps the rest.
    ``formats.additions`` lists the items that go."""
