"""The kinds of model that the recipe blends, and how much work each effort spends on them.

No member is best on every table, and members that differ also err differently on the same one. ``benchmarks/auto.py``
measures the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hornbeam.automl.derivation.drawing import FeatureCounts

PARTS = 10
"""The rows are split into this many parts, and each fold validates on one. Models gain more from the larger training
sets than they would from having every part validated."""

_RATE_STEP = 20  # rounds between two changes of the learning rate
_MANY_ROWS = 12_000  # beyond these, trees get more leaves
_MANY_COLUMNS = 500  # beyond these, there are fewer folds and bins, since their histograms would fill the memory
_BINS_OF_MANY_COLUMNS = 64
_MOST_ROWS_OF_ALL_FOLDS = 2_000_000
_MANY_CLASSES = 10
_ROWS_PER_RARE_ROW = 20  # a row outside the commonest class tells as much as this many rows of a regression, at most
_LEAST_SAMPLED_COLUMNS = 4
_MOST_COLUMNS_OF_A_TREE = 100  # or a quarter of them all, if that is more


@dataclass(frozen=True)
class Member:
    """One kind of model. The recipe trains one of it for each fold."""

    name: str
    parameters: dict[str, Any]
    derives: FeatureCounts | None = None
    """None if its trees read only the columns, and the features of datetimes and prose if the effort derives any."""

    def changed(self, **parameters: Any) -> "Member":
        return replace(self, parameters=self.parameters | parameters)


@dataclass(frozen=True)
class Effort:
    members: tuple[Member, ...]
    """By their worth, since a time limit leaves out the last."""

    rows_for_all_folds: int
    """A table of up to this many rows has a fold for every part. A larger one has fewer."""

    learning_rate: float
    steady_rounds: int
    """After these the rate rises in proportion to the rounds, up to threefold. A table that needs so many has little
    noise, so longer steps cost it little, and they keep the model small."""

    most_rounds: int
    most_size: float
    """For a model with one output: see ``most_cost``."""

    @property
    def derives(self) -> bool:
        """Whether its models may have derived features."""
        return any(member.derives for member in self.members)

    def for_counts(self) -> "Effort":
        """Counts and amounts are noisy, so validation stops random thresholds before they have found a sharp effect."""
        return replace(self, members=(_BEST_THRESHOLDS, *self.members))

    def n_folds(self, n_rows: int, n_columns: int, class_sizes: Sequence[int]) -> int:
        """How many of the parts are validated. A regression has no ``class_sizes``."""
        size = float(n_rows)
        if class_sizes:  # rare classes make validation noisier, and many classes make each fold slower
            size = min(size, _ROWS_PER_RARE_ROW * max(1, n_rows - max(class_sizes)))
            size *= max(1, len(class_sizes) / _MANY_CLASSES)
        wanted = round(PARTS * math.sqrt(self.rows_for_all_folds / size))
        most = PARTS if n_columns <= _MANY_COLUMNS else PARTS // 2
        return max(1, min(wanted, most, _MOST_ROWS_OF_ALL_FOLDS // n_rows))

    def most_cost(self, n_classes: int) -> float:
        """A limit on ``blending.prediction_cost``. ``n_classes`` is 0 for a model with one output."""
        return self.most_size * math.sqrt(max(1, n_classes))

    def rate_factor(self, round_number: int) -> float:
        """What a member's learning rate is multiplied by in a round."""
        return min(3, max(1, round_number // _RATE_STEP * _RATE_STEP / self.steady_rounds))

    def members_for(self, n_rows: int, n_columns: int, n_classes: int) -> list[Member]:
        """The members, fitted to the shape of a table."""
        # XGBoost's softmax doubles the hessians, which halves the steps.
        rate = self.learning_rate * (2 if n_classes > 2 else 1)
        members = [_fitted_to_shape(member, n_rows, n_columns) for member in self.members]
        return [member.changed(learning_rate=rate, min_child_weight=0.1) for member in members]


def _fitted_to_shape(member: Member, n_rows: int, n_columns: int) -> Member:
    parameters = dict(member.parameters)
    growth = min(2, max(1, math.sqrt(n_rows / _MANY_ROWS)))
    if "max_leaves" in parameters:
        parameters["max_leaves"] = round(parameters["max_leaves"] * growth)
    elif growth == 2:
        parameters["max_depth"] += 1
    if "colsample_bynode" in parameters:  # a narrow table has no columns to spare
        parameters["colsample_bynode"] = min(1, max(parameters["colsample_bynode"], _LEAST_SAMPLED_COLUMNS / n_columns))
    if n_columns > _MANY_COLUMNS:
        parameters.setdefault("max_bin", _BINS_OF_MANY_COLUMNS)
    share_of_tree = max(0.25, _MOST_COLUMNS_OF_A_TREE / n_columns)
    parameters["colsample_bytree"] = min(parameters.get("colsample_bytree", 1), share_of_tree)
    return Member(member.name, parameters, member.derives and member.derives.for_width(n_columns))


_BY_LEAF = {"grow_policy": "lossguide", "max_depth": 12}
_RANDOM = Member(
    "random thresholds", _BY_LEAF | {"extra_trees": True, "max_leaves": 24, "subsample": 0.9, "colsample_bynode": 0.8}
)
_BEST_THRESHOLDS = Member("best thresholds", _BY_LEAF | {"max_leaves": 24, "subsample": 0.9, "reg_lambda": 30})
_SHALLOW = Member("shallow", {"max_depth": 3, "subsample": 0.6, "colsample_bynode": 0.5})
_DEEP = Member("deep", {"max_depth": 7, "subsample": 0.8, "colsample_bynode": 0.4})
# Derived features are many and alike, so a few bins of each are enough, and much quicker.
_DERIVED_RANDOM = Member(
    "derived features, random thresholds",
    _BY_LEAF | {"extra_trees": True, "max_leaves": 32, "colsample_bytree": 0.5, "max_bin": 32},
    FeatureCounts(pairs=20, random_projections=20, crosses=4),
)
_DERIVED_SHALLOW = Member(
    "derived features, shallow",
    {"max_depth": 4, "subsample": 0.8, "colsample_bytree": 0.4, "max_bin": 64, "reg_lambda": 10},
    FeatureCounts(pairs=20, random_projections=20, crosses=8, crosses_numbers=True),
)
_MANY_DERIVED = Member(
    "many derived features",
    _BY_LEAF | {"extra_trees": True, "max_leaves": 48, "colsample_bytree": 0.3, "max_bin": 64, "subsample": 0.8},
    FeatureCounts(pairs=50, random_projections=40, crosses=16, crosses_numbers=True),
)

EFFORTS = {
    "fast": Effort(
        (_RANDOM, _SHALLOW),
        rows_for_all_folds=800,
        learning_rate=0.14,
        steady_rounds=60,
        most_rounds=500,
        most_size=200_000,
    ),
    "default": Effort(
        (_RANDOM, _DERIVED_RANDOM, _DERIVED_SHALLOW),
        rows_for_all_folds=1200,
        learning_rate=0.14,
        steady_rounds=80,
        most_rounds=600,
        most_size=230_000,
    ),
    "best": Effort(
        (_RANDOM, _DERIVED_RANDOM, _DERIVED_SHALLOW, _SHALLOW, _MANY_DERIVED, _DEEP),
        rows_for_all_folds=8000,
        learning_rate=0.08,
        steady_rounds=300,
        most_rounds=2000,
        most_size=1_500_000,
    ),
}
