"""What decides the shape of a tree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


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
    max_cat_to_onehot: int | None = None
    """None is 4, and also splits off one level at a time wherever the levels look like noise."""

    max_cat_threshold: int = 64
    seed: int = 0
    sampling_method: str = "uniform"
    multi_strategy: str = "one_output_per_tree"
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
    def by_gradient(self) -> bool:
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
