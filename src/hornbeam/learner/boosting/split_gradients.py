"""Trees with vector leaves whose splits are chosen by other gradients than their leaves are fitted to.

Histograms cost in proportion to the number of outputs, so a few *split gradients* can stand in for many outputs. They
come from ``TreeObjective.split_grad`` or from ``multi_projection_ratio``. As in ``refit.py``, the grower adds each
leaf's number to zeros in place of the margins, which tells each row's leaf.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import unsupported
from hornbeam.learner.boosting.refit import Refitter, newton_steps, with_numbered_leaves
from hornbeam.learner.growth.grower import Grower, not_finite
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.steps import GradientArrays
from hornbeam.learner.objectives.base import Floats, LossGradients
from hornbeam.model.tree import LEAF, Tree
from hornbeam.runtime.parallel.reducer import Reducer

SplitGradients = tuple[Floats, Floats]
"""Gradients and hessians, both (components, rows) float32."""


def split_gradients(
    bound: LossGradients, settings: TreeSettings, round_number: int, units: Floats | None = None
) -> SplitGradients | None:
    """What chooses a round's splits, or None if the gradients themselves do. See ``LossGradients.units``."""
    if settings.multi_strategy != "multi_output_tree" or len(bound.gradients) == 1:
        return None
    gradients = bound.gradients if units is None else bound.gradients / units[:, None]
    if settings.multi_projection_ratio < 1:
        return _project(gradients, bound.hessians, settings, round_number)
    return None if units is None else (gradients, bound.hessians)


def _project(gradients: Floats, hessians: Floats, settings: TreeSettings, round_number: int) -> SplitGradients:
    """Deal the outputs at random among fewer components, and mix those of each with random weights.

    Each output is read once, unlike under a dense projection. The gradients are scaled so that a split's gain estimates
    its gain over all outputs, which keeps the meaning of ``gamma``.
    """
    n_outputs, n_rows = gradients.shape
    ratio = settings.multi_projection_ratio
    n_components = max(1, int(np.float32(ratio) * np.float32(n_outputs)))
    random = np.random.default_rng([settings.seed % 2**64, round_number])
    mixed_gradients, mixed_hessians = np.zeros((2, n_components, n_rows), np.float32)
    for component, outputs in enumerate(np.array_split(random.permutation(n_outputs), n_components)):
        weights = random.standard_normal(len(outputs))
        weights /= math.hypot(*weights)
        for output, weight in zip(outputs, weights, strict=True):
            mixed_gradients[component] += np.float32(weight * math.sqrt(len(outputs))) * gradients[output]
            mixed_hessians[component] += np.float32(weight * weight) * hessians[output]
    return mixed_gradients, mixed_hessians


def grow_by_split_gradients(
    grower: Grower,
    settings: TreeSettings,
    splitting: SplitGradients,
    arrays: GradientArrays,
    refitter: Refitter | None,
    reducer: Reducer,
    round_number: int,
    parallel_tree: int,
) -> Tree:
    """Grow one tree on ``splitting``, fit its leaves to the (outputs, rows) ``arrays``, and add it to their margins."""
    if settings.monotone_constraints:
        raise unsupported(
            "monotone_constraints on vector leaves under split_grad, multi_projection_ratio or reg:normal; "
            "use multi_strategy='one_output_per_tree'"
        )
    numbering = with_numbered_leaves(settings)
    numbers = np.zeros_like(splitting[0])
    (tree,) = grower.grow_trees(numbering, GradientArrays(*splitting, numbers), round_number, parallel_tree)
    leaves = numbers[0].astype(np.intp)
    sums = np.array([[np.bincount(leaves, own, len(tree.nodes)) for own in part] for part in arrays[:2]], np.float64)
    if not np.isfinite(sums).all():
        raise not_finite(arrays, round_number)
    reducer.reduce(sums)
    tree = _with_leaves(tree, sums[0], sums[1], settings)
    for output in range(len(arrays.margins)):
        if refitter:
            refitter.refit(tree, numbers[0], settings, output)
        arrays.margins[output] += tree.values[:, output].take(leaves)
    return tree


def _with_leaves(
    tree: Tree, sum_gradients: NDArray[np.float64], sum_hessians: NDArray[np.float64], settings: TreeSettings
) -> Tree:
    """The same splits and gains, with the values and covers of the leaves' (outputs, nodes) sums."""
    scratch = tree.nodes.copy()
    steps = [newton_steps(scratch, *sums, settings) for sums in zip(sum_gradients, sum_hessians, strict=True)]
    nodes = tree.nodes.copy()
    nodes["cover"] = sum_hessians.sum(axis=0)
    rates = np.where(nodes["left"] == LEAF, settings.learning_rate, 1.0)
    return replace(tree, nodes=nodes, values=(np.column_stack(steps) * rates[:, None]).astype(np.float32))
