"""Several targets with gaps: each is fitted, and scored, on the rows that have its label."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import hornbeam as hb

pytestmark = pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")

N = 900
_rng = np.random.default_rng(0)
X = _rng.integers(0, 8, (N, 3)).astype(np.float32)  # every subset of the rows has the same bins
SIGNAL = np.column_stack([X[:, 0] + X[:, 1], 3 * np.sin(X[:, 1]), X[:, 2]]) + _rng.normal(size=(N, 3)) / 2
KNOWN = _rng.random((N, 3)) < [0.7, 0.4, 1]
Y = np.where(KNOWN, SIGNAL, np.nan)
AMOUNTS = np.exp(Y / 4)
WEIGHT = _rng.integers(0, 4, N) / 2
SHALLOW = {"max_depth": 2, "nthread": 1}


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("params", "labels"),
    [
        ({"objective": "reg:squarederror"}, Y),
        ({"objective": "reg:squarederror"}, Y + np.array([1e9, 0, -1e10])),
        ({"objective": "reg:absoluteerror"}, Y),
        ({"objective": "reg:pseudohubererror"}, Y),
        ({"objective": "reg:squaredlogerror"}, 100 * AMOUNTS),
        ({"objective": "reg:squaredlog1perror"}, AMOUNTS),
        ({"objective": "reg:logistic"}, AMOUNTS / (1 + AMOUNTS)),
        ({"objective": "count:poisson"}, np.floor(AMOUNTS)),
        ({"objective": "reg:gamma"}, AMOUNTS),
        ({"objective": "reg:tweedie"}, AMOUNTS / 1e6),
        ({"target_transform": "log"}, AMOUNTS),
        ({"target_transform": "log", "objective": "reg:absoluteerror"}, AMOUNTS),
    ],
)
def test_each_target_gets_the_model_of_its_own_rows(params, labels, weight):
    together = hb.train(SHALLOW | params, hb.DMatrix(X, labels, weight=weight), 4).inplace_predict(X)
    for target, rows in enumerate(KNOWN.T):
        own = hb.DMatrix(X[rows], labels[rows, target], weight=None if weight is None else weight[rows])
        alone = hb.train(SHALLOW | params, own, 4).inplace_predict(X)
        assert alone.std() > 0
        np.testing.assert_allclose(together[:, target], alone, rtol=0, atol=1e-3 * alone.std())


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
@pytest.mark.parametrize("more", [{}, {"lambda": 0}, {"multi_projection_ratio": 0.7}], ids=str)
def test_vector_leaves_learn_targets_that_no_row_has_together(objective, more):
    is_low = X[:, [0]] < 4
    labels = np.where(np.hstack([is_low, ~is_low, KNOWN[:, [0]]]), SIGNAL, np.nan)
    params = {"objective": objective, "multi_strategy": "multi_output_tree", "max_depth": 4} | more
    predictions = hb.train(params, hb.DMatrix(X, labels), 30).inplace_predict(X)
    assert np.isfinite(predictions).all()
    assert (np.nanmean((predictions - labels) ** 2, axis=0) < 0.4).all()


@pytest.mark.parametrize("weight", [np.ones(N), WEIGHT], ids=["plain", "weighted"])
@pytest.mark.parametrize("metric", ["rmse", "mae", "mape", "rmsle", "poisson-nloglik", "tweedie-deviance@1.3"])
def test_metrics_are_means_over_the_labels_that_there_are(metric, weight):
    params = SHALLOW | {"objective": "count:poisson", "eval_metric": metric}
    booster = hb.train(params, hb.DMatrix(X, np.exp(SIGNAL / 4)), 2)
    labels = AMOUNTS * [1, np.nan, 1]  # an evaluation set may lack a whole target
    rows, targets = np.nonzero(~np.isnan(labels))
    margins = booster.inplace_predict(X, predict_type="margin")[rows, targets]
    flat = hb.DMatrix(X[rows], labels[rows, targets], weight=weight[rows], base_margin=margins)
    expected = hb.train(params, flat, 0).eval(flat)
    found = booster.eval(hb.DMatrix(X, labels, weight=weight))
    assert float(found.split(":")[1]) == pytest.approx(float(expected.split(":")[1]), rel=1e-6)


def test_cv_and_early_stopping():
    table = hb.cv(SHALLOW, hb.DMatrix(X, Y), 20, as_pandas=False)
    assert table["test-rmse-mean"][-1] < table["test-rmse-mean"][0] / 2
    model = hb.XGBRegressor(early_stopping_rounds=3, validation_fraction=0.2).fit(X, Y)
    assert 0.4 < model.best_score < 0.7


def test_a_custom_objective_need_not_know_about_gaps():
    def squared_error(labels, margins):
        return margins - labels, np.ones_like(margins)

    custom, built_in = (
        hb.XGBRegressor(objective=objective, n_estimators=3).fit(X, Y, WEIGHT).predict(X)
        for objective in (squared_error, "reg:squarederror")
    )
    np.testing.assert_allclose(custom, built_in, atol=1e-4)


def test_the_regressor_scores_each_target_on_its_own_rows():
    frame = pd.DataFrame(Y, columns=list("abc")).astype("Float64")
    model = hb.XGBRegressor(n_estimators=5).fit(X, frame)
    predictions = model.predict(X)
    each = [r2_score(Y[rows, j], predictions[rows, j], sample_weight=WEIGHT[rows]) for j, rows in enumerate(KNOWN.T)]
    assert model.score(X, frame, WEIGHT) == pytest.approx(np.mean(each))
    assert model.score(X, Y * [1, np.nan, 1], WEIGHT) == pytest.approx(np.mean(each[::2]))


def test_a_target_without_labels_is_named():
    empty = Y * [1, np.nan, 1]
    with pytest.raises(ValueError, match="column 1 of the label is missing in every row;"):
        hb.train({}, hb.DMatrix(X, empty), 1)
    with pytest.raises(ValueError, match="the target 'b' cannot be fitted"):
        hb.XGBRegressor().fit(X, pd.DataFrame(empty, columns=list("abc")))
    with pytest.raises(ValueError, match=r"column 1 .* every row whose weight is above 0"):
        hb.train({}, hb.DMatrix(X, Y, weight=~KNOWN[:, 1]), 1)


@pytest.mark.parametrize(
    ("labels", "params", "message"),
    [
        (Y[:, 0], {}, "label is missing or infinite"),
        (Y[:, :1], {}, "label is missing or infinite"),
        (Y * [1, 1, np.inf], {}, "label is infinite"),
        (Y * [1, 1e40, 1], {}, r"at most 1e\+38 in size"),
        (Y, {"objective": "count:poisson"}, "count:poisson needs labels from 0"),
        (np.where(KNOWN, SIGNAL > 1, np.nan), {"eval_metric": "auc"}, "auc where some labels are missing"),
        (np.where(KNOWN, SIGNAL > 1, np.nan), {"objective": "binary:hinge"}, "binary:hinge needs labels"),
        (AMOUNTS, {"objective": "survival:cox"}, "column"),
        (AMOUNTS, {"objective": "rank:pairwise"}, "column"),
    ],
)
def test_refusals(labels, params, message):
    def fit():
        data = hb.DMatrix(X, labels)
        hb.train(params, data, 1, [(data, "own")], verbose_eval=False)

    with pytest.raises(ValueError, match=message):
        fit()


def test_an_evaluation_set_needs_a_label():
    with pytest.raises(ValueError, match="rmse has nothing to score"):
        hb.XGBRegressor().fit(X, Y, eval_set=[(X, Y * np.nan)])
