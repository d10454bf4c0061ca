"""The method in plain NumPy, with float64 sums, and a comparison of trees from any source."""

import json
from dataclasses import dataclass

import numpy as np

from hornbeam.learner.growth.sampling import sample_keys
from hornbeam.learner.growth.settings import TreeSettings


@dataclass
class Node:
    """The children are ``left`` and ``left + 1``. A categorical split has the ``levels`` that go right."""

    cover: float
    value: float
    left: int = -1
    gain: float = 0.0
    feature: int = 0
    threshold: float = 0.0
    levels: list | None = None
    missing_left: bool = False

    def goes_left(self, X):
        values = X[:, self.feature]
        present = values < self.threshold if self.levels is None else ~np.isin(values, self.levels)
        return np.where(np.isnan(values), self.missing_left, present)


def saved_trees(booster):
    """The trees of XGBoost's or Hornbeam's model file."""
    forest = []
    for tree in json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
        names = "sum_hessian", "split_conditions", "left_children", "loss_changes", "split_indices", "split_conditions"
        nodes = [Node(*fields) for fields in zip(*(tree[name] for name in names), strict=True)]
        for node, missing_left in zip(nodes, tree["default_left"], strict=True):
            node.missing_left, node.threshold = bool(missing_left), np.float32(node.threshold)
        sets = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
        for number, start, size in sets:
            nodes[number].levels = tree["categories"][start : start + size]
        forest.append(nodes)
    return forest


def count_same_trees(forest, expected, X, gamma=0):
    """How many trees agree, node number by node number, before a near-tie parts the models. Others fail."""
    for count, (tree, other) in enumerate(zip(forest, expected, strict=True)):
        rows = {0: X}
        for number, (node, wanted) in enumerate(zip(tree, other, strict=False)):
            where = count, number, node, wanted
            assert np.isclose(node.cover, wanted.cover, rtol=1e-3), where
            if node.left == wanted.left == -1:
                assert np.isclose(node.value, wanted.value, rtol=1e-3, atol=1e-4), where
                continue
            gains = [gamma if each.left == -1 else each.gain for each in (node, wanted)]
            assert np.isclose(*gains, rtol=1e-3, atol=2e-3), where
            left = node.goes_left(rows[number])
            if node.left != wanted.left or (left != wanted.goes_left(rows[number])).any():
                return count
            if (
                node.feature == wanted.feature
                and node.levels is None
                and not np.isnan(rows[number][:, node.feature]).any()
            ):
                assert node.threshold == wanted.threshold, where
            rows[node.left], rows[node.left + 1] = rows[number][left], rows[number][~left]
        assert len(tree) == len(other)
    return len(forest)


def hashed(key, number):
    """``sampling.draw``, in Python's integers."""
    bits = (number * 0x9E3779B1 + key) % 2**32
    bits = (bits ^ bits >> 16) * 0x7FEB352D % 2**32
    bits = (bits ^ bits >> 15) * 0x846CA68B % 2**32
    return bits ^ bits >> 16


class PlainGrower:
    """Tries every split of every feature. ``levels`` has the number of levels of each categorical one."""

    def __init__(self, X, params, levels=()):
        self.X, self.levels, self.get = X, dict(levels), params.get
        self.values = [
            np.arange(self.levels[j]) if j in self.levels else np.unique(column[~np.isnan(column)])
            for j, column in enumerate(X.T)
        ]

    def weight(self, g, h):
        shrunk = np.sign(g) * np.maximum(np.abs(g) - self.get("reg_alpha", 0), 0)
        bound = self.get("max_delta_step") or np.inf
        return np.clip(-shrunk / np.maximum(h + self.get("reg_lambda", 1), 1e-300), -bound, bound) * (h > 0)

    def loss(self, g, h):
        """The paper's objective for one leaf, without its gamma."""
        w = self.weight(g, h)
        return g * w + (h + self.get("reg_lambda", 1)) * w**2 / 2 + self.get("reg_alpha", 0) * np.abs(w)

    def candidates(self, feature, sums):
        """Which of a feature's values go left, a line per split, and whether missing values follow them."""
        count = sums.shape[1]
        if feature not in self.levels:
            below = np.tri(count, dtype=bool)
            return [(below, False), (below[::-1], True)]
        if count < self.get("max_cat_to_onehot", 4):
            return [(~np.eye(count, dtype=bool).repeat(2, axis=0), np.tile([True, False], count))]
        rank = np.argsort(np.argsort(self.weight(*sums), kind="stable"))
        sizes = np.arange(1, min(count, self.get("max_cat_threshold", 64)))[:, None]
        return [(rank >= sizes, True), (rank >= count - sizes, False)]

    def drawn_candidates(self, feature, sums, has_missing, node_key):
        """As ``candidates``, for the one threshold that ``extra_trees`` tries."""
        choices = np.flatnonzero(sums[1])
        if len(choices) and self.get("tree_method") != "exact":
            choices = np.arange(choices[0], choices[-1] + 1)
        choices = choices if has_missing else choices[:-1]
        if not len(choices):
            return []
        below = np.arange(sums.shape[1])[None] <= choices[hashed(node_key, feature) * len(choices) >> 32]
        return [(below, False), (below, True)]

    def best_split(self, rows, gradients, node_key):
        gradients, best = gradients[:, rows], {"gain": 1e-6}
        total, least = gradients.sum(axis=1), max(self.get("min_child_weight", 1), 1e-9)
        for feature, values in enumerate(self.values):
            column = self.X[rows, feature]
            absent = np.isnan(column)
            bins = np.searchsorted(values, column[~absent])
            sums = np.array([np.bincount(bins, line[~absent], len(values)) for line in gradients])
            if self.get("extra_trees") and feature not in self.levels:
                candidates = self.drawn_candidates(feature, sums, gradients[:, absent].any(), node_key)
            else:
                candidates = self.candidates(feature, sums)
            for sides, missing_left in candidates:
                left = sums @ sides.T + missing_left * gradients[:, absent].sum(axis=1, keepdims=True)
                right = total[:, None] - left
                gains = 2 * (self.loss(*total) - self.loss(*left) - self.loss(*right))  # XGBoost's is twice the paper's
                gains[np.minimum(left[1], right[1]) < least] = 0
                at = np.argmax(gains >= gains.max() * (1 - 1e-10))
                if gains[at] > best["gain"] * (1 + 1e-9):
                    goes_right = values[~sides[at]]
                    best = {"gain": gains[at], "feature": feature}
                    best["missing_left"] = np.broadcast_to(missing_left, gains.shape)[at]
                    if feature in self.levels:
                        best["levels"] = goes_right.tolist()
                    elif self.get("tree_method") == "exact":
                        counted = column[gradients.any(axis=0)]
                        lower = values[sides[at]].max()
                        best["threshold"] = lower / 2 + counted[counted > lower].min(initial=np.inf) / 2
                    else:
                        best["threshold"] = goes_right.min(initial=np.inf)
        return best if "feature" in best and best["gain"] >= self.get("gamma", 0) else None

    def grow(self, gradients, round_number=0):
        """A tree for (2, rows) gradients and hessians, and what it adds to each row."""
        nodes, waiting, added = [], {}, np.zeros(len(self.X))
        key = sample_keys(TreeSettings(seed=self.get("seed", 0), extra_trees=True), round_number, 0, 0)[2]

        def add_leaf(rows, depth):
            g, h = gradients[:, rows].sum(axis=1)
            added[rows] = value = self.get("learning_rate", 0.3) * self.weight(g, h)
            may_split = depth < (self.get("max_depth", 6) or np.inf)
            if may_split and (split := self.best_split(rows, gradients, hashed(key, len(nodes)))):
                waiting[len(nodes)] = split, rows, depth
            nodes.append(Node(h, value))

        add_leaf(np.arange(len(self.X)), 0)
        while waiting and len(nodes) < 2 * (self.get("max_leaves") or np.inf) - 1:
            by_gain = self.get("grow_policy") == "lossguide"
            number = max(waiting, key=lambda each: waiting[each][0]["gain"]) if by_gain else min(waiting)
            split, rows, depth = waiting.pop(number)
            nodes[number] = Node(nodes[number].cover, 0.0, len(nodes), **split)
            left = nodes[number].goes_left(self.X[rows])
            add_leaf(rows[left], depth + 1)
            add_leaf(rows[~left], depth + 1)
        return nodes, added


def plain_boost(problem, rounds):
    """The trees and the last margins. As in the libraries, margins and gradients are float32."""
    grower, logistic = PlainGrower(problem.X, problem.params, problem.levels), "logistic" in problem.params["objective"]
    start, forest = problem.params["base_score"], []
    margins = np.full(len(problem.y), np.log(start / (1 - start)) if logistic else start, np.float32)
    for round_number in range(rounds):
        fitted = 1 / (1 + np.exp(-margins.astype(np.float64))) if logistic else margins
        gradients = np.array([fitted - problem.y, fitted * (1 - fitted) if logistic else np.ones_like(fitted)])
        gradients *= 1 if problem.weights is None else problem.weights
        tree, added = grower.grow(gradients.astype(np.float32).astype(np.float64), round_number)
        forest.append(tree)
        margins += added.astype(np.float32)
    return forest, margins
