"""XGBRanker, and its ways of naming queries."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score

from hornbeam import XGBRanker

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 2))
QID = np.tile(np.arange(30), 20)
GRADES = np.digitize(X @ [2, 1] + RANDOM.normal(size=600), [-1, 1, 2])
COLUMNS = {"a": X[:, 0], "qid": QID, "b": X[:, 1]}


def test_every_form_of_queries_gives_the_same_model():
    order = np.argsort(QID, kind="stable")
    expected = XGBRanker(n_estimators=5).fit(X[order], GRADES[order], [20] * 30).predict(X)
    for rows, qid in (
        (X, QID),
        (X, [f"q{q}" for q in QID]),
        (pd.DataFrame(COLUMNS), None),
        (pl.DataFrame(COLUMNS), None),
    ):
        model = XGBRanker(n_estimators=5).fit(rows, GRADES, qid=qid)
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-6)
        assert (model.n_features_in_, model.apply(rows).shape) == (2, (600, 5))


def test_the_score_is_the_last_metric():
    def by_hand(grades, scores):
        return ndcg_score([grades], [scores], k=5)

    model = XGBRanker(n_estimators=30, eval_metric=["auc", "ndcg@5"], ndcg_exp_gain=False)
    model.fit(X, GRADES, qid=QID, eval_set=[(X[:300], GRADES[:300])], eval_qid=[QID[:300]], verbose=False)
    score = model.score(X[:300], GRADES[:300], qid=QID[:300])
    assert score == pytest.approx(model.evals_result()["validation_0"]["ndcg@5"][-1])
    assert model.set_params(eval_metric=by_hand).score(X[:300], GRADES[:300], qid=QID[:300]) == pytest.approx(
        score, 0.01
    )


def test_cross_validation_finds_queries_in_a_column_or_by_routing():
    model, folds = XGBRanker(n_estimators=5), list(GroupKFold(2).split(X, groups=QID))
    expected = cross_val_score(model, pd.DataFrame(COLUMNS), GRADES, cv=folds)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(qid=True).set_score_request(qid=True)
        np.testing.assert_array_equal(cross_val_score(model, X, GRADES, cv=folds, params={"qid": QID}), expected)
    assert expected.min() > 0.9


def test_validation_fraction_holds_out_whole_queries():
    sizes = []
    model = XGBRanker(n_estimators=1, validation_fraction=0.2, eval_metric=lambda y, _: sizes.append(len(y)) or 0)
    model.fit(X, GRADES, qid=QID, sample_weight=np.arange(1, 31))
    assert sizes == [20] * 6
    model = XGBRanker(validation_fraction=0.3, early_stopping_rounds=4).fit(X, GRADES, qid=QID)
    assert model.best_score == max(model.evals_result()["validation_0"]["ndcg@32"])


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {}, "exactly one form"),
        ({}, {"X": pd.DataFrame(COLUMNS), "qid": QID}, "exactly one form"),
        ({}, {"qid": QID, "eval_set": [(X, GRADES)]}, r"eval_set\[0\].*eval_qid"),
        ({"objective": "reg:squarederror"}, {"qid": QID}, "rank:ndcg"),
    ],
)
def test_mistakes_are_named(params, arguments, message):
    with pytest.raises(ValueError, match=message):
        XGBRanker(**params).fit(**{"X": X, "y": GRADES} | arguments)
