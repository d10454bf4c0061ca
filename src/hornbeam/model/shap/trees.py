"""Trees in the form that SHAP reads: plain arrays, which serve the CPU and a GPU alike.

Only splits are listed, in preorder with the left side first. An edge of the current path is named by
the depth of the split that it leads to. The root's, edge 0, stands for no edge at all: every row follows
it, and its ``fraction`` is 1.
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
        ("column", "i4"),  # the place of its feature in ``ShapTrees.features``
        ("threshold", "f4"),  # a number goes left if it is below this
        ("set_start", "i4"),  # a level goes right if its bit is set among these words
        ("set_words", "i4"),  # NUMERIC if there is no set
        ("children", "i4", 2),  # left and right: a split's index within its tree, or ~(node id) for a leaf
        ("shares", "f4", 2),  # the children's parts of the cover; they sum to 1
        ("depth", "i4"),
        ("earlier", "i4"),  # the last edge of the path that tests this split's feature, or 0
        ("fraction", "f4"),  # the product of the shares of the path's edges that test the parent's feature
        ("side", "u1"),  # 0 for a left child or the root, 1 for a right child
        ("missing_left", "u1"),
    ],
    align=True,
)

# A *term* of an output's sum: one tree's part in it. A tree with vector leaves has several, which share its splits.
TERM = np.dtype(
    [(name, "i8") for name in ("first_split", "n_splits", "first_mean", "first_point", "n_points", "ends_chunk")]
)

# A *chunk* is some consecutive terms with about this many splits. Its values are summed apart and then added to the
# total, which loses less to float32's rounding, and lets threads share a row's chunks without changing its bits.
_CHUNK_SPLITS = 2048

# A point of a Gauss-Legendre rule on [0, 1]. ``rest`` is 1 - t, rounded only once.
POINT = np.dtype([("t", "f4"), ("rest", "f4"), ("weight", "f4")], align=True)


@dataclass(frozen=True, eq=False)
class ShapTrees:
    """Some trees of a forest. Make it with ``shap_trees_of``."""

    terms: NDArray[Any]
    """``TERM`` records, by output and then in the trees' order. A tree that is one leaf has none."""

    term_starts: NDArray[np.int64]
    """(outputs + 1,): where each output's terms begin."""

    splits: NDArray[Any]
    """``SPLIT`` records."""

    means: NDArray[np.float32]
    """Row ``first_mean + index`` holds the mean leaf, by cover, on a split's left and on its right,
    times the tree's weight. For a child that is a leaf, that is its value."""

    points: NDArray[Any]
    """``POINT`` records. A term's rule is exact for the most features that a path of its tree tests."""

    bitsets: NDArray[np.uint32]
    """Those of the categorical splits, end to end."""

    expected: NDArray[np.float64]
    """(outputs,): the sum of the trees' mean leaves."""

    features: NDArray[np.intp]
    """The features that are tested, ascending. With ``ranks``, it is what a ``TableReader`` needs."""

    ranks: dict[int, NDArray[np.float64]]
    depth: int
    """The most splits on a path."""

    most_points: int

    @cached_property
    def chunk_starts(self) -> NDArray[np.int64]:
        """(chunks + 1,): where each chunk's terms begin."""
        return np.append(np.int64(0), np.flatnonzero(self.terms["ends_chunk"]) + 1)

    @cached_property
    def pairs(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """(pairs, 2): the columns that share a path. And (columns, columns): each such pair's index in that list."""
        columns = self.splits["column"].copy()
        children = self.splits["children"]
        roots = np.maximum.accumulate(np.where(self.splits["depth"] == 0, np.arange(len(columns)), 0))
        above, side = np.nonzero(children > 0)
        below = roots[above] + children[above, side]
        parents = np.full(len(columns), -1)
        share_a_path = np.zeros((len(self.features),) * 2, bool)
        parents[below] = above
        own_columns = columns[below]
        while len(above):
            share_a_path[columns[above], own_columns] = True
            above = parents[above]
            own_columns = own_columns[above >= 0]
            above = above[above >= 0]
        pairs = np.ascontiguousarray(np.argwhere(np.triu(share_a_path | share_a_path.T, 1)), np.int32)
        indices = np.zeros(share_a_path.shape, np.int32)
        indices[pairs[:, 0], pairs[:, 1]] = indices[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs))
        return pairs, indices


_kept: WeakKeyDictionary[Forest, tuple[list[Tree], frozenset[int], ShapTrees]] = WeakKeyDictionary()


def shap_trees_of(forest: Forest, rounds: range | None = None) -> ShapTrees:
    """The trees of some rounds, or of all. The result is kept for as long as the same trees are asked for."""
    trees = forest.trees_of(rounds)
    kept = _kept.get(forest)
    if kept is None or kept[0] != trees or kept[1] != forest.precise:
        kept = _kept[forest] = trees, forest.precise, _convert(trees, forest.precise, forest.n_outputs)
    return kept[2]


def _convert(trees: list[Tree], precise: frozenset[int], n_outputs: int) -> ShapTrees:
    ranks = distinct_thresholds(trees, precise)
    builder = _Builder(trees)
    expected = np.zeros(n_outputs)
    terms: list[list[tuple[int, ...]]] = [[] for _ in range(n_outputs)]
    first_points: dict[int, int] = {}
    with team(1) as thread:
        for tree in trees:
            first_split = builder.n_splits
            first_mean = builder.n_means
            tree_outputs = tree.values.shape[1]
            builder.nodes = with_ranks(tree.nodes, ranks)
            builder.values = np.ascontiguousarray(tree.values)
            builder.weight = tree.weight
            thread.run(_add_tree, builder)
            builder.first_word += len(tree.sets)
            expected[tree.output : tree.output + tree_outputs] += builder.root_means[:tree_outputs]
            n_splits = builder.n_splits - first_split
            n_points = (builder.most_features + 1) // 2
            if n_points not in first_points:
                first_points[n_points] = sum(first_points)
            for k in range(tree_outputs if n_splits else 0):
                term = first_split, n_splits, first_mean + k * n_splits, first_points[n_points], n_points
                terms[tree.output + k].append(term)
    splits = builder.splits[: builder.n_splits]
    used = np.bincount(splits["column"]) > 0
    splits["column"] = (used.cumsum() - 1)[splits["column"]]
    return ShapTrees(
        terms=np.array([term for own in terms for term in _in_chunks(own, _CHUNK_SPLITS + used.sum().item())], TERM),
        term_starts=np.cumsum([0, *map(len, terms)], dtype=np.int64),
        splits=splits,
        means=builder.means[: builder.n_means],
        points=np.array([point for count in first_points if count for point in _gauss_legendre(count)], POINT),
        bitsets=np.concatenate([np.zeros(0, np.uint32), *(tree.sets for tree in trees)]),
        expected=expected,
        features=np.flatnonzero(used),
        ranks=ranks,
        depth=int(splits["depth"].max(initial=-1)) + 1,
        most_points=max(first_points, default=0),
    )


def _in_chunks(terms: list[tuple[int, ...]], chunk_splits: int) -> Iterator[tuple[int, ...]]:
    """One output's terms, each with its ``ends_chunk``."""
    n_splits = 0
    for term in terms:
        n_splits += term[1]
        yield *term, (ends_chunk := n_splits > chunk_splits or term is terms[-1])
        n_splits = 0 if ends_chunk else n_splits


@cache
def _gauss_legendre(n_points: int) -> list[tuple[float, float, float]]:
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return list(zip((1 + points) / 2, (1 - points) / 2, weights / 2, strict=True))


class _Builder(Struct):
    """The arrays being filled, and the tree to add. Until the end, a split's ``column`` is its feature."""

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
    stack = Array(np.int32, 2)  # the splits yet to add: (node id, depth, side)
    path = Array(np.int32, 2)  # by depth: the split's index, and the number of features tested so far

    def __init__(self, trees: list[Tree]) -> None:
        shapes = np.array([tree.values.shape for tree in trees], np.int64).reshape(-1, 2)
        sizes = shapes[:, 0] // 2
        widths = shapes[:, 1]
        super().__init__(
            splits=np.zeros(sizes.sum(), SPLIT),
            means=np.empty((sizes @ widths, 2), np.float32),
            root_means=np.empty(widths.max(initial=0)),
            stack=np.empty((sizes.max(initial=0) + 1, 3), np.int32),
            path=np.empty((sizes.max(initial=0), 2), np.int32),
        )


@helper
def _copy_split(split: Any, node: Any, builder: _Builder) -> None:
    """Copy a node's test, and divide its cover. Children that have no cover between them count as equal."""
    split.column = node.feature
    split.threshold = node.threshold
    split.missing_left = node.missing_left
    split.set_start = builder.first_word + node.set_start
    split.set_words = node.set_words if node.categorical else NUMERIC
    split.children[0] = ~node.left  # a child that is a split replaces this when it is added
    split.children[1] = ~node.right
    left = max(builder.nodes[node.left].cover, 0.0)
    right = max(builder.nodes[node.right].cover, 0.0)
    if not 0 < left + right < np.inf:
        left = right = 1.0
    split.shares[0] = left / (left + right)
    split.shares[1] = right / (left + right)


@helper
def _link_to_ancestors(splits: NDArray[Any], index: int, path: NDArray[np.int32]) -> int:
    """Write a split's ``earlier`` and ``fraction``, its parent's child, and ``path``. Counts the path's features."""
    split = splits[index]
    split.fraction = 1
    n_features = 0
    for above in range(split.depth - 1, -1, -1):
        if splits[path[above, 0]].column == split.column:
            split.earlier = above + 1
            break
    if split.depth:
        parent = splits[path[split.depth - 1, 0]]
        n_features = path[split.depth - 1, 1]
        parent.children[split.side] = index
        split.fraction = splits[path[parent.earlier, 0]].fraction * parent.shares[split.side]
    n_features += split.earlier == 0
    path[split.depth, 0] = index
    path[split.depth, 1] = n_features
    return int(n_features)


@helper
def _write_means(builder: _Builder, splits: NDArray[Any], k: int) -> float:
    """Write the means of one of the tree's outputs, children before parents, and return the root's."""
    means = builder.means[builder.n_means :]
    values = builder.values
    weight = np.float32(builder.weight)
    for index in range(len(splits) - 1, -1, -1):
        for side in range(2):
            child = splits[index].children[side]
            means[index, side] = values[~child, k] * weight if child < 0 else mean_of(splits[child], means, child)
    builder.n_means += len(splits)
    return mean_of(splits[0], means, 0) if len(splits) else float(values[0, k] * weight)


@helper
def mean_of(split: Any, means: NDArray[np.float32], row: int) -> float:
    """The mean leaf under a split."""
    return float(np.float64(split.shares[0]) * means[row, 0] + np.float64(split.shares[1]) * means[row, 1])


@task
def _add_tree(builder: _Builder, item: int, worker: int) -> None:
    """Append the tree in ``nodes`` and ``values`` to ``splits`` and ``means``. Sets ``root_means`` too."""
    nodes = builder.nodes
    stack = builder.stack
    splits = builder.splits[builder.n_splits :]
    stack[0, 0] = stack[0, 1] = stack[0, 2] = 0
    builder.most_features = 0
    n_splits = 0
    n_stacked = int(nodes[0].left != LEAF)
    while n_stacked:
        n_stacked -= 1
        node = nodes[stack[n_stacked, 0]]
        split = splits[n_splits]
        split.depth = stack[n_stacked, 1]
        split.side = stack[n_stacked, 2]
        _copy_split(split, node, builder)
        builder.most_features = max(builder.most_features, _link_to_ancestors(splits, n_splits, builder.path))
        n_splits += 1
        for side in range(1, -1, -1):
            child = node.right if side else node.left
            if nodes[child].left != LEAF:
                stack[n_stacked, 0] = child
                stack[n_stacked, 1] = split.depth + 1
                stack[n_stacked, 2] = side
                n_stacked += 1
    for k in range(builder.values.shape[1]):
        builder.root_means[k] = _write_means(builder, splits[:n_splits], k)
    builder.n_splits += n_splits
