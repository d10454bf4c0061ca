"""The state of the tree being grown. It holds all that the policy and the row store tell each other.

The policy lists a batch of ``splits``. The store partitions their rows, and answers with ``spans``. The policy then
lists ``jobs`` and ``searches`` for the children, and the store answers with ``candidates``. ``steps.py`` has the order.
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
MOST_BATCH = 256  # splits in one step
_BATCH_BYTES = 16 << 20  # for a step's candidates
_FIRST_NODES = 1024  # the arrays over nodes start this long, and are doubled when a tree needs more
_LEAST_HESSIAN = 1e-300


class SplitCandidate:
    """The best split of a node among some features.

    This class and the next two are never instantiated. Each lists the fields of a NumPy record type, here
    ``CANDIDATE``, and serves as the type hint for such a record.
    """

    gain: float
    position: int  # of its feature in ``Growth.features``; NONE if no split was found
    bin: int  # numeric: the highest bin that goes left, or -1 for none. Categorical: see ``ordered``
    ordered: int  # 0: ``bin`` is the one level that goes right. 1: it is the highest sort key that goes right
    missing_left: int  # 0 or 1; NONE if the node has no missing value to learn from
    left_gradient: int  # the left child's sums, as integers
    left_hessian: int


class NodeStats:
    """What growth knows of a node, beyond what the model keeps. It describes a record of ``NODE_STATS``."""

    sum_gradient: int  # of its rows, as integers
    sum_hessian: int
    n_rows: int
    depth: int
    parent: int
    slot: int  # where its histogram is kept for subtraction, or NONE
    search: int  # its place in this step's ``Growth.searches``, or NONE
    mask: int  # which of ``Growth.masks`` has the features that it may split on
    has_span: int  # whether ``Growth.spans`` locates its rows: true of the root, and once its parent is partitioned
    lower: float  # bounds on the leaf weights below it, from max_delta_step and monotone constraints
    upper: float
    score: float  # its ``gain.leaf_score``, which a split's gain is measured from
    least_gain: float  # a smaller gain could be rounding error
    to_beat: float  # the best gain found so far, or the least allowed; it only lets searches skip work
    set_start: int  # where the levels of its categorical split begin in ``Growth.sets``
    split: SplitCandidate  # the best of its candidates


class HistogramJob:
    """The histograms of two siblings. It describes a record of ``JOB``."""

    built: int  # the node whose histogram is built from its rows
    derived: int  # the node whose histogram is the parent's less that one, or NONE


def _record_dtype(record: type) -> np.dtype[Any]:
    scalars = {int: np.dtype(np.int64), float: np.dtype(np.float64)}
    fields = record.__annotations__.items()
    return np.dtype([(name, scalars[kind] if kind in scalars else _record_dtype(kind)) for name, kind in fields], True)


CANDIDATE = _record_dtype(SplitCandidate)
NODE_STATS = _record_dtype(NodeStats)
JOB = _record_dtype(HistogramJob)


class Growth(Struct):
    """The state of the tree being grown. Its arrays are reused for tree after tree.

    An array with a count beside it, as ``nodes`` has ``n_nodes``, is in use only up to that count.
    """

    # The table.
    features = Array(FEATURE)  # those that can split; a feature's place here is its "position"
    directions = Array(np.int8)  # (the table's features,): 1, -1 or 0, from ``monotone_constraints``
    thresholds = Array(np.float64)  # (cells,): the upper edge of each bin of each feature
    unseen = Array(np.uint32)  # a bit for each level without training rows; a feature's begin at cell // 32 + position

    # The settings; see ``TreeSettings``.
    learning_rate = Float()
    numbers_leaves = Int()  # whether a leaf's value is its node number; see ``leaf_value``
    gamma = Float()
    reg_lambda = Float()
    reg_alpha = Float()
    least_hessian = Float()  # min_child_weight, but above zero
    max_step = Float()  # max_delta_step, or infinity
    max_depth = Int()
    max_leaves = Int()
    is_lossguide = Int()  # whether the leaf of highest gain is split first, rather than the oldest
    extra_trees = Int()  # whether a node tries only one threshold of each numeric feature, drawn at random
    max_cat_to_onehot = Int()
    max_cat_threshold = Int()
    trusts_sets = Int()  # if not, levels are split into sets only where ``gain.level_evidence`` supports it

    # This tree's gradients; see ``fixed_point.py``.
    form = Int()  # PACKED, SPILLED or UNPACKED
    gradient_unit = Float()  # what the integer 1 stands for
    hessian_unit = Float()
    noise = Float()  # see ``gain.level_evidence``

    # This tree's samples; see ``sampling.py``.
    row_key = Int()  # the seed of the rows' draws
    keep_below = Int()  # a row is in the sample if its draw is below this
    threshold_key = Int()  # the seed of the thresholds' draws, under ``extra_trees``
    tree_mask = Array(np.uint8)  # (the table's features,): those that this tree may use; empty if it may use all
    masks = Array(np.uint8, 2)  # (searches or 1, the table's features): those that a node may use

    # The tree so far. The first three become a ``Tree``.
    nodes = Array(NODE)  # (nodes,)
    values = Array(np.float32, 2)  # (nodes, outputs): for a leaf, its weight times the learning rate
    sets = Array(np.uint32)  # for each categorical split, a bit for each level that goes right
    n_set_words = Int()
    stats = Array(NODE_STATS)  # (nodes,)
    n_nodes = Int()

    # The policy's own lists.
    queue = Array(np.int64)  # a heap of the leaves that have a split and wait for their turn
    n_queued = Int()
    free_slots = Array(np.int64)  # a stack of the unused places for histograms
    n_free_slots = Int()

    # What the policy asks of the row store.
    jobs = Array(JOB)  # the histograms to make
    n_jobs = Int()
    n_job_rows = Int()  # in all their built nodes
    searches = Array(np.int64)  # the nodes whose best splits are wanted
    n_searches = Int()
    splits = Array(np.int64)  # the batch of nodes whose rows are to be partitioned
    n_splits = Int()

    # What the row store answers.
    candidates = Array(CANDIDATE, 2)  # (searches, tiles): the best split among each group of features
    candidate_sets = Array(np.uint32, 3)  # (searches, tiles, words): its levels that go right, if it is categorical
    # (shards * spans per shard, nodes, 2): where a node's rows start and stop in the store's list of row numbers.
    # ``cpu/workspace.py`` explains shards. The policy reads only the lengths.
    spans = Array(np.int64, 3)

    def __init__(
        self,
        binned: Binned,
        settings: TreeSettings,
        n_spans: int,
        n_tiles: int,
        n_slots: int,
        most_batch: int = MOST_BATCH,
        n_outputs: int = 1,
    ) -> None:
        """The row store chooses the sizes: of ``spans``, of ``candidates``, of the histograms kept, and of a batch."""
        features = binned.layout.features
        n_features = binned.schema.n_features
        set_words = binned.layout.set_words
        max_depth, max_leaves = settings.limits(binned.n_rows)
        own_masks = settings.masks_each_node
        search_bytes = max(1, n_tiles) * (CANDIDATE.itemsize + 4 * set_words) + own_masks * n_features
        batch = max(1, min(most_batch, MOST_BATCH, max_leaves // 2, _BATCH_BYTES // (2 * search_bytes)))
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
            least_hessian=max(settings.min_child_weight, _LEAST_HESSIAN) * n_outputs,  # it bounds their mean
            max_step=settings.max_delta_step or np.inf,
            max_depth=max_depth,
            max_leaves=max_leaves,
            is_lossguide=settings.grow_policy == "lossguide",
            extra_trees=settings.extra_trees,
            max_cat_to_onehot=settings.max_cat_to_onehot or 4,
            trusts_sets=settings.max_cat_to_onehot is not None,
            max_cat_threshold=settings.max_cat_threshold,
            nodes=np.zeros(n_nodes, NODE),
            values=np.empty((n_nodes, n_outputs), np.float32),
            stats=np.empty(n_nodes, NODE_STATS),
            sets=np.empty(0, np.uint32),
            spans=np.empty((n_spans, n_nodes, 2), np.int64),
            queue=np.empty(n_nodes, np.int64),
            free_slots=np.empty(min(n_slots, max_leaves), np.int64),
            splits=np.empty(batch, np.int64),
            jobs=np.empty(2 * batch, JOB),
            searches=np.empty(2 * batch, np.int64),
            candidates=np.empty((2 * batch, n_tiles), CANDIDATE),
            candidate_sets=np.empty((2 * batch, n_tiles, set_words), np.uint32),
            masks=np.ones((2 * batch if own_masks else 1, n_features), np.uint8),
            tree_mask=np.ones(n_features * settings.masks_features, np.uint8),
        )

    def make_room(self, whole_tree: bool = False) -> None:
        """Lengthen the arrays for the next step, or with ``whole_tree``, for the largest possible tree."""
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
    """The bits of ``Growth.unseen``."""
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
    """Whether the arrays would overflow if the next step split every leaf, each by a categorical feature."""
    n_words = growth.n_set_words + len(growth.candidate_sets) * growth.candidate_sets.shape[2]
    return len(growth.nodes) < min(2 * growth.n_nodes + 1, 2 * growth.max_leaves) or len(growth.sets) < n_words


@helper
def leaf_value(growth: Growth, node: int, weight: float) -> float:
    """What a leaf adds to its rows' margins. A caller who will refit the leaves asks for their numbers instead."""
    return float(node) if growth.numbers_leaves else growth.learning_rate * weight


@helper
def rules_of(growth: Growth, stats: NodeStats) -> Rules:
    """The regularisation and the bounds that apply at a node, as the formulas of ``gain.py`` take them."""
    return growth.reg_lambda, growth.reg_alpha, growth.least_hessian, stats.lower, stats.upper


@helper
def gain_of(growth: Growth, stats: NodeStats, left_gradient: int, left_hessian: int, direction: int) -> float:
    """The gain of a node's split, from its left child's integer sums, or -inf if it is not allowed."""
    rules = rules_of(growth, stats)
    gradient_unit = growth.gradient_unit
    hessian_unit = growth.hessian_unit
    right_gradient = (stats.sum_gradient - left_gradient) * gradient_unit
    right_hessian = (stats.sum_hessian - left_hessian) * hessian_unit
    plain = is_plain(rules, direction)
    left = left_gradient * gradient_unit, left_hessian * hessian_unit
    return float(split_score(left[0], left[1], right_gradient, right_hessian, rules, plain, direction) - stats.score)
