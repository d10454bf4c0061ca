"""Random forests and tables that are full of edge cases."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from hornbeam.data.schema import Categories, Schema
from hornbeam.data.table import Table
from hornbeam.model.forest import Forest
from hornbeam.model.tree import LEAF, NODE, Tree

NUMBERS = np.array([-np.inf, -2.5, -1e-45, -0.0, 0.0, 1e-45, 0.1, 1, 3e38, np.inf], np.float32).astype(np.float64)
LEVELS, PRECISE, N_LEVELS = 3, 4, 70
SCHEMA = Schema(6, categories={LEVELS: Categories(np.arange(N_LEVELS) * 2, coded=True)})


def random_tree(rng, n_splits, width, output):
    """Any shape, with children numbered in any order."""
    nodes, sets = np.zeros(2 * n_splits + 1, NODE), []
    nodes["left"] = nodes["right"] = LEAF
    free, leaves = list(rng.permutation(2 * n_splits) + 1), [0]
    while free:
        node = nodes[leaves.pop(rng.integers(len(leaves)))]
        node["left"], node["right"], node["feature"] = free.pop(), free.pop(), rng.integers(6)
        node["missing_left"] = rng.random() < 0.5
        node["threshold"] = 1e9 + rng.integers(8) if node["feature"] == PRECISE else rng.choice(NUMBERS)
        if node["feature"] == LEVELS:
            node["categorical"], node["set_start"], node["set_words"] = True, len(sets), rng.integers(3)
            sets += list(rng.integers(2**32, size=node["set_words"]))
        leaves += [node["left"], node["right"]]
    values = rng.normal(size=(len(nodes), width)).astype(np.float32)
    return Tree(nodes, values, np.array(sets, np.uint32), output, rng.choice([1, 0.3]))


def random_forest(seed):
    rng = np.random.default_rng(seed)
    forest = Forest(np.array([0.5, -1, 2], np.float32), precise=frozenset([PRECISE]))
    for n_splits in (0, 1, 2, 5, 40, 90):
        forest.add_round([random_tree(rng, n_splits, 1, 2), random_tree(rng, n_splits, 2, rng.integers(2))])
    return forest


def random_table(n_rows, kind="dense", schema=SCHEMA):
    rng = np.random.default_rng(n_rows)
    values = rng.choice([*NUMBERS, np.nan, 0, 0, 0.1], (n_rows, 6))
    values[:, PRECISE] = rng.choice([np.nan, *(1e9 + np.arange(8))], n_rows)
    columns = {LEVELS: rng.integers(-1, N_LEVELS, n_rows).astype(np.int16)}
    if kind == "dense":
        return Table(schema, n_rows, columns, dense=values)
    return Table(replace(schema, absent_is_missing=kind == "holes"), n_rows, columns, sparse=sparse.csr_array(values))
