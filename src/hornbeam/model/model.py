"""Everything that a model file holds."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import DerivedFeatures, column_names, tree_schema
from hornbeam.data.schema import Schema
from hornbeam.model.forest import Forest
from hornbeam.model.metadata import Metadata

ESTIMATOR_ATTRIBUTE = "scikit_learn"
"""The attribute in which the estimators of XGBoost and Hornbeam record their type, as JSON."""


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

    metadata: Metadata = field(default_factory=Metadata)

    derived: DerivedFeatures | None = None
    """Features that are computed from the columns of ``schema``. The trees number them after those."""

    @property
    def tree_schema(self) -> Schema:
        """All that the trees read, by name: the columns, and then any derived features."""
        return tree_schema(self.schema, self.derived)

    @property
    def exposure_name(self) -> str | None:
        """The column to which predictions are in proportion, if there is one."""
        feature = self.metadata.exposure_feature
        return None if feature is None else column_names(self.schema)[feature]

    def copy(self) -> "Model":
        """A model that can be trained on or changed without changing this one. Trees never change, so are shared."""
        forest = self.forest.sliced(range(self.forest.n_rounds))
        return replace(self, forest=forest, attributes=dict(self.attributes), metadata=replace(self.metadata))

    @property
    def estimator_type(self) -> str | None:
        """The type of the estimator that saved the model, such as "classifier", if one did."""
        try:
            record = json.loads(self.attributes.get(ESTIMATOR_ATTRIBUTE, "{}"))
        except ValueError:  # users may set any attribute to any text
            return None
        return record.get("_estimator_type") if isinstance(record, dict) else None
