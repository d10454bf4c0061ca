"""Trees as plain arrays for SHAP. Nothing here depends on the kernel or the device that reads them.

Only splits are listed, in preorder with the left side first. A split's *entry* is the edge from
its parent, and is named by the split's depth. The root's entry, 0, stands for no edge at all:
every row follows it, and its ``fraction`` is 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.forest import Forest
from hornbeam.model.prediction.ranks import distinct_thresholds, with_ranks
from hornbeam.model.tree import LEAF, NODE, Tree
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Float, Int, Struct
from hornbeam.runtime.parallel.team import team

NUMERIC = -1

SPLIT = np.dtype(
    [
        ("line", "i4"),  # the feature is features[line]
        ("threshold", "f4"),  # a number goes left if it is below this
        ("set_start", "i4"),  # a level goes right if its bit is set among these words
        ("set_words", "i4"),  # NUMERIC if there is no set
        ("children", "i4", 2),  # left and right: a split's place within its tree, or ~node at a leaf
        ("shares", "f4", 2),  # the children's parts of the cover; they sum to 1
        ("depth", "i4"),
        ("earlier", "i4"),  # the last entry of the path that tests this split's feature, or 0
        ("fraction", "f4"),  # the product of the shares of all entries so far that test the parent's feature
        ("side", "u1"),  # 0 for a left child or the root, 1 for a right child
        ("missing_left", "u1"),
    ],
    align=True,
)

# A tree's part in one output. A tree with vector leaves has several, which share its splits.
TERM = np.dtype(
    [(name, "i8") for name in ("first_split", "n_splits", "first_mean", "first_point", "n_points", "ends_run")]
)

# The effects of a *run* of terms, with about this many splits, are summed before they meet the large totals.
_RUN_SPLITS = 2048

# A point of a Gauss-Legendre rule on [0, 1]. ``rest`` is 1 - t, rounded only once.
POINT = np.dtype([("t", "f4"), ("rest", "f4"), ("weight", "f4")], align=True)


@dataclass(frozen=True, eq=False)
class ShapLayout:
    terms: NDArray[Any]
    """``TERM`` records, by output and then in the trees' order. A tree that is one leaf has none."""

    term_starts: NDArray[np.int64]
    """(outputs + 1,): where each output's terms begin."""

    splits: NDArray[Any]
    """``SPLIT`` records."""

    means: NDArray[np.float32]
    """Row ``first_mean + place`` holds the mean leaf, by cover, on a split's left and on its right,
    times the tree's weight. For a child that is a leaf, that is its value."""

    points: NDArray[Any]
    """``POINT`` records. A term's rule is exact for the most features that a path of its tree tests."""

    words: NDArray[np.uint32]
    """The trees' sets, end to end."""

    expected: NDArray[np.float64]
    """(outputs,): the sum of the trees' mean leaves."""

    features: NDArray[np.intp]
    """The features that are tested, ascending. With ``ranks``, it is what a ``TableReader`` needs."""

    ranks: dict[int, NDArray[np.float64]]
    depth: int
    """The most splits on a path."""

    most_points: int

    @cached_property
    def run_starts(self) -> NDArray[np.int64]:
        """(runs + 1,): where each run's terms begin."""
        return np.append(np.int64(0), np.flatnonzero(self.terms["ends_run"]) + 1)

    @cached_property
    def pairs(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """(pairs, 2): the lines that share a path. And (lines, lines): each such pair's place in that list."""
        lines = self.splits["line"].copy()
        children = self.splits["children"]
        roots = np.maximum.accumulate(np.where(self.splits["depth"] == 0, np.arange(len(lines)), 0))
        above, side = np.nonzero(children > 0)
        below = roots[above] + children[above, side]
        parents = np.full(len(lines), -1)
        met = np.zeros((len(self.features),) * 2, bool)
        parents[below], own_lines = above, lines[below]
        while len(above):
            met[lines[above], own_lines] = True
            above = parents[above]
            above, own_lines = above[above >= 0], own_lines[above >= 0]
        pairs = np.ascontiguousarray(np.argwhere(np.triu(met | met.T, 1)), np.int32)
        places = np.zeros(met.shape, np.int32)
        places[pairs[:, 0], pairs[:, 1]] = places[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs))
        return pairs, places


_layouts: WeakKeyDictionary[Forest, tuple[list[Tree], frozenset[int], ShapLayout]] = WeakKeyDictionary()


def layout_of(forest: Forest, rounds: range | None = None) -> ShapLayout:
    """The layout of some rounds, or of all. It is kept for as long as the same trees are asked for."""
    trees = forest.trees_of(rounds)
    kept = _layouts.get(forest)
    if kept is None or kept[0] != trees or kept[1] != forest.precise:
        kept = _layouts[forest] = trees, forest.precise, _lay_out(trees, forest.precise, forest.n_outputs)
    return kept[2]


def _lay_out(trees: list[Tree], precise: frozenset[int], n_outputs: int) -> ShapLayout:
    ranks = distinct_thresholds(trees, precise)
    draft = _Draft(trees)
    expected = np.zeros(n_outputs)
    terms: list[list[tuple[int, ...]]] = [[] for _ in range(n_outputs)]
    first_points: dict[int, int] = {}
    with team(1) as thread:
        for tree in trees:
            first_split = draft.n_splits
            first_mean = draft.n_means
            width = tree.values.shape[1]
            draft.nodes = with_ranks(tree.nodes, ranks)
            draft.values = np.ascontiguousarray(tree.values)
            draft.weight = tree.weight
            thread.run(_add_tree, draft)
            draft.first_word += len(tree.sets)
            expected[tree.output : tree.output + width] += draft.root_means[:width]
            n_splits = draft.n_splits - first_split
            n_points = (draft.most_features + 1) // 2
            if n_points not in first_points:
                first_points[n_points] = sum(first_points)
            for k in range(width if n_splits else 0):
                term = first_split, n_splits, first_mean + k * n_splits, first_points[n_points], n_points
                terms[tree.output + k].append(term)
    splits = draft.splits[: draft.n_splits]
    used = np.bincount(splits["line"]) > 0
    splits["line"] = (used.cumsum() - 1)[splits["line"]]
    return ShapLayout(
        terms=np.array([term for own in terms for term in _in_runs(own, _RUN_SPLITS + used.sum().item())], TERM),
        term_starts=np.cumsum([0, *map(len, terms)], dtype=np.int64),
        splits=splits,
        means=draft.means[: draft.n_means],
        points=np.array([point for count in first_points if count for point in _rule(count)], POINT),
        words=np.concatenate([np.zeros(0, np.uint32), *(tree.sets for tree in trees)]),
        expected=expected,
        features=np.flatnonzero(used),
        ranks=ranks,
        depth=int(splits["depth"].max(initial=-1)) + 1,
        most_points=max(first_points, default=0),
    )


def _in_runs(terms: list[tuple[int, ...]], run_splits: int) -> Iterator[tuple[int, ...]]:
    """One output's terms, each with its ``ends_run``."""
    n_splits = 0
    for term in terms:
        n_splits += term[1]
        yield *term, (ends_run := n_splits > run_splits or term is terms[-1])
        n_splits = 0 if ends_run else n_splits


@cache
def _rule(n_points: int) -> list[tuple[float, float, float]]:
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return list(zip((1 + points) / 2, (1 - points) / 2, weights / 2, strict=True))


class _Draft(Struct):
    """The arrays being filled, and the tree to add. Until the end, a split's ``line`` is its feature."""

    splits = Array(SPLIT)
    means = Array(np.float32, 2)
    n_splits = Int()
    n_means = Int()
    first_word = Int()
    nodes = Array(NODE)
    values = Array(np.float32, 2)
    weight = Float()
    root_means = Array(np.float64)
    most_features = Int()
    waiting = Array(np.int32, 2)  # a stack of (node, depth, side)
    path = Array(np.int32, 2)  # by depth: the split's place, and the number of features tested so far

    def __init__(self, trees: list[Tree]) -> None:
        shapes = np.array([tree.values.shape for tree in trees], np.int64).reshape(-1, 2)
        sizes = shapes[:, 0] // 2
        widths = shapes[:, 1]
        super().__init__(
            splits=np.zeros(sizes.sum(), SPLIT),
            means=np.empty((sizes @ widths, 2), np.float32),
            root_means=np.empty(widths.max(initial=0)),
            waiting=np.empty((sizes.max(initial=0) + 1, 3), np.int32),
            path=np.empty((sizes.max(initial=0), 2), np.int32),
        )


@helper
def _describe(split: Any, node: Any, draft: _Draft) -> None:
    """Copy a node's test, and divide its cover. Children that have no cover between them count as equal."""
    split.line = node.feature
    split.threshold = node.threshold
    split.missing_left = node.missing_left
    split.set_start = draft.first_word + node.set_start
    split.set_words = node.set_words if node.categorical else NUMERIC
    split.children[0], split.children[1] = ~node.left, ~node.right
    left = max(draft.nodes[node.left].cover, 0.0)
    right = max(draft.nodes[node.right].cover, 0.0)
    if not 0 < left + right < np.inf:
        left = right = 1.0
    split.shares[0], split.shares[1] = left / (left + right), right / (left + right)


@helper
def _link(splits: NDArray[Any], place: int, path: NDArray[np.int32]) -> int:
    """Tie a split to its ancestors, and return how many features its path tests."""
    split = splits[place]
    split.fraction = 1
    n_features = 0
    for above in range(split.depth - 1, -1, -1):
        if splits[path[above, 0]].line == split.line:
            split.earlier = above + 1
            break
    if split.depth:
        parent = splits[path[split.depth - 1, 0]]
        n_features = path[split.depth - 1, 1]
        parent.children[split.side] = place
        split.fraction = splits[path[parent.earlier, 0]].fraction * parent.shares[split.side]
    n_features += split.earlier == 0
    path[split.depth, 0], path[split.depth, 1] = place, n_features
    return int(n_features)


@helper
def _average(draft: _Draft, splits: NDArray[Any], k: int) -> float:
    """Write the means of one of the tree's outputs, children before parents, and return the root's."""
    means = draft.means[draft.n_means :]
    values = draft.values
    weight = np.float32(draft.weight)
    for place in range(len(splits) - 1, -1, -1):
        for side in range(2):
            child = splits[place].children[side]
            means[place, side] = values[~child, k] * weight if child < 0 else mean_of(splits[child], means, child)
    draft.n_means += len(splits)
    return mean_of(splits[0], means, 0) if len(splits) else float(values[0, k] * weight)


@helper
def mean_of(split: Any, means: NDArray[np.float32], row: int) -> float:
    """The mean leaf under a split."""
    return float(np.float64(split.shares[0]) * means[row, 0] + np.float64(split.shares[1]) * means[row, 1])


@task
def _add_tree(draft: _Draft, item: int, worker: int) -> None:
    nodes = draft.nodes
    waiting = draft.waiting
    splits = draft.splits[draft.n_splits :]
    waiting[0, 0] = waiting[0, 1] = waiting[0, 2] = draft.most_features = n_splits = 0
    n_waiting = int(nodes[0].left != LEAF)
    while n_waiting:
        n_waiting -= 1
        node = nodes[waiting[n_waiting, 0]]
        split = splits[n_splits]
        split.depth = waiting[n_waiting, 1]
        split.side = waiting[n_waiting, 2]
        _describe(split, node, draft)
        draft.most_features = max(draft.most_features, _link(splits, n_splits, draft.path))
        n_splits += 1
        for side in range(1, -1, -1):
            child = node.right if side else node.left
            if nodes[child].left != LEAF:
                waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2] = child, split.depth + 1, side
                n_waiting += 1
    for k in range(draft.values.shape[1]):
        draft.root_means[k] = _average(draft, splits[:n_splits], k)
    draft.n_splits += n_splits
