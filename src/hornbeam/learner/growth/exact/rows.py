"""The rows of a presorted table, worked on by a team of threads."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned, check_row_count
from hornbeam.data.binning.cuts import Cuts
from hornbeam.data.binning.encode import NO_CODES
from hornbeam.data.binning.layout import FEATURE, TILE, Layout
from hornbeam.data.binning.presort import Presorted, presort
from hornbeam.data.table import Table
from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.rows import measure_layer, round_layer
from hornbeam.learner.cpu.shards import WHOLE_TABLE
from hornbeam.learner.growth.exact.lists import DIRECTIONS, Lists
from hornbeam.learner.growth.exact.routing import add_leaves, route_rows
from hornbeam.learner.growth.exact.search import search_children
from hornbeam.learner.growth.fixed_point import Spread, Units, total_spread
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import Growth, lengthened
from hornbeam.model.pruning import prune
from hornbeam.model.tree import LEAF
from hornbeam.runtime.parallel.team import Team

_Line = NDArray[np.float32]
_MOST_TILES = 32
_LEAST_TILE_ENTRIES = 4096


def sort_table(table: Table, team: Team) -> tuple[Presorted, Binned]:
    """A table's entries, and the table as the policy sees it: a bin for each value, with no cuts and no codes."""
    schema = table.schema
    check_row_count(table)
    if schema.categories:
        raise ValueError(
            f"{schema.describe(min(schema.categories))} is categorical, and tree_method='exact' splits only "
            "numbers; use tree_method='hist' or 'approx', or encode the column as numbers"
        )
    presorted = presort(table, np.arange(schema.n_features), None, team)
    columns = presorted.columns
    features = np.zeros(schema.n_features, FEATURE)
    features["index"], features["cell"], features["absent_code"] = columns["index"], columns["cell"], -1
    features["n_bins"], features["n_codes"] = columns["n_values"], columns["n_values"] + columns["has_missing"]
    tile = columns["start"] // max(_LEAST_TILE_ENTRIES, len(presorted.entries) // _MOST_TILES)
    firsts = np.flatnonzero(np.diff(tile, prepend=-1))
    tiles = np.zeros(len(firsts), TILE)
    tiles["first"], tiles["stop"] = firsts, np.append(firsts, len(columns))[1:]
    has_missing = np.zeros(len(columns), bool)
    starts = np.zeros(len(columns) + 1, np.int64)
    has_missing[columns["index"]], precise = columns["has_missing"], columns["index"][columns["precise"]]
    cuts = Cuts(np.empty(0), starts, np.full(len(columns), np.nan), has_missing, frozenset(precise.tolist()))
    layout = Layout(features, tiles)
    no_levels = np.empty(0, np.uint8)
    return presorted, Binned(schema, table.n_rows, cuts, layout, presorted.values, no_levels, NO_CODES)


class ExactRows:
    """See ``grower.Rows``. As in XGBoost, a tree grows without regard to gamma, and is then pruned."""

    def __init__(
        self,
        presorted: Presorted,
        default_direction: str,
        absent_is_zero: bool,
        binned: Binned,
        settings: TreeSettings,
        team: Team,
    ) -> None:
        self._team = team
        self._n_rows = binned.n_rows
        self._n_tiles = len(binned.layout.tiles)
        self.growth = Growth(binned, replace(settings, gamma=0), 1, self._n_tiles, 0)
        self._gamma = settings.gamma
        self._state = Buffers(binned, self.growth, WHOLE_TABLE, team.size)
        direction = DIRECTIONS[default_direction]
        self._lists = Lists(presorted, self._state, default_direction=direction, absent_is_zero=absent_is_zero)

    def measure(self, gradient: _Line, hessian: _Line, margin: _Line) -> Spread:
        measure_layer(self._state, gradient, hessian, margin, team=self._team)
        return total_spread(self._n_rows, self._state.spread)

    def round_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        return round_layer(self._state, units, row_key, keep_below, self._team)

    def find_splits(self) -> None:
        self._team.run(search_children, self._lists, self._n_tiles * max(1, self.growth.n_splits))

    def move_rows(self) -> None:
        growth = self.growth
        n_nodes = self.growth.n_nodes
        lists = self._lists
        if len(lists.runs) < (size := len(growth.nodes)):
            lists.runs = lengthened(lists.runs, size)
            lists.line_of = lengthened(lists.line_of, size)
        self._team.run(route_rows, self._lists, growth.n_splits or n_nodes)
        if growth.n_splits:
            return
        self._lists.leaves = np.flatnonzero(growth.nodes["left"][:n_nodes] == LEAF)
        if self._gamma:
            pruned = prune(growth.tree(0), self._gamma, 0, growth.learning_rate)
            growth.nodes[:n_nodes], growth.values[:n_nodes] = pruned.nodes, pruned.values
            if growth.numbers_leaves:
                growth.values[:n_nodes, 0] = np.arange(n_nodes)
        self._team.run(add_leaves, self._lists)
