"""The nodes of many trees as columns, in the terms that all of XGBoost's dumps share."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.model.formats.document import RaggedArray, runs, split_runs, starts_of, to_float32
from hornbeam.model.formats.feature_map import feature_name, feature_type
from hornbeam.model.formats.trees import join_values, right_codes
from hornbeam.model.nodes import as_saved
from hornbeam.model.tree import LEAF, Tree, join_nodes

Form = Callable[[str], str]


class Nodes:
    """The nodes that rows can reach, tree by tree: each before its children, and the left branch first.

    ``leaves`` and ``splits`` are places in that order. Arrays that describe splits, such as ``threshold``,
    have an entry for each split; the others have one for each node.
    """

    def __init__(self, schema: Schema, trees: list[Tree]) -> None:
        records = join_nodes(trees)
        sizes = np.array([len(tree.nodes) for tree in trees], np.int64)
        order, self.depth = _walk(records, sizes)
        self.tree = np.arange(len(trees)).repeat(sizes)[order]
        self.number = order - starts_of(sizes)[self.tree]
        self.cover = as_saved(records["cover"][order])
        is_leaf = records["left"][order] == LEAF
        self.leaves = np.flatnonzero(is_leaf)
        self.splits = np.flatnonzero(~is_leaf)
        self.values = _values(trees, sizes, self.tree[self.leaves], self.number[self.leaves])
        self._schema = schema

        splits = records.take(order[self.splits])
        self.left = splits["left"]
        self.right = splits["right"]
        self.categorical = splits["categorical"]
        self.threshold = splits["threshold"]
        self.gain = as_saved(splits["gain"])
        self.missing = np.where(splits["missing_left"], self.left, self.right)
        self._used, self._feature = np.unique(splits["feature"], return_inverse=True)
        kinds = np.array([feature_type(schema, j) for j in self._used.tolist()], object)
        self.is_indicator = (kinds == "i")[self._feature] & ~self.categorical  # XGBoost asks if one is present
        self.is_whole = (kinds == "int")[self._feature] & ~self.categorical & np.isfinite(self.threshold)
        self.no = np.where(self.is_indicator, self.missing, np.where(self.categorical, self.left, self.right))
        self.yes = self.left + self.right - self.no
        owners = self.tree[self.splits[self.categorical]]
        self.codes = right_codes(trees, splits[self.categorical], owners, schema.categories)

    def names(self, form: Form = str) -> NDArray[np.object_]:
        names = [form(feature_name(self._schema, j)) for j in self._used.tolist()]
        return np.array(names, object)[self._feature]

    def conditions(self, of_number: Form, of_codes: Form, separator: str, round_up: bool = True) -> NDArray[np.object_]:
        """Each split's threshold or codes as text. An indicator has neither."""
        texts = np.full(len(self.splits), "", object)
        is_whole = self.is_whole & round_up
        is_real = ~(self.categorical | self.is_indicator | is_whole)
        texts[is_real] = by_distinct(self.threshold[is_real], lambda each: list(map(of_number, _thresholds(each))))
        texts[is_whole] = by_distinct(
            self.threshold[is_whole], lambda each: [of_number(str(math.ceil(value))) for value in each.tolist()]
        )
        codes = by_distinct(self.codes.values, lambda each: list(map(str, each.tolist()))).tolist()
        texts[self.categorical] = [of_codes(separator.join(part)) for part in split_runs(codes, self.codes.lengths)]
        return texts

    def leaf_texts(self, whole: bool = False) -> list[str]:
        """Each leaf's value. Unless it is wanted whole, a long vector loses its middle."""
        texts = _digits(self.values.values)
        if len(texts) == len(self.leaves):
            return texts
        parts = split_runs(texts, self.values.lengths)
        shown = (part if whole or len(part) <= 3 else [*part[:2], "...", part[-1]] for part in parts)
        return [part[0] if len(part) == 1 else f"[{', '.join(part)}]" for part in shown]

    def statistics(self, label: str, is_wanted: bool) -> NDArray[np.object_]:
        """A split's gain and any node's cover, each after the ``label`` with its name put in."""
        if not is_wanted:
            return np.full(len(self.depth), "", object)
        texts = by_distinct(self.cover, lambda each: _digits(each, label.format("cover")))
        texts[self.splits] = np.array(_digits(self.gain, label.format("gain")), object) + texts[self.splits]
        return texts

    @cached_property
    def numerals(self) -> NDArray[np.object_]:
        """The text of every node's number."""
        return np.array(list(map(str, range(self.number.max() + 1))), object)

    def for_missing(self, label: str) -> NDArray[np.object_]:
        """The label and the child for a missing value, which an indicator does not name."""
        return np.where(self.is_indicator, "", (label + self.numerals)[self.missing])

    def at(self, places: NDArray[np.intp], *columns: NDArray[Any]) -> list[list[Any]]:
        """The numbers of some nodes, and their entries in some columns."""
        return [column[places].tolist() for column in (self.numerals[self.number], *columns)]

    def by_tree(self, of_leaves: list[str], of_splits: list[str]) -> list[str]:
        """Each tree's text, from those of its nodes."""
        texts = np.empty(len(self.depth), object)
        texts[self.leaves] = of_leaves
        texts[self.splits] = of_splits
        return list(map("".join, split_runs(texts.tolist(), np.bincount(self.tree))))


def by_distinct(values: NDArray[Any], texts_of: Callable[[NDArray[Any]], list[str]]) -> NDArray[np.object_]:
    """A text for each value, made once for all that have the same bits."""
    distinct, places = np.unique(values.view(f"i{values.itemsize}"), return_inverse=True)
    return np.array(texts_of(distinct.view(values.dtype)), object)[places]


def _digits(values: NDArray[Any], label: str = "") -> list[str]:
    """The nine digits that identify a float32."""
    return (f"{label}%.9g\0" * len(values) % tuple(values.tolist())).split("\0")[:-1]


def _thresholds(values: NDArray[np.float64]) -> list[str]:
    texts = _digits(values)
    for i in np.flatnonzero(to_float32(values) != values).tolist():
        texts[i] = repr(values.item(i))
    return texts


def _values(trees: list[Tree], sizes: NDArray[np.int64], owners: NDArray[Any], numbers: NDArray[Any]) -> RaggedArray:
    widths = np.array([tree.values.shape[1] for tree in trees], np.int64)
    cells = runs(starts_of(sizes * widths)[owners] + numbers * widths[owners], widths[owners])
    return RaggedArray(join_values(trees)[cells], widths[owners])


def _walk(records: NDArray[Any], sizes: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The records in the order of a dump, and their depths. It goes through all trees a depth at a time."""
    roots = starts_of(sizes)[:-1]
    is_split = records["left"] != LEAF
    left, right = (records[side] + roots.repeat(sizes) for side in ("left", "right"))
    at_depth = roots
    depths = np.full(len(records), -1)
    splits_by_depth = list[NDArray[np.int64]]()
    while len(at_depth):
        depths[at_depth] = len(splits_by_depth)
        splits_by_depth.append(splits := at_depth[is_split[at_depth]])
        at_depth = np.concatenate([left[splits], right[splits]])
    n_below = np.ones(len(records), np.int64)
    places = np.zeros(len(records), np.int64)
    for splits in reversed(splits_by_depth):
        n_below[splits] += n_below[left[splits]] + n_below[right[splits]]
    places[roots] = starts_of(n_below[roots])[:-1]
    for splits in splits_by_depth:
        places[left[splits]] = places[splits] + 1
        places[right[splits]] = places[splits] + 1 + n_below[left[splits]]
    reached = np.flatnonzero(depths >= 0)
    order = np.empty_like(reached)
    order[places[reached]] = reached
    return order, depths[order]
