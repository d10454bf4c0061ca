"""Every form of integer and every storage, against sums made the slow way."""

import numpy as np
import pytest

import hornbeam
from hornbeam.data import layout
from hornbeam.forest.tree import right_levels
from hornbeam.grow import grower
from hornbeam.grow.cpu.rows import CpuRows
from hornbeam.grow.fixed_point import PACKED, SPILLED, WIDE, Spread, Units, choose_units, is_precise
from hornbeam.grow.policy import plan_jobs, plant_root
from hornbeam.grow.settings import TreeSettings
from hornbeam.runtime.team import Team
from tests.grow.plain import count_same_trees, plain_boost, saved_trees
from tests.grow.problems import make_problem, mixed_table

N_ROWS = 9001
UNITS = {  # in the spilled units, the sums of these rows are many times too large for 32 bits
    "packed": Units(PACKED, 2.0**-15, 2.0**-16),
    "spilled": Units(SPILLED, 2.0**-20, 2.0**-20),
    "wide": Units(WIDE, 2.0**-45, 2.0**-45),
}


@pytest.fixture(scope="module", params=[np.nan, 0.0], ids=["absent is zero", "absent is missing"])
def table(request):
    """The dense values, and the bins."""
    X, types, y = mixed_table(N_ROWS)
    binned = hornbeam.DMatrix(X, y, feature_types=types, missing=request.param).binned(600, Team(1))
    dense = X.toarray()
    dense[dense == request.param] = np.nan
    return dense, binned


def gradients_and_integers(units):
    random = np.random.default_rng(1)
    gradients = np.array([random.uniform(-3, 2, N_ROWS), random.uniform(0.5, 3, N_ROWS)], np.float32)
    return gradients, np.rint(gradients.astype(np.float64) / [[units.g], [units.h]]).astype(np.int64)


def bins_of(binned, index, values):
    if index in binned.schema.categories:
        return np.searchsorted(binned.schema.categories[index].labels, values)
    return np.searchsorted(binned.cuts.of(index), values, "right")


def test_the_table_needs_every_storage(table):
    features, tiles = table[1].layout
    assert set(tiles["storage"]) == {layout.NARROW, layout.WIDE, layout.SPARSE}
    assert np.count_nonzero(tiles["storage"] == layout.NARROW) > 1
    assert features["place"].max() > 1


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("form", UNITS)
def test_histograms_are_exact_sums(table, form, n_threads):
    (X, binned), units, team = table, UNITS[form], Team(n_threads)
    gradients, integers = gradients_and_integers(units)
    rows = CpuRows(binned, TreeSettings(), team)
    growth = rows.growth
    rows.measure(*gradients, np.zeros(N_ROWS, np.float32))
    growth.root_g, growth.root_h, _, _ = rows.round_gradients(units, 0, 2**32)
    growth.unit_g, growth.unit_h = units.g, units.h
    assert [growth.root_g, growth.root_h] == integers.sum(axis=1).tolist()
    assert (growth.root_h > 2**33) == (form != "packed")
    team.run(plant_root, growth)
    team.run(plan_jobs, growth)
    rows.find_splits()
    found = rows._state.histograms[:, growth.work["slot"][0]]
    found = np.array([found[0] >> 32, found[0] & 0xFFFFFFFF]) if form == "packed" else found
    for feature in binned.layout.features:
        present = ~np.isnan(X[:, feature["index"]])
        sums = np.zeros((feature["n_bins"], 2), np.int64)
        np.add.at(sums, bins_of(binned, feature["index"], X[present, feature["index"]]), integers.T[present])
        expected = sums if feature["categorical"] else sums.cumsum(axis=0)
        np.testing.assert_array_equal(found[:, feature["cell"] :][:, : len(sums)], expected.T)
    assert not rows._state.raw.any()


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("form", UNITS)
def test_every_node_holds_the_sums_of_its_rows(table, form, n_threads, monkeypatch):
    (X, binned), units = table, UNITS[form]
    monkeypatch.setattr(grower, "choose_units", lambda spread: units)
    (gradients, integers), margins = gradients_and_integers(units), np.zeros(N_ROWS, np.float32)
    tree = grower.Grower(binned, Team(n_threads)).grow(TreeSettings(max_depth=12), *gradients, margins, 0, 0)
    used = np.isin(binned.layout.features["index"], tree.nodes["feature"][tree.nodes["left"] >= 0])
    assert len(set(binned.layout.features["storage"][used])) == 3
    rows_of = {0: np.arange(N_ROWS)}
    for number, node in enumerate(tree.nodes):
        rows = rows_of[number]
        g, h = integers[:, rows].sum(axis=1) * [units.g, units.h]
        assert node["cover"] == h
        if node["left"] < 0:
            assert (margins[rows] == np.float32(0.3 * (-g / (h + 1)))).all()
            continue
        values = X[rows, node["feature"]]
        left = values < node["threshold"]
        if node["categorical"]:
            left = ~np.isin(bins_of(binned, node["feature"], values), right_levels(tree, number))
        left[np.isnan(values)] = node["missing_left"]
        rows_of[node["left"]], rows_of[node["right"]] = rows[left], rows[~left]


@pytest.mark.parametrize("options", [{}, {"reg_alpha": 2, "max_delta_step": 1}], ids=["plain", "bounded"])
@pytest.mark.parametrize("form", UNITS)
def test_every_form_finds_the_best_splits(form, options, monkeypatch):
    units = UNITS[form]._replace(g=UNITS[form].g * 8)
    monkeypatch.setattr(grower, "choose_units", lambda spread: units)
    monkeypatch.setattr(grower, "is_precise", lambda *_: True)
    problem = make_problem(0, levels=(3, 20), n_rows=5000, **options)
    assert count_same_trees(saved_trees(problem.train(hornbeam, 2)), plain_boost(problem, 2)[0], problem.X) == 2


def spread_of(n_rows, max_g=4.0, n_negative_h=0):
    return Spread(n_rows, 0.8 * n_rows + max_g, float(n_rows), max_g, 1.0, n_negative_h, float(n_rows))


@pytest.mark.parametrize(
    ("spread", "form"),
    [
        (spread_of(100), WIDE),
        (spread_of(100_000), PACKED),
        (spread_of(10**6), SPILLED),
        (spread_of(4 * 10**9), SPILLED),
        (spread_of(100_000, max_g=1e9), WIDE),
        (Spread(10**6, 20.0, 10.0, 1.0, 0.01, 0, 10.0), WIDE),
        (spread_of(100_000, n_negative_h=1), WIDE),
    ],
)
def test_units_leave_room_for_every_sum(spread, form):
    units = choose_units(spread)
    assert units.form == form
    for total, largest, unit in (spread.sum_g, spread.max_g, units.g), (spread.sum_h, spread.max_h, units.h):
        assert np.frexp(unit)[0] == 0.5
        assert total / unit >= 4096 * spread.n_rows
        if form == SPILLED:
            assert 256 * (largest / unit + 0.5) <= 2**30
        else:
            assert total / unit + spread.n_rows / 2 < 2 ** (31 if form == PACKED else 63)


def test_rounding_that_loses_too_much_is_refused():
    units = Units(PACKED, 1.0, 1.0)
    assert is_precise(units, 10_000, n_blurred=10, n_faint=0, damping=0)
    assert not is_precise(units, 10_000, n_blurred=1000, n_faint=0, damping=2)
    assert not is_precise(units, 10_000, n_blurred=0, n_faint=5, damping=2)
