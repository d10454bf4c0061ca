"""The exact method gives XGBoost's trees, near-ties aside, and keeps the engine's laws."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import hornbeam
from hornbeam.learner.cpu import exact
from hornbeam.learner.growth import fixed_point
from tests.learner.growth.plain import count_same_trees, saved_trees
from tests.learner.growth.problems import VARIED, make_problem
from tests.learner.growth.watching import force_units

ROUNDS = 3
SHARED = "default", "gamma", "no penalty", "alpha", "min_child_weight", "all penalties", "sparse"
CASES = {name: VARIED[name] for name in SHARED} | {
    "heavy pruning": {"gamma": 12, "max_depth": 5},
    "missing left": {"default_direction": "left"},
    "missing right": {"default_direction": "right"},
    "present or missing": {"values": (1, 1, 2, 3000), "missing": 0.4},
    "monotone": {"monotone_constraints": "(1,-1,0,1,0,-1)"},
    "interactions": {"interaction_constraints": "[[0,3,4],[1,2,5]]"},
}


def exact_problem(seed, **options):
    return make_problem(seed, **{"values": (2, 3, 20, 250, 700, 6000), "tree_method": "exact"} | options)


def training_margins(params, matrix, rounds=3):
    """The margins that the trainer holds after some rounds, and the model."""
    seen = []

    def record(margins, _):
        seen.append(margins.copy())
        return "nothing", 0.0

    booster = hornbeam.train(params, matrix, rounds, evals=[(matrix, "train")], custom_metric=record, verbose_eval=0)
    return seen[-1], booster


@pytest.mark.parametrize("case", CASES)
def test_trees_are_xgboosts(xgboost, case):
    same = 0
    for seed in range(12):
        problem = exact_problem(seed, **CASES[case])
        ours, theirs = (saved_trees(problem.train(library, ROUNDS, nthread=1)) for library in (hornbeam, xgboost))
        same += count_same_trees(ours, theirs, problem.X, CASES[case].get("gamma", 0))
    assert same >= 0.9 * 12 * ROUNDS


@pytest.mark.parametrize("direction", ["learn", "left", "right"])
def test_thresholds_beside_missing_values_are_xgboosts(xgboost, direction):
    problem = exact_problem(2, values=(1, 2, 40, 3000), missing=0.3, default_direction=direction, max_depth=3)
    ours, theirs = (
        [(node.feature, node.threshold, node.missing_left) for node in saved_trees(booster)[0] if node.left > 0]
        for booster in (problem.train(hornbeam, 1), problem.train(xgboost, 1))
    )
    assert len(ours) == 7
    assert ours == theirs


def test_a_weak_split_stays_for_the_sake_of_its_children():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 10 + [[0, 0]], float)
    matrix = hornbeam.DMatrix(X, X[:, 0] != X[:, 1])
    sorting, hist, stump = (
        hornbeam.train({"tree_method": method, "gamma": gamma}, matrix, 1).predict(matrix)
        for method, gamma in (("exact", 1), ("hist", 1), ("exact", 100))
    )
    assert np.ptp(sorting) > 0.25
    assert np.ptp(hist) == np.ptp(stump) == 0


@pytest.mark.parametrize(
    "options",
    [
        {"gamma": 5},
        {"subsample": 0.4, "colsample_bynode": 0.5},
        {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0},
        {"max_depth": 0, "min_child_weight": 0},
        {"sparse": True, "missing": 0.8, "subsample": 0.7},
    ],
)
def test_margins_are_predictions_on_any_number_of_threads(many_cpus, options):
    problem = exact_problem(2, **options)
    matrix = problem.matrix(hornbeam)
    (margins, booster), (_, other) = (training_margins(problem.params | {"nthread": n}, matrix) for n in (1, 5))
    np.testing.assert_array_equal(margins, booster.predict(problem.matrix(hornbeam)))
    assert booster.save_raw() == other.save_raw()


@pytest.mark.parametrize("form", [fixed_point.SPILLED, fixed_point.UNPACKED])
def test_each_form_of_sums_gives_the_same_trees(monkeypatch, form):
    problem = exact_problem(2)
    packed = problem.train(hornbeam).save_raw()
    force_units(monkeypatch, form)
    assert problem.train(hornbeam).save_raw() == packed


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing": 0.3, "default_direction": "right", "gamma": 3},
        {"subsample": 0.3, "colsample_bytree": 0.7, "colsample_bynode": 0.6, "max_depth": 8},
        {"grow_policy": "lossguide", "max_leaves": 25, "max_depth": 0},
        {"extra_trees": True, "missing": 0.2},
        {"sparse": True, "missing": 0.6},
    ],
)
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_counted_columns_give_the_trees_of_sorted_ones(monkeypatch, options, seed):
    problem = exact_problem(seed, **options)
    models = set()
    for counted in ([], [0, 3, 4], range(6)):
        monkeypatch.setattr(exact, "choose_counted", lambda columns, *_, own=counted: np.isin(columns["index"], own))
        models.add(bytes(problem.train(hornbeam).save_raw()))
    assert len(models) == 1


def test_a_column_is_counted_if_it_has_few_values_for_its_entries_and_the_leaves():
    columns = {"n_values": np.array([5, 500, 9000, 5]), "start": 0, "stop": np.array([8000, 9900, 9990, 2000])}
    assert exact.choose_counted(columns, 10_000, 64).tolist() == [True, True, False, False]
    assert exact.choose_counted(columns, 10_000, 256).tolist() == [True, False, False, False]


def test_absent_entries_are_zeros_and_xgboost_scores_them_equally(xgboost):
    random = np.random.default_rng(0)
    X = (random.normal(size=(2000, 8)) * (random.random((2000, 8)) < np.linspace(0.02, 1, 8))).astype(np.float32)
    y, sparse = np.sin(3 * X).sum(axis=1), scipy.sparse.csr_matrix(X)
    sparse.data[::50] = 0
    from_dense, from_sparse = (
        hornbeam.train({"tree_method": "exact"}, hornbeam.DMatrix(data, y), 5) for data in (sparse.toarray(), sparse)
    )
    expected = from_dense.inplace_predict(sparse.toarray())
    np.testing.assert_array_equal(from_sparse.inplace_predict(sparse), expected)
    oracle = xgboost.Booster(model_file=from_sparse.save_raw())
    np.testing.assert_allclose(oracle.predict(xgboost.DMatrix(sparse)), expected, atol=1e-5)


def test_weightless_rows_move_no_threshold():
    problem = exact_problem(2, missing=0.1)
    kept = np.random.default_rng(0).random(len(problem.y)) < 0.5
    matrices = hornbeam.DMatrix(problem.X, problem.y, weight=kept), hornbeam.DMatrix(problem.X[kept], problem.y[kept])
    weighted, dropped = (hornbeam.train(problem.params, matrix, 2).inplace_predict(problem.X) for matrix in matrices)
    np.testing.assert_allclose(weighted, dropped, atol=1e-4)


@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, -3e38, -1, 0, 1e-45, 3e38, np.inf, np.nan],
        [-np.inf, np.nan],
        [np.inf, np.nan],
        [1, np.nextafter(np.float32(1), 2, dtype=np.float32)],
        1.7e9 + np.arange(8.0),
        [-1.7e308, 1e300, 1.7e308, 1.75e308, np.nan],
    ],
)
@pytest.mark.parametrize("direction", ["learn", "right"])
@pytest.mark.filterwarnings("ignore:.*float64")
def test_any_two_values_can_be_parted(values, direction):
    X, y = np.array(values)[:, None], np.arange(len(values)) % 3.0
    params = {"tree_method": "exact", "eta": 1, "lambda": 0, "max_depth": 0, "default_direction": direction}
    margins, booster = training_margins(params, hornbeam.DMatrix(X, y), 1)
    np.testing.assert_allclose(margins, y, atol=1e-6)
    np.testing.assert_allclose(hornbeam.Booster(model_file=booster.save_raw()).inplace_predict(X), y, atol=1e-6)


def test_float64_noise_is_not_split():
    X = np.array([0.1 + 0.2, 0.3] * 5)[:, None]
    booster = hornbeam.train({"tree_method": "exact"}, hornbeam.DMatrix(X, np.arange(10) % 2), 1)
    assert len(saved_trees(booster)[0]) == 1


@pytest.mark.parametrize("method", ["exact", "approx"])
@pytest.mark.parametrize("X", [np.full((9, 2), np.nan), np.ones((9, 2)), scipy.sparse.csr_array((9, 2))])
def test_features_that_cannot_split_give_the_mean(method, X):
    matrix = hornbeam.DMatrix(X, np.arange(9) % 3 == 0)
    booster = hornbeam.train({"tree_method": method, "objective": "binary:logistic"}, matrix, 2)
    np.testing.assert_allclose(booster.predict(matrix), 1 / 3, rtol=1e-5)


def test_a_categorical_column_is_refused_by_name():
    frame = pd.DataFrame({"size": [1.0, 2.0], "colour": pd.Categorical(["red", "blue"])})
    with pytest.raises(ValueError, match=r"column 'colour' is categorical.*tree_method='hist'"):
        hornbeam.train({"tree_method": "exact"}, hornbeam.DMatrix(frame, [0, 1]))


@pytest.mark.parametrize(
    ("updater", "method"), [("grow_colmaker,prune", "exact"), ("grow_colmaker", "exact"), ("grow_histmaker", "approx")]
)
def test_an_updater_chooses_the_method(updater, method):
    problem = exact_problem(1, tree_method="hist")
    chosen = problem.train(hornbeam, updater=updater)
    assert chosen.get_dump() == problem.train(hornbeam, tree_method=method).get_dump()
    assert chosen.get_dump() != problem.train(hornbeam).get_dump()
    assert (
        json.loads(chosen.save_config())["learner"]["gradient_booster"]["gbtree_train_param"]["tree_method"] == method
    )


@pytest.mark.parametrize("method", ["exact", "approx"])
def test_a_gpu_is_refused(method):
    with pytest.raises(ValueError, match=f"tree_method='{method}' on a GPU"):
        exact_problem(0).train(hornbeam, tree_method=method, device="cuda")
