"""Scores within groups, against XGBoost and scikit-learn."""

import re

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

import hornbeam as xgb

RANDOM = np.random.default_rng(0)
SIZES = np.array([1, 2, 300, 5, *RANDOM.integers(3, 60, 30)])
QID = np.repeat(np.arange(len(SIZES)), SIZES)
GRADES = RANDOM.integers(0, 5, len(QID)) * (QID != 3)
HITS = GRADES > 2
SCORES = np.round(GRADES + RANDOM.normal(-2, 2, len(QID)), 1)  # with ties
WEIGHTS = RANDOM.uniform(1, 5, len(SIZES))


def score(metric, labels, scores=SCORES, library=xgb, params=None, **fields):
    matrix = library.DMatrix(np.zeros((len(labels), 1)), labels, base_margin=scores, **fields)
    booster = library.train({"eval_metric": metric, "base_score": 0.5, **(params or {})}, matrix, 0)
    return float(booster.eval(matrix).partition(":")[2])


@pytest.mark.parametrize(
    "metric", ["ndcg", "ndcg-", "ndcg@5", "ndcg@5-", "map", "map-", "map@3", "map@40-", "pre", "pre@4", "aucpr"]
)
@pytest.mark.parametrize("fields", [{"qid": QID}, {}], ids=["groups", "one group"])
def test_scores_are_xgboosts(xgboost, metric, fields):
    labels = GRADES if metric.startswith("ndcg") else HITS
    spelled = re.sub("^(ndcg|map|pre)(?!@)", r"\1@9999", metric)  # before 3.5, XGBoost stops at rank 32 unless told
    assert score(metric, labels, **fields) == pytest.approx(score(spelled, labels, library=xgboost, **fields), 1e-6)


@pytest.mark.parametrize("metric", ["ndcg@5-", "map@7", "pre@4"])
def test_weighted_scores_are_xgboosts(xgboost, metric):
    ours, theirs = (score(metric, HITS, library=library, qid=QID, weight=WEIGHTS) for library in (xgb, xgboost))
    assert ours == pytest.approx(theirs, 1e-6)


def test_linear_gains_and_weights_agree_with_scikit_learn():
    scores = SCORES + np.linspace(0, 0.05, len(QID))
    each = [
        ndcg_score([GRADES[q == QID]], [scores[q == QID]], k=8) if size > 1 and GRADES[q == QID].any() else 1
        for q, size in enumerate(SIZES)
    ]
    found = score("ndcg@8", GRADES, scores, params={"ndcg_exp_gain": False}, qid=QID, weight=WEIGHTS)
    assert found == pytest.approx(np.average(each, weights=WEIGHTS))


def test_auc_is_the_mean_of_each_groups_auc():
    mixed = [q for q in range(len(SIZES)) if len(set(HITS[q == QID])) == 2]
    each = [roc_auc_score(HITS[q == QID], SCORES[q == QID]) for q in mixed]
    assert score("auc", HITS, qid=QID, weight=WEIGHTS) == pytest.approx(np.average(each, weights=WEIGHTS[mixed]))


def test_auc_of_grades_counts_the_pairs_that_differ():
    signs = np.sign(SCORES[:, None] - SCORES)[GRADES[:, None] > GRADES]
    assert score("auc", GRADES, group=[0, len(QID), 0]) == pytest.approx((signs.mean() + 1) / 2)
    assert score("auc", GRADES, GRADES + RANDOM.uniform(0, 0.5, len(QID)), qid=QID) == pytest.approx(1)


@pytest.mark.parametrize("metric", ["ndcg@5", "map", "pre@3", "auc", "aucpr"])
def test_the_order_of_rows_and_the_threads_change_nothing(metric):
    rows, scores = np.random.default_rng(1).permutation(len(QID)), SCORES + np.linspace(0, 0.05, len(QID))
    expected = score(metric, HITS, scores, params={"nthread": 1}, qid=QID, weight=WEIGHTS)
    assert score(metric, HITS[rows], scores[rows], params={"nthread": 3}, qid=QID[rows], weight=WEIGHTS) == expected


@pytest.mark.parametrize(
    ("metric", "labels", "message"),
    [
        ("map", GRADES, "0 or 1"),
        ("ndcg", GRADES * 10, "up to 31"),
        ("ndcg@0", GRADES, "whole number of ranks"),
        ("pre@2.5", HITS, "whole number of ranks"),
        ("auc", QID, "two different labels"),
    ],
)
def test_what_cannot_be_scored_is_refused(metric, labels, message):
    with pytest.raises(ValueError, match=message):
        score(metric, labels, qid=QID)
