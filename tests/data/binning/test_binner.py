"""The same rows get the same bins and codes, wherever they lie."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hornbeam
from hornbeam import collective
from hornbeam.data.batches import Batches
from hornbeam.data.binning import binner
from hornbeam.data.binning.layout import SPARE_CELLS
from hornbeam.data.binning.pages import Pages
from hornbeam.data.binning.transpose import PACKETS_READ_AT_ONCE
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.runtime.parallel.team import Team
from tests.data.binning.columns import delays
from tests.distributed.jobs import results

N_ROWS = 80_000
BOUNDS = (0, 0, 70_000, 70_015, N_ROWS)  # no rows, three pages, a few rows, and part of a block
RNG = np.random.default_rng(0)
WEIGHT = RNG.integers(0, 4, N_ROWS) / 3


def frame():
    town = np.where(np.arange(N_ROWS) < 70_010, RNG.choice(["Ely", "York"], N_ROWS), "Bath").astype(object)
    town[-1] = None
    return pd.DataFrame({"size": RNG.normal(size=N_ROWS), "rooms": RNG.integers(0, 9, N_ROWS), "town": town})


def sparse_matrix():
    return sparse.csr_array(RNG.normal(size=(N_ROWS, 4)) * (RNG.random((N_ROWS, 4)) < [0.001, 0.05, 0.1, 0.9]))


def cells_by_row(codes, layout):
    """The raw cells of the last tile's entries, if it is sparse."""
    cells = codes.row_cells[:-PACKETS_READ_AT_ONCE].view(np.uint16)
    return cells[cells < layout.tiles["n_raw"][-1] - SPARE_CELLS]


class InBatches(hornbeam.DataIter):
    def __init__(self, data, weight, folder):
        super().__init__(folder)
        self.data = data
        self.weight = weight

    def reset(self):
        self.starts = iter(range(0, len(self.weight), 25_000))

    def next(self, input_data):
        start = next(self.starts, None)
        if start is not None:
            input_data(data=self.data[start : start + 25_000], weight=self.weight[start : start + 25_000])
        return start is not None


@pytest.mark.parametrize("n_rows", [20_000, N_ROWS])
def test_long_tails_get_the_same_cuts_on_every_route(n_rows, tmp_path):
    random = np.random.default_rng(0)
    X = np.column_stack([delays(random, n_rows), np.minimum(random.lognormal(size=n_rows), 50)])
    X[::100, 1] = np.nan
    weight = random.integers(1, 4, n_rows)
    expected = hornbeam.DMatrix(X, weight=weight)._data.binned(256, Team(1)).cuts
    assert np.diff(expected.starts).tolist() == [255, 254]
    for matrix in (
        hornbeam.DMatrix(sparse.csr_array(X), weight=weight),
        hornbeam.QuantileDMatrix(InBatches(X, weight, None)),
        hornbeam.ExtMemQuantileDMatrix(InBatches(X, weight, str(tmp_path))),
    ):
        assert_array_equal(matrix._data.binned(256, Team(3)).cuts.values, expected.values)

    def work(rank):
        matrix = hornbeam.DMatrix(X[rank::3], weight=weight[rank::3])
        return matrix._data.binned(256, Team(1), reducer=current_reducer()).cuts

    for cuts in results(3, work):
        assert_array_equal(cuts.of(0), expected.of(0))  # its values all fit in the workers' summaries
        assert len(cuts.of(1)) == 254
        assert_allclose(cuts.of(1)[-20:], expected.of(1)[-20:], rtol=0.05)


@pytest.mark.parametrize("make_data", [frame, sparse_matrix])
def test_workers_bin_their_batches_into_pages_without_gathering_them(make_data, tmp_path, monkeypatch):
    monkeypatch.setattr(binner, "PAGE_BYTES", 1)
    monkeypatch.setattr(Batches, "gather", None)
    data = make_data()

    def work(rank):
        rows = slice(BOUNDS[rank], BOUNDS[rank + 1])
        matrices = [collective.empty_matrix(), collective.empty_matrix()]
        if rows.stop > rows.start:
            on_disk = hornbeam.ExtMemQuantileDMatrix(InBatches(data[rows], WEIGHT[rows], str(tmp_path)))
            matrices = [hornbeam.DMatrix(data[rows], weight=WEIGHT[rows]), on_disk]
        return [matrix._data.binned(64, Team(1), reducer=current_reducer()) for matrix in matrices]

    found = results(len(BOUNDS) - 1, work)
    first = found[0][0]
    assert len(first.cuts.of(2 if make_data is sparse_matrix else 0)) > 30
    assert len(found[1][1].codes.rows) == 3
    for in_memory, on_disk in found:
        for bins in in_memory, on_disk:
            assert_array_equal(bins.thresholds, first.thresholds)
            assert_array_equal(bins.layout.features, first.layout.features)
            assert_array_equal(bins.level_is_seen, first.level_is_seen)
        if on_disk.n_rows:
            assert isinstance(on_disk.codes, Pages)
            pages = on_disk.codes.codes
            assert_array_equal(np.hstack([page.narrow_columns for page in pages]), in_memory.codes.narrow_columns)
            cells = np.concatenate([cells_by_row(page, first.layout) for page in pages])
            assert_array_equal(cells, cells_by_row(in_memory.codes, first.layout))
    if make_data is frame:
        assert found[1][1].schema.categories[2].labels.tolist() == ["Bath", "Ely", "York"]
        assert found[1][1].cuts.has_missing.tolist() == [False, False, True]
