"""The method's formulas, for every device and every ``tree_method``.

``gradient`` and ``hessian`` are sums over a node's rows, written ``g`` and ``h`` in formulas. A leaf of weight ``w``
changes the loss by ``g w + (h + lambda) w^2 / 2 + alpha |w|``. A *score* is twice the fall in that loss, as in XGBoost,
and a split's gain is its children's scores less its parent's.
"""

import math

import numpy as np

from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.simd.sorting import float32_key

Rules = tuple[float, float, float, float, float]
"""(reg_lambda, reg_alpha, a child's least sum of hessians, the lowest leaf weight, the highest leaf weight)."""

EMPTY = np.iinfo(np.int64).max
"""The key of a level that has no rows in a node."""

FLOAT_ERROR = 1e-13  # the rounding error of a score, as a share of it
_TIE = 2.5e-7  # gradients are float32, so gains that differ by less than this share are equal


@helper
def leaf_weight(gradient: float, hessian: float, rules: Rules) -> float:
    """The best weight: ``-g / (h + lambda)``, with ``g`` shrunk by alpha, within the bounds."""
    reg_lambda, reg_alpha, _, lower, upper = rules
    weight = (min(max(gradient, -reg_alpha), reg_alpha) - gradient) / (hessian + reg_lambda) if hessian > 0 else 0.0
    return min(max(weight, lower), upper)


@helper
def leaf_score(gradient: float, hessian: float, weight: float, rules: Rules) -> float:
    """The score of a leaf of any weight. At the best weight it is ``g^2 / (h + lambda)``."""
    return -(2 * gradient * weight + (hessian + rules[0]) * weight * weight + 2 * rules[1] * abs(weight))


@helper
def is_plain(rules: Rules, direction: int) -> bool:
    """Whether no ``reg_alpha``, bound or monotone constraint applies, so that the simple formula for a score holds."""
    return direction == 0 and rules[1] == 0 and rules[3] == -math.inf and rules[4] == math.inf


@helper
def split_score(
    left_gradient: float,
    left_hessian: float,
    right_gradient: float,
    right_hessian: float,
    rules: Rules,
    plain: bool,
    direction: int,
) -> float:
    """The children's scores together, or -inf if the split is not allowed. Swapping them changes no bit.

    A ``direction`` of 1 or -1 allows only a right weight at least, or at most, the left. It is then not ``plain``.
    """
    allowed = min(left_hessian, right_hessian) >= rules[2]
    if plain:  # one division in place of two
        left = left_hessian + rules[0]
        right = right_hessian + rules[0]
        score = (left_gradient * left_gradient * right + right_gradient * right_gradient * left) / (left * right)
    else:
        left = leaf_weight(left_gradient, left_hessian, rules)
        right = leaf_weight(right_gradient, right_hessian, rules)
        score = leaf_score(left_gradient, left_hessian, left, rules) + leaf_score(
            right_gradient, right_hessian, right, rules
        )
        allowed &= (right - left) * direction >= 0
    return score if allowed else -math.inf


@helper
def child_bounds(rules: Rules, middle: float, direction: int) -> tuple[float, float, float, float]:
    """The left child's bounds, then the right's. Under a monotone constraint they meet at ``middle``."""
    lower = rules[3]
    upper = rules[4]
    if direction == 0:
        return lower, upper, lower, upper
    return (lower, middle, middle, upper) if direction > 0 else (middle, upper, lower, middle)


@helper
def is_better(gain: float, feature: int, best_gain: float, best_feature: int) -> bool:
    """Whether a feature's split beats the best so far. Gains equal within rounding go to the lower feature."""
    return gain > best_gain * (1 - _TIE if feature < best_feature else 1 + _TIE)


@helper
def weight_key(weight: float, level: int) -> int:
    """An integer that orders a categorical feature's levels by their weights, then by position."""
    return (float32_key(np.float32(weight + 0.0)) << 32) + level


@helper
def level_key(gradient: float, hessian: float, level: int, rules: Rules, max_step: float) -> int:
    """What a level is sorted by. Monotone constraints' bounds are ignored, as they would make unlike levels tie."""
    return weight_key(leaf_weight(gradient, hessian, (rules[0], rules[1], rules[2], -max_step, max_step)), level)


@helper
def levels_to_try(n_levels: int, n_present: int, n_negative: int, max_cat_threshold: int) -> tuple[int, int]:
    """How many of the levels that have rows may form a set, from the low end of their order and from the high end.

    Levels without rows count towards ``max_cat_threshold`` too. They lie at weight zero, after the ``n_negative``
    lowest.
    """
    reach = min(max_cat_threshold, n_levels) - 1
    n_empty = n_levels - n_present
    n_low = min(n_present, max(min(reach, n_negative), reach - n_empty))
    return n_low, min(n_present, max(min(reach, n_present - n_negative), reach - n_empty))


@helper
def level_evidence(gradient: float, hessian: float, mean: float, reg_lambda: float, noise: float) -> float:
    """How far a level stands out from its node, whose ``g / h`` is ``mean``, less what ``noise`` would explain.

    Sorting many levels by their sums finds a large gain in pure noise. A sum of this above zero
    says that the levels differ enough for the sorting to find more signal than noise.
    """
    surplus = gradient - hessian * mean
    return (surplus * surplus - noise * hessian) / (hessian + reg_lambda) if hessian > 0 else 0.0
