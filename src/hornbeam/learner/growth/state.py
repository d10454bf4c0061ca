"""The tree being grown, and the step in hand: all that the policy and the rows tell each other.

A step takes a batch of ``splits``. The rows partition them and report ``spans``. The policy then
lists ``jobs``, and the rows answer with ``candidates`` for each node in ``searches``.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.layout import FEATURE
from hornbeam.learner.growth.gain import Rules, is_plain, split_score
from hornbeam.learner.growth.settings import TreeSettings, monotone_directions
from hornbeam.model.tree import NODE, Tree
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.struct import Array, Float, Int, Struct

NONE = -1
HISTOGRAM_BYTES = 256 << 20  # kept for subtraction; a node that finds none left builds both its children
_BATCH_BYTES = 16 << 20
_MOST_BATCH = 256
_FIRST_NODES = 1024  # there is room for more once a tree needs it
_LEAST_HESSIAN = 1e-300

CANDIDATE = np.dtype(
    [
        ("gain", "f8"),
        ("position", "i8"),  # in the layout's features, or NONE
        ("bin", "i8"),  # the highest that goes left, or -1; or the one level, or the highest key, that goes right
        ("ordered", "i8"),  # whether it is a key
        ("missing_left", "i8"),  # NONE if the node has no missing value to learn from
        ("left_gradient", "i8"),
        ("left_hessian", "i8"),
    ],
    align=True,
)
NODE_STATS = np.dtype(
    [
        ("sum_gradient", "i8"),  # sums, in the tree's units
        ("sum_hessian", "i8"),
        ("n_rows", "i8"),
        ("depth", "i8"),
        ("parent", "i8"),
        ("slot", "i8"),  # of its stored histogram, or NONE
        ("search", "i8"),  # its place in this step's searches, or NONE
        ("mask", "i8"),  # the line of masks that has its features
        ("has_span", "i8"),  # whether its rows were gathered
        ("lower", "f8"),  # bounds on the weights of the leaves below
        ("upper", "f8"),
        ("score", "f8"),
        ("least_gain", "f8"),
        ("to_beat", "f8"),  # a gain below which no split can be chosen
        ("set_start", "i8"),
        ("split", CANDIDATE),
    ],
    align=True,
)
JOB = np.dtype([("built", "i8"), ("derived", "i8")])  # derived, unless NONE, is its parent less built


class Growth(Struct):
    """One tree in the making. Its buffers serve tree after tree."""

    features = Array(FEATURE)
    directions = Array(np.int8)  # of the monotone constraints, by feature of the table
    thresholds = Array(np.float64)
    unseen = Array(np.uint32)  # a set per categorical feature, from word (cell // 32 + position)

    learning_rate = Float()
    numbers_leaves = Int()  # see leaf_value
    gamma = Float()
    reg_lambda = Float()
    reg_alpha = Float()
    least_hessian = Float()
    max_step = Float()
    max_depth = Int()
    max_leaves = Int()
    by_gain = Int()
    max_cat_to_onehot = Int()
    max_cat_threshold = Int()
    trusts_sets = Int()  # if not, levels are split into sets only where the evidence exceeds the noise
    noise = Float()
    gradient_unit = Float()
    hessian_unit = Float()

    nodes = Array(NODE)
    values = Array(np.float32, 2)
    stats = Array(NODE_STATS)
    n_nodes = Int()
    sets = Array(np.uint32)
    n_set_words = Int()
    spans = Array(np.int64, 3)  # (shards, nodes, 2): where a shard keeps a node's rows

    queue = Array(np.int64)  # a heap of the nodes that have a split
    n_queued = Int()
    free_slots = Array(np.int64)
    n_free_slots = Int()

    splits = Array(np.int64)
    n_splits = Int()
    jobs = Array(JOB)
    n_jobs = Int()
    n_job_rows = Int()
    searches = Array(np.int64)
    n_searches = Int()
    candidates = Array(CANDIDATE, 2)  # (searches, parts of the features)
    candidate_sets = Array(np.uint32, 3)
    masks = Array(np.uint8, 2)  # (lines, the table's features): those that a node may split on
    tree_mask = Array(np.uint8)  # those that any node of this tree may; empty if no node is ever denied one

    def __init__(
        self,
        binned: Binned,
        settings: TreeSettings,
        n_spans: int,
        n_parts: int,
        n_slots: int,
        most_batch: int = _MOST_BATCH,
    ) -> None:
        features = binned.layout.features
        n_features = binned.schema.n_features
        set_words = binned.layout.set_words
        (max_depth, max_leaves) = settings.limits(binned.n_rows)
        own_masks = settings.masks_each_node
        search_bytes = max(1, n_parts) * (CANDIDATE.itemsize + 4 * set_words) + own_masks * n_features
        batch = max(1, min(most_batch, _MOST_BATCH, max_leaves // 2, _BATCH_BYTES // (2 * search_bytes)))
        batch = 1 if settings.grow_policy == "lossguide" else batch
        n_nodes = min(2 * max_leaves, _FIRST_NODES)
        super().__init__(
            features=features,
            directions=monotone_directions(settings.monotone_constraints, binned.schema),
            thresholds=binned.thresholds,
            unseen=_unseen_levels(binned),
            numbers_leaves=settings.numbers_leaves,
            gamma=settings.gamma,
            reg_lambda=settings.reg_lambda,
            reg_alpha=settings.reg_alpha,
            least_hessian=max(settings.min_child_weight, _LEAST_HESSIAN),
            max_step=settings.max_delta_step or np.inf,
            max_depth=max_depth,
            max_leaves=max_leaves,
            by_gain=settings.grow_policy == "lossguide",
            max_cat_to_onehot=settings.max_cat_to_onehot or 4,
            trusts_sets=settings.max_cat_to_onehot is not None,
            max_cat_threshold=settings.max_cat_threshold,
            nodes=np.zeros(n_nodes, NODE),
            values=np.empty((n_nodes, 1), np.float32),
            stats=np.empty(n_nodes, NODE_STATS),
            sets=np.empty(0, np.uint32),
            spans=np.empty((n_spans, n_nodes, 2), np.int64),
            queue=np.empty(n_nodes, np.int64),
            free_slots=np.empty(min(n_slots, max_leaves), np.int64),
            splits=np.empty(batch, np.int64),
            jobs=np.empty(2 * batch, JOB),
            searches=np.empty(2 * batch, np.int64),
            candidates=np.empty((2 * batch, n_parts), CANDIDATE),
            candidate_sets=np.empty((2 * batch, n_parts, set_words), np.uint32),
            masks=np.ones((2 * batch if own_masks else 1, n_features), np.uint8),
            tree_mask=np.ones(n_features * settings.masks_features, np.uint8),
        )

    def make_room(self, whole_tree: bool = False) -> None:
        """Supply what ``lacks_room`` asks for, or what the largest tree would."""
        n_searches, _, set_words = self.candidate_sets.shape
        most_nodes = 2 * self.max_leaves
        if whole_tree or 2 * self.n_nodes >= len(self.nodes):
            size = most_nodes if whole_tree else min(2 * len(self.nodes), most_nodes)
            for name in ("nodes", "values", "stats", "queue"):
                setattr(self, name, lengthened(getattr(self, name), size))
            self.spans = lengthened(self.spans, size, axis=1)
        n_words = (most_nodes * set_words if whole_tree else 2 * self.n_set_words) + n_searches * set_words
        self.sets = lengthened(self.sets, max(len(self.sets), n_words))

    def tree(self, output: int) -> Tree:
        """A copy of the finished tree. Copying records as bytes is many times faster than by field."""
        nodes = self.nodes[: self.n_nodes].view(np.uint8).copy().view(NODE)
        return Tree(nodes, self.values[: self.n_nodes].copy(), self.sets[: self.n_set_words].copy(), output)


def lengthened(array: NDArray[Any], size: int, axis: int = 0) -> NDArray[Any]:
    """A copy with zeros added along an axis, or the array itself if it is that long already."""
    if array.shape[axis] == size:
        return array
    longer = np.zeros((*array.shape[:axis], size, *array.shape[axis + 1 :]), array.dtype)
    longer[tuple(map(slice, array.shape))] = array
    return longer


def _unseen_levels(binned: Binned) -> NDArray[np.uint32]:
    features = binned.layout.features
    positions = np.flatnonzero(features["categorical"])
    unseen = np.zeros(32 * (len(binned.thresholds) // 32 + len(features) + 1) if len(positions) else 0, bool)
    for position in positions.tolist():
        cell = int(features["cell"][position])
        n_bins = int(features["n_bins"][position])
        unseen[32 * (cell // 32 + position) :][:n_bins] = binned.level_is_seen[cell : cell + n_bins] == 0
    return np.packbits(unseen, bitorder="little").view(np.uint32)


@helper
def lacks_room(growth: Growth) -> bool:
    """Whether a step that splits every leaf, and ends every search in a categorical split, would overflow."""
    n_words = growth.n_set_words + len(growth.candidate_sets) * growth.candidate_sets.shape[2]
    return len(growth.nodes) < min(2 * growth.n_nodes + 1, 2 * growth.max_leaves) or len(growth.sets) < n_words


@helper
def leaf_value(growth: Growth, node: int, weight: float) -> float:
    """What a leaf adds to its rows' margins. A caller who will refit the leaves asks for their numbers instead."""
    return float(node) if growth.numbers_leaves else growth.learning_rate * weight


@helper
def rules_of(growth: Growth, stats: Any) -> Rules:
    return growth.reg_lambda, growth.reg_alpha, growth.least_hessian, stats.lower, stats.upper


@helper
def gain_of(growth: Growth, stats: Any, left_gradient: int, left_hessian: int, direction: int) -> float:
    """The gain of one split of a node, or -inf if it is not allowed."""
    rules = rules_of(growth, stats)
    gradient_unit = growth.gradient_unit
    hessian_unit = growth.hessian_unit
    right_gradient = (stats.sum_gradient - left_gradient) * gradient_unit
    right_hessian = (stats.sum_hessian - left_hessian) * hessian_unit
    plain = is_plain(rules, direction)
    return float(
        split_score(
            left_gradient * gradient_unit,
            left_hessian * hessian_unit,
            right_gradient,
            right_hessian,
            rules,
            plain,
            direction,
        )
        - stats.score
    )
