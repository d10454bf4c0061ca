"""Every form of integer and every storage, against sums made the slow way."""

import numpy as np
import pytest

import hornbeam
from hornbeam.data.binning import layout
from hornbeam.learner.cpu import workspace
from hornbeam.learner.cpu.grower import CpuGrower
from hornbeam.learner.growth import steps
from hornbeam.learner.growth.fixed_point import (
    PACKED,
    SPILLED,
    UNPACKED,
    GradientSummary,
    Units,
    choose_units,
    is_precise,
)
from hornbeam.learner.growth.sampling import draw
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.steps import GradientArrays
from hornbeam.model.tree import right_levels
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.parallel.team import Team
from tests.learner.growth.plain import count_same_trees, plain_boost, saved_trees
from tests.learner.growth.problems import make_problem, mixed_table
from tests.learner.growth.watching import force_units, watch_steps

N_ROWS = 9001
UNITS = {  # in the spilled units, the sums of these rows are many times too large for 32 bits
    "packed": Units(PACKED, 2.0**-15, 2.0**-16),
    "spilled": Units(SPILLED, 2.0**-20, 2.0**-20),
    "unpacked": Units(UNPACKED, 2.0**-45, 2.0**-45),
}


@pytest.fixture(scope="module", params=[np.nan, 0.0], ids=["absent is zero", "absent is missing"])
def table(request):
    """The dense values, and the bins."""
    X, types, y = mixed_table(N_ROWS)
    binned = hornbeam.DMatrix(X, y, feature_types=types, missing=request.param)._data.binned(600, Team(1))
    dense = X.toarray()
    dense[dense == request.param] = np.nan
    return dense, binned


def gradients_and_integers(units):
    random = np.random.default_rng(1)
    gradients = np.array([random.uniform(-3, 2, N_ROWS), random.uniform(0.5, 3, N_ROWS)], np.float32)
    return gradients, np.rint(gradients.astype(np.float64) / [[units.gradient], [units.hessian]]).astype(np.int64)


def bins_of(binned, index, values):
    if index in binned.schema.categories:
        return np.searchsorted(binned.schema.categories[index].labels, values)
    return np.searchsorted(binned.cuts.of(index), values, "right")


def test_the_table_needs_every_storage(table):
    features, tiles = table[1].layout
    assert set(tiles["storage"]) == {layout.NARROW, layout.WIDE, layout.SPARSE}
    assert np.count_nonzero(tiles["storage"] == layout.NARROW) > 1
    assert features["place"].max() > 1


@kernel
def write_draws(key, out):
    for row in range(len(out)):
        out[row] = draw(key, row)


@pytest.mark.parametrize("rate", [1, 0.7, 0.2])
@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("form", UNITS)
def test_histograms_are_exact_sums(table, form, n_threads, rate, monkeypatch):
    def keep_root(progress):
        growth = progress.growth
        if progress.step == steps.PARTITION and growth.n_nodes == 3:
            roots.append((progress, grower._store.workspaces[0].histograms[:, growth.stats["slot"][0]].copy()))

    (X, binned), units, roots = table, UNITS[form], []
    gradients, integers = gradients_and_integers(units)
    force_units(monkeypatch, *units)
    watch_steps(monkeypatch, keep_root)
    grower, settings = CpuGrower(binned, Team(n_threads)), TreeSettings(subsample=rate, colsample_bytree=rate)
    grower.grow(settings, GradientArrays(*gradients, np.zeros(N_ROWS, np.float32)), 0, 0)
    ((progress, found),) = roots
    write_draws(progress.growth.row_key, draws := np.empty(N_ROWS, np.int64))
    integers *= draws < int(rate * 2**32)
    assert progress.totals[:2].tolist() == integers.sum(axis=1).tolist()
    assert (progress.totals[1] > 2**31) == (form != "packed")
    found = np.array([found[0] >> 32, found[0] & 0xFFFFFFFF]) if form == "packed" else found
    features = binned.layout.features
    for feature in features if rate == 1 else features[progress.growth.tree_mask[features["index"]] == 1]:
        present = ~np.isnan(X[:, feature["index"]])
        sums = np.zeros((feature["n_bins"], 2), np.int64)
        np.add.at(sums, bins_of(binned, feature["index"], X[present, feature["index"]]), integers.T[present])
        expected = sums if feature["categorical"] else sums.cumsum(axis=0)
        np.testing.assert_array_equal(found[:, feature["cell"] :][:, : len(sums)], expected.T)
    assert not grower._store.workspaces[0].raw.any()


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("form", UNITS)
def test_every_node_holds_the_sums_of_its_rows(table, form, n_threads, monkeypatch):
    (X, binned), units = table, UNITS[form]
    force_units(monkeypatch, *units)
    monkeypatch.setattr(workspace, "_SHARD_ROWS", 1024)
    monkeypatch.setattr(workspace, "_LEAF_ROWS", 0)
    (gradients, integers), margins = gradients_and_integers(units), np.zeros(N_ROWS, np.float32)
    tree = CpuGrower(binned, Team(n_threads)).grow(
        TreeSettings(max_depth=12), GradientArrays(*gradients, margins), 0, 0
    )
    used = np.isin(binned.layout.features["index"], tree.nodes["feature"][tree.nodes["left"] >= 0])
    assert len(set(binned.layout.features["storage"][used])) == 3
    rows_of = {0: np.arange(N_ROWS)}
    for number, node in enumerate(tree.nodes):
        rows = rows_of[number]
        g, h = integers[:, rows].sum(axis=1) * [units.gradient, units.hessian]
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
    units = UNITS[form]._replace(gradient=UNITS[form].gradient * 8)
    force_units(monkeypatch, *units)
    problem = make_problem(0, levels=(3, 20), n_rows=5000, **options)
    assert count_same_trees(saved_trees(problem.train(hornbeam, 2)), plain_boost(problem, 2)[0], problem.X) == 2


@kernel
def write_units(given, out):
    out[0], out[1], out[2] = choose_units(
        GradientSummary(int(given[0]), given[1], given[2], given[3], given[4], given[5], 0.0)
    )


def chosen_units(spread):
    write_units(np.array(spread, float), out := np.empty(3))
    return Units(*out)


@kernel
def is_kept(n_blurred, n_faint, damping) -> bool:
    return is_precise(Units(PACKED, 1.0, 1.0), 10_000, n_blurred, n_faint, damping)


def spread_of(n_rows, max_g=4.0, n_negative_h=0):
    return GradientSummary(n_rows, 0.8 * n_rows + max_g, float(n_rows), max_g, 1.0, n_negative_h, float(n_rows))


@pytest.mark.parametrize(
    ("spread", "form"),
    [
        (spread_of(100), UNPACKED),
        (spread_of(100_000), PACKED),
        (spread_of(10**6), SPILLED),
        (spread_of(4 * 10**9), SPILLED),
        (spread_of(100_000, max_g=1e9), UNPACKED),
        (GradientSummary(10**6, 20.0, 10.0, 1.0, 0.01, 0, 10.0), UNPACKED),
        (spread_of(100_000, n_negative_h=1), UNPACKED),
    ],
)
def test_units_leave_room_for_every_sum(spread, form):
    units = chosen_units(spread)
    assert units.form == form
    for total, largest, unit in (
        (spread.sum_gradient, spread.max_gradient, units.gradient),
        (spread.sum_hessian, spread.max_hessian, units.hessian),
    ):
        assert np.frexp(unit)[0] == 0.5
        assert total / unit >= 4096 * spread.n_rows
        if form == SPILLED:
            assert 256 * (largest / unit + 0.5) <= 2**30
        else:
            assert total / unit + spread.n_rows / 2 < 2 ** (31 if form == PACKED else 63)


def test_rounding_that_loses_too_much_is_refused():
    assert is_kept(10, 0, 0)
    assert not is_kept(1000, 0, 2)
    assert not is_kept(0, 5, 2)
