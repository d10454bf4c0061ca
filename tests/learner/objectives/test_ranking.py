"""The LambdaMART objectives, against a slow version and XGBoost."""

import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_svmlight_file

import hornbeam as xgb
from hornbeam.learner.objectives.base import TrainingLabels
from hornbeam.learner.params.parse import build_params
from hornbeam.runtime.parallel.team import Team

RANDOM = np.random.default_rng(0)
SIZES = np.array([1, 2, 70, 16, 33, *RANDOM.integers(5, 50, 40)])
QID = np.repeat(np.arange(len(SIZES)), SIZES)
X = RANDOM.integers(0, 30, (len(QID), 4)).astype(np.float32)
GRADES = np.clip((X[:, 0] + X[:, 1] - 20 + RANDOM.normal(0, 8, len(X))) // 8, 0, 4).astype(np.float32)
OBJECTIVES = ["rank:ndcg", "rank:pairwise", "rank:map"]


def labels_for(objective, grades=GRADES):
    return (grades > 1).astype(np.float32) if objective == "rank:map" else grades


def metric_of(objective, ranked):
    if objective == "rank:map":
        return (ranked * ranked.cumsum() / np.arange(1, len(ranked) + 1)).sum() / ranked.sum()
    discounts = 1 / np.log2(np.arange(len(ranked)) + 2)
    return (2**ranked - 1) @ discounts / ((2 ** np.sort(ranked)[::-1] - 1) @ discounts)


def plain_pairs(objective, margins, labels):
    """Each pair's better and worse row, and the change in the metric when the two really swap."""
    order = np.argsort(-margins, kind="stable")
    for a, b in zip(*np.nonzero(labels[order, None] > labels[order]), strict=True):
        swapped = labels[order]
        swapped[[a, b]] = swapped[[b, a]]
        is_flat = objective == "rank:pairwise"
        yield order[a], order[b], is_flat or abs(metric_of(objective, swapped) - metric_of(objective, labels[order]))


def bound(params, margins, labels):
    plain = {"lambdarank_normalization": False, "lambdarank_score_normalization": False}
    objective = build_params(plain | params).objective
    state = objective.bind(np.float32([margins]), TrainingLabels(np.float32([labels])))
    state.compute(Team(1), 0, 0)
    return state


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_gradients_are_those_of_the_weighted_pair_loss(objective):
    margins, labels = np.random.default_rng(1).normal(size=25), labels_for(objective)[10:35].astype(float)
    better, worse, weights = map(np.array, zip(*plain_pairs(objective, margins, labels), strict=True))

    def loss(values):
        return weights @ np.logaddexp(0, values[worse] - values[better])

    steps = 1e-3 * np.eye(25)
    state = bound({"objective": objective}, margins, labels)
    slopes = [(loss(margins + step) - loss(margins - step)) / 2e-3 for step in steps]
    curvatures = [(loss(margins + step) - 2 * loss(margins) + loss(margins - step)) / 1e-6 for step in steps]
    np.testing.assert_allclose(state.gradients[0], slopes, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(state.hessians[0], 2 * np.array(curvatures), rtol=1e-4)


def test_drawn_partners_are_uniform_among_the_other_labels():
    margins, labels = np.random.default_rng(1).normal(size=25), GRADES[10:35].astype(float)
    chances, expected = 1 / (labels[:, None] != labels).sum(axis=1), np.zeros(25)
    for better, worse, weight in plain_pairs("rank:ndcg", margins, labels):
        push = expit(margins[worse] - margins[better]) * weight * (chances[better] + chances[worse])
        expected[[better, worse]] += -push, push
    params = {"lambdarank_pair_method": "mean", "lambdarank_num_pair_per_sample": 5000}
    state = bound({"objective": "rank:ndcg", **params}, margins, labels)
    np.testing.assert_allclose(state.gradients[0] / 5000, expected, atol=2e-4)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lambdarank_num_pair_per_sample": 5, "ndcg_exp_gain": False},
        {"lambdarank_normalization": False},
        {"lambdarank_score_normalization": False},
        {"lambdarank_unbiased": True, "lambdarank_bias_norm": 2, "lambdarank_num_pair_per_sample": 12},
    ],
    ids="-".join,
)
def test_the_trees_are_xgboosts(xgboost, objective, options):
    params = {"objective": objective, "max_depth": 3, "min_child_weight": 0.1, **options}
    data = {"label": labels_for(objective), "group": SIZES, "weight": np.linspace(1, 5, len(SIZES))}
    ours, theirs = (library.train(params, library.DMatrix(X, **data), 4) for library in (xgb, xgboost))
    np.testing.assert_allclose(ours.inplace_predict(X), theirs.inplace_predict(X), atol=2e-5)


@pytest.mark.parametrize("method", ["topk", "mean"])
@pytest.mark.parametrize("ending", ["json", "ubj"])
def test_files_pass_both_ways_with_their_options_and_biases(xgboost, tmp_path, method, ending):
    params = {"objective": "rank:ndcg", "lambdarank_pair_method": method, "lambdarank_unbiased": True}
    for writer, reader in ((xgb, xgboost), (xgboost, xgb)):
        written = writer.train(params, writer.DMatrix(X, GRADES, qid=QID), 3)
        written.save_model(tmp_path / f"model.{ending}")
        read = reader.Booster(model_file=tmp_path / f"model.{ending}")
        np.testing.assert_allclose(read.inplace_predict(X), written.inplace_predict(X), atol=1e-6)
        before, after = (json.loads(booster.save_raw("json"))["learner"]["objective"] for booster in (written, read))
        assert after["lambdarank_param"] == before["lambdarank_param"]
        assert after["ti+"] == pytest.approx(before["ti+"])
        assert len(set(after["tj-"])) == 32


@pytest.mark.parametrize("options", [{}, {"lambdarank_pair_method": "mean", "lambdarank_unbiased": True}])
def test_threads_a_reload_and_interleaved_queries_change_nothing(options):
    params, matrix = {"objective": "rank:ndcg", **options}, xgb.DMatrix(X, GRADES, qid=QID)
    expected = xgb.train(params | {"nthread": 1}, matrix, 6).inplace_predict(X)
    half = xgb.train(params | {"nthread": 3}, matrix, 3).save_raw()
    np.testing.assert_array_equal(xgb.train({}, matrix, 3, xgb_model=half).inplace_predict(X), expected)
    mixed = np.argsort(np.concatenate([np.arange(size) for size in SIZES]), kind="stable")
    booster = xgb.train(params, xgb.DMatrix(X[mixed], GRADES[mixed], qid=QID[mixed]), 6)
    np.testing.assert_allclose(booster.inplace_predict(X[mixed]), expected[mixed], atol=1e-6)


def test_a_long_step_that_raises_the_score_is_not_taken_for_divergence():
    rows = np.tile(np.arange(50.0), 20)[:, None]
    matrix = xgb.DMatrix(rows, rows > 47, group=[50] * 20)
    booster = xgb.train({"objective": "rank:map", "eta": 1.5, "lambdarank_num_pair_per_sample": 50}, matrix, 3)
    assert booster._scores(matrix) == {"map@50": pytest.approx(1)}


@pytest.mark.parametrize(
    ("objective", "fields", "message"),
    [
        ("rank:ndcg", {"label": GRADES * 10}, "up to 31, unless ndcg_exp_gain"),
        ("rank:ndcg", {"label": GRADES - 1}, "0 or more"),
        ("rank:map", {"label": GRADES}, "0 or 1"),
        ("rank:pairwise", {"label": 0 * GRADES}, "more than one class"),
        ("rank:pairwise", {"label": np.c_[GRADES, GRADES]}, "2 columns"),
        ("rank:ndcg", {"label": GRADES, "weight": np.arange(len(X))}, "row 2 differs"),
    ],
)
def test_unsuitable_data_is_refused(objective, fields, message):
    with pytest.raises(ValueError, match=message):
        xgb.train({"objective": objective}, xgb.DMatrix(X, qid=QID, **fields))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_held_out_queries_are_ranked_as_well_as_by_xgboost(xgboost, shared_data, objective):
    scores = {}
    for library in (xgb, xgboost):
        parts = []
        for part in ("train", "test"):
            rows, grades = load_svmlight_file(shared_data / f"rank.{part}.libsvm", n_features=300)
            sizes = np.loadtxt(shared_data / f"rank.{part}.query", int)
            parts.append(library.DMatrix(rows.toarray(), labels_for(objective, grades), group=sizes))
        booster = library.train({"objective": objective, "eta": 0.1, "eval_metric": "ndcg"}, parts[0], 30)
        scores[library] = float(booster.eval(parts[1]).partition(":")[2])
    assert scores[xgb] > 0.98 * scores[xgboost]
