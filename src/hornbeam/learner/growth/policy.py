"""The policy: decides which histograms are needed and which nodes to split. It sees sums, never rows.

Every device and every ``tree_method`` shares it. Leaves that have a split wait in a queue. Depthwise growth takes the
oldest first, many at a time; lossguide growth takes the one of highest gain.

A node's histogram is kept in a *slot* of a fixed pool until its children's are made. The policy hands out the slots'
numbers, and the row store owns their memory.
"""

import math

from hornbeam.learner.growth.gain import FLOAT_ERROR, child_bounds, is_better, leaf_score, leaf_weight
from hornbeam.learner.growth.state import NONE, Growth, NodeStats, leaf_value, rules_of
from hornbeam.model.tree import LEAF, is_in_set
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed


@helper
def add_root(growth: Growth, gradient: int, hessian: int) -> None:
    """Begin a new tree from the integer sums of all its rows."""
    growth.n_nodes = growth.n_queued = growth.n_splits = growth.n_set_words = 0
    growth.n_free_slots = len(growth.free_slots)
    for slot in range(growth.n_free_slots):
        growth.free_slots[growth.n_free_slots - 1 - slot] = slot
    _add_leaf(growth, NONE, gradient, hessian, -growth.max_step, growth.max_step)


@helper
def plan_jobs(growth: Growth) -> None:
    """Write ``growth.searches`` and ``growth.jobs`` for the root, or for the children of the batch just partitioned.

    Only the child with fewer rows has its histogram built. The other's is the parent's less that one, and takes over
    the parent's slot. If the parent had no slot, both are built.
    """
    growth.n_jobs = growth.n_searches = growth.n_job_rows = 0
    if growth.n_nodes == 1:
        _count_rows(growth, 0)
        _add_search(growth, 0)
        _add_job(growth, 0, NONE)
    for parent in growth.splits[: growth.n_splits]:
        small = signed(growth.nodes[parent].left)
        large = signed(growth.nodes[parent].right)
        for child in (small, large):
            _count_rows(growth, child)
            _add_search(growth, child)
        if growth.stats[small].n_rows > growth.stats[large].n_rows:
            small, large = large, small
        derive = growth.stats[large].search != NONE and growth.stats[parent].slot != NONE
        if derive:
            growth.stats[large].slot = growth.stats[parent].slot
            growth.stats[parent].slot = NONE
        else:
            _release_slot(growth, growth.stats[parent])
            _add_job(growth, large, NONE)
        _add_job(growth, small, large if derive else NONE)


@helper
def choose_splits(growth: Growth) -> None:
    """Queue the nodes whose search found a split. Then split from the queue until ``growth.splits`` is a full batch.

    A split whose children cannot be split again is left out of the batch, since its rows need no partitioning.
    """
    for node in growth.searches[: growth.n_searches]:
        if _take_best_candidate(growth, node):
            _push(growth, node)
        else:
            _release_slot(growth, growth.stats[node])
    growth.n_splits = 0
    while growth.n_queued and growth.n_splits < len(growth.splits) and growth.n_nodes < 2 * growth.max_leaves - 1:
        node = _pop(growth)
        _split(growth, node)
        if _may_split(growth, growth.n_nodes - 2) or _may_split(growth, growth.n_nodes - 1):
            growth.splits[growth.n_splits] = node
            growth.n_splits += 1
        else:
            _release_slot(growth, growth.stats[node])


@helper
def _add_leaf(growth: Growth, parent: int, gradient: int, hessian: int, lower: float, upper: float) -> None:
    """Append a leaf with these integer sums, and these bounds on its weight."""
    node = growth.n_nodes
    growth.n_nodes += 1
    stats = growth.stats[node]
    record = growth.nodes[node]
    stats.sum_gradient = gradient
    stats.sum_hessian = hessian
    stats.parent = parent
    stats.lower = lower
    stats.upper = upper
    stats.depth = 0 if parent == NONE else growth.stats[parent].depth + 1
    stats.slot = NONE
    stats.search = NONE
    stats.mask = 0
    stats.has_span = False
    record.left = LEAF
    record.right = LEAF
    record.feature = 0
    record.set_start = 0
    record.set_words = 0
    record.missing_left = False
    record.categorical = False
    record.threshold = 0.0
    record.gain = 0.0
    record.cover = hessian * growth.hessian_unit
    rules = rules_of(growth, stats)
    weight = leaf_weight(gradient * growth.gradient_unit, record.cover, rules)
    stats.score = leaf_score(gradient * growth.gradient_unit, record.cover, weight, rules)
    growth.values[node, 0] = leaf_value(growth, node, weight)


@helper
def _may_split(growth: Growth, node: int) -> bool:
    has_room = growth.stats[node].depth < growth.max_depth and growth.n_nodes < 2 * growth.max_leaves - 1
    return bool(has_room and growth.nodes[node].cover >= 2 * growth.least_hessian)


@helper
def _release_slot(growth: Growth, stats: NodeStats) -> None:
    """Give up the place where a node's histogram is kept."""
    if stats.slot != NONE:
        growth.free_slots[growth.n_free_slots] = stats.slot
        stats.slot = NONE
        growth.n_free_slots += 1


@helper
def _count_rows(growth: Growth, node: int) -> None:
    """Count a node's rows from the spans that the store has just written, and record that it has them."""
    stats = growth.stats[node]
    stats.n_rows = 0
    stats.has_span = True
    for shard in range(len(growth.spans)):
        stats.n_rows += growth.spans[shard, node, 1] - growth.spans[shard, node, 0]


@helper
def _add_search(growth: Growth, node: int) -> None:
    """Ask for a node's best split, if it may have one. A gain must exceed the rounding error of its sums."""
    if _may_split(growth, node):
        stats = growth.stats[node]
        cover = growth.nodes[node].cover
        weight = leaf_weight(stats.sum_gradient * growth.gradient_unit, cover, rules_of(growth, stats))
        gradient_unit = growth.gradient_unit
        hessian_unit = growth.hessian_unit
        row_error = gradient_unit * gradient_unit + weight * hessian_unit * weight * hessian_unit  # squared
        stats.least_gain = 4 * row_error * stats.n_rows / cover + FLOAT_ERROR * abs(stats.score)
        stats.to_beat = max(stats.least_gain, growth.gamma)
        stats.search = growth.n_searches
        growth.searches[growth.n_searches] = node
        growth.n_searches += 1


@helper
def _add_job(growth: Growth, built: int, derived: int) -> None:
    """Ask for a histogram that a search needs. It gets a free slot if its children may be searched too."""
    stats = growth.stats[built]
    job = growth.jobs[growth.n_jobs]
    if stats.search == NONE and derived == NONE:
        return
    if stats.search != NONE and stats.depth + 1 < growth.max_depth and growth.n_free_slots:
        growth.n_free_slots -= 1
        stats.slot = growth.free_slots[growth.n_free_slots]
    job.built = built
    job.derived = derived
    growth.n_jobs += 1
    growth.n_job_rows += stats.n_rows


@helper
def _take_best_candidate(growth: Growth, node: int) -> bool:
    """Copy a node's best candidate to its ``stats``. Returns False if none gains enough."""
    stats = growth.stats[node]
    candidates = growth.candidates[stats.search]
    best = NONE
    best_gain = 0.0
    best_feature = NONE
    for tile in range(len(candidates)):
        if candidates[tile].position != NONE:
            feature = signed(growth.features[candidates[tile].position].index)
            if is_better(candidates[tile].gain, feature, best_gain, best_feature):
                best = tile
                best_gain = candidates[tile].gain
                best_feature = feature
    if best_gain <= stats.least_gain or best_gain < growth.gamma:
        return False
    stats.split = candidates[best]
    stats.set_start = growth.n_set_words
    feature_record = growth.features[stats.split.position]
    for word in range((feature_record.n_bins + 31) >> 5 if feature_record.categorical else 0):
        growth.sets[growth.n_set_words] = growth.candidate_sets[stats.search, best, word]
        growth.n_set_words += 1
    return True


@helper
def _missing_goes_left(growth: Growth, stats: NodeStats) -> bool:
    """Where a split sends missing values.

    1. If the node had any, as the search found best.
    2. Else, in a sparse table, where the zeros go. XGBoost takes those for missing, so it then predicts the same.
    3. Else to the child with the larger sum of hessians.

    Rule 2 cannot help a feature that has missing values in other nodes, or levels without weight, which count as
    missing.
    """
    split = stats.split
    feature = growth.features[split.position]
    if split.missing_left != NONE:
        return bool(split.missing_left)
    if feature.absent_code < 0 or feature.n_codes > feature.n_bins or feature.absent_code >= feature.n_bins:
        return bool(split.left_hessian > stats.sum_hessian - split.left_hessian)
    if feature.categorical:
        for word in growth.unseen[(feature.cell >> 5) + split.position :][: (feature.n_bins + 31) >> 5]:
            if word:
                return bool(split.left_hessian > stats.sum_hessian - split.left_hessian)
        return not is_in_set(growth.sets, stats.set_start, feature.absent_code)
    return bool(feature.absent_code <= split.bin)


@helper
def _route_unseen_levels(growth: Growth, position: int, node: int) -> None:
    """Levels without training rows go where missing values go."""
    record = growth.nodes[node]
    right = growth.sets[record.set_start :]
    unseen = growth.unseen[(growth.features[position].cell >> 5) + position :]
    for word in range(record.set_words):
        right[word] = right[word] & ~unseen[word] if record.missing_left else right[word] | unseen[word]


@helper
def _add_children(growth: Growth, node: int) -> None:
    """Append the two leaves of a node's split. The node's own value becomes its weight, without the learning rate."""
    stats = growth.stats[node]
    gradient_unit = growth.gradient_unit
    hessian_unit = growth.hessian_unit
    rules = rules_of(growth, stats)
    left_gradient = stats.split.left_gradient
    left_hessian = stats.split.left_hessian
    right_gradient = stats.sum_gradient - left_gradient
    right_hessian = stats.sum_hessian - left_hessian
    left_weight = leaf_weight(left_gradient * gradient_unit, left_hessian * hessian_unit, rules)
    right_weight = leaf_weight(right_gradient * gradient_unit, right_hessian * hessian_unit, rules)
    bounds = child_bounds(rules, (left_weight + right_weight) / 2, growth.directions[growth.nodes[node].feature])
    growth.values[node, 0] = leaf_weight(stats.sum_gradient * gradient_unit, stats.sum_hessian * hessian_unit, rules)
    _add_leaf(growth, node, left_gradient, left_hessian, bounds[0], bounds[1])
    _add_leaf(growth, node, right_gradient, right_hessian, bounds[2], bounds[3])


@helper
def _split(growth: Growth, node: int) -> None:
    """Turn a leaf into its chosen split and two new leaves."""
    stats = growth.stats[node]
    record = growth.nodes[node]
    split = stats.split
    feature = growth.features[split.position]
    record.left = growth.n_nodes
    record.right = growth.n_nodes + 1
    record.feature = feature.index
    record.gain = split.gain
    record.missing_left = _missing_goes_left(growth, stats)
    record.categorical = feature.categorical
    if feature.categorical:
        record.set_start = stats.set_start
        record.set_words = (feature.n_bins + 31) >> 5
        _route_unseen_levels(growth, split.position, node)
    else:
        record.threshold = growth.thresholds[feature.cell + split.bin] if split.bin >= 0 else -math.inf
    _add_children(growth, node)


@helper
def _comes_first(growth: Growth, node: int, other: int) -> bool:
    gain = growth.stats[node].split.gain
    other_gain = growth.stats[other].split.gain
    return bool(gain > other_gain) if growth.is_lossguide and gain != other_gain else node < other


@helper
def _push(growth: Growth, node: int) -> None:
    """Add a leaf to the binary heap ``growth.queue``."""
    heap = growth.queue
    at = growth.n_queued
    growth.n_queued += 1
    while at and _comes_first(growth, node, heap[(at - 1) >> 1]):
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = node


@helper
def _pop(growth: Growth) -> int:
    """Remove the leaf that is to be split next from the heap, and return it."""
    growth.n_queued -= 1
    heap = growth.queue
    size = growth.n_queued
    at = 0
    first: int = heap[0]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _comes_first(growth, heap[child + 1], heap[child])
        if _comes_first(growth, heap[size], heap[child]):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = heap[size]
    return first
