"""The parameters that decide the shape of a tree, and its constraints as arrays over a table's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.errors import unknown


@dataclass(frozen=True)
class TreeSettings:
    """Validated tree parameters, under XGBoost's names and with its defaults."""

    learning_rate: float = 0.3
    gamma: float = 0.0
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    min_child_weight: float = 1.0
    max_delta_step: float = 0.0
    max_depth: int = 6
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float = 1.0
    extra_trees: bool = False
    max_cat_to_onehot: int | None = None
    """None is 4, and also splits off one level at a time wherever the levels look like noise."""

    max_cat_threshold: int = 64
    seed: int = 0
    sampling_method: str = "uniform"
    multi_strategy: str = "one_output_per_tree"
    multi_projection_ratio: float = 1.0
    monotone_constraints: Sequence[int] | Mapping[str, int] = ()
    interaction_constraints: Sequence[Sequence[int | str]] = ()

    numbers_leaves: bool = False
    """Not a parameter. Each leaf's value is then its node number, so margins of zero come back as the rows' leaves."""

    rotated_features: tuple[int, ...] = ()
    """Not a parameter. Some rounds may use only a part of these features, and a different part each time."""

    def limits(self, n_rows: int) -> tuple[int, int]:
        """The greatest depth and the most leaves that a tree can have."""
        depth = min(self.max_depth or n_rows, n_rows)
        return depth, min(self.max_leaves or n_rows, n_rows, 2 ** min(depth, 30))

    @property
    def samples_by_gradient(self) -> bool:
        """Whether rows are sampled by the size of their gradients."""
        return self.sampling_method == "gradient_based" and self.subsample < 1

    @property
    def masks_each_node(self) -> bool:
        """Whether the nodes of one tree may choose from different features."""
        return min(self.colsample_bylevel, self.colsample_bynode) < 1 or bool(self.interaction_constraints)

    @property
    def masks_features(self) -> bool:
        """Whether any node may be denied a feature."""
        return self.masks_each_node or self.colsample_bytree < 1 or bool(self.rotated_features)


def _features(parameter: str, entries: Sequence[int | str], schema: Schema) -> list[int]:
    names = {name: j for j, name in enumerate(schema.names or ())}
    for entry in entries:
        if isinstance(entry, str) and entry not in names:
            if not names:
                raise ValueError(f"{parameter} names {entry!r}, but the data's columns have no names; use numbers")
            raise unknown(f"column in {parameter}", entry, names)
        if isinstance(entry, int) and not 0 <= entry < schema.n_features:
            raise ValueError(f"{parameter} refers to column {entry}, but the data has {schema.n_features} columns")
    return [names[entry] if isinstance(entry, str) else entry for entry in entries]


def monotone_directions(constraints: Sequence[int] | Mapping[str, int], schema: Schema) -> NDArray[np.int8]:
    """1, -1 or 0 for each feature. A short list leaves the last features free, as in XGBoost."""
    directions = np.zeros(schema.n_features, np.int8)
    if not constraints:
        return directions
    if isinstance(constraints, Mapping):
        numbered = [int(key) if key.isdecimal() and key not in (schema.names or ()) else key for key in constraints]
        directions[_features("monotone_constraints", numbered, schema)] = list(constraints.values())
    elif len(constraints) > schema.n_features:
        raise ValueError(f"monotone_constraints has {len(constraints)} entries for {schema.n_features} columns")
    else:
        directions[: len(constraints)] = constraints
    for j in schema.categories:
        if directions[j]:
            raise ValueError(
                f"monotone_constraints orders {schema.describe(j)}, which is categorical; give its levels as numbers"
            )
    return directions


def interaction_groups(
    groups: Sequence[Sequence[int | str]], schema: Schema
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """(groups + 1,) starts, and all groups' features in one array, of which the starts delimit each group's."""
    members = [sorted(set(_features("interaction_constraints", group, schema))) for group in groups]
    return np.cumsum([0, *map(len, members)]), np.array([j for group in members for j in group], np.int64)
