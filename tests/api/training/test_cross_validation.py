import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit

import hornbeam as xgb
from hornbeam.data.binning.binner import TableBinner
from tests.oracle import rates_for

RNG = np.random.default_rng(0)
X = RNG.integers(0, 8, (500, 3)).astype(float)
Y = 2 * X[:, 0] + X[:, 1] + RNG.normal(0, 3, 500)
GROUPS = RNG.integers(0, 25, 500)


def reweigh(train, test, params):
    train.set_weight(1 + train.get_label())
    return train, test, params | {"eta": params["eta"] / 2}


RATES = [0.5 / (1 + i) for i in range(11)]


def squared(margins, matrix):
    return margins - matrix.get_label(), np.ones_like(margins)


def worst(predictions, matrix):
    return "worst", float(np.abs(predictions - matrix.get_label()).max())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nfold": 4, "seed": 7, "metrics": ["auc", "error"]},
        {"stratified": True, "seed": 3, "metrics": "mae"},
        {"shuffle": False, "fpreproc": reweigh},
        {"folds": KFold(2, shuffle=True, random_state=1), "custom_metric": worst},
        {"folds": [(range(300), range(300, 500))], "obj": squared},
        {"early_stopping_rounds": 3, "num_boost_round": 100},
        {"callbacks": lambda lib: [lib.callback.LearningRateScheduler(rates_for(lib, RATES).__getitem__)]},
    ],
)
def test_the_table_is_xgboosts(xgboost, options):
    params, tables = {"eta": 0.5, "max_depth": 2, "base_score": 0.5}, []
    for lib in (xgb, xgboost):
        own = options | ({"callbacks": options["callbacks"](lib)} if "callbacks" in options else {})
        if isinstance(own.get("folds"), list):
            own["folds"] = [tuple(map(np.array, split)) for split in own["folds"]]
        tables.append(lib.cv(params, lib.DMatrix(X, Y > 10), **own))
    pd.testing.assert_frame_equal(*tables, atol=1e-5)


@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.2}])
def test_details_agree_with_the_table(params):
    result = xgb.cv(params, xgb.DMatrix(X, Y), 100, early_stopping_rounds=3, details=True)
    errors = [np.sqrt(np.mean((result.predictions - Y)[fold.test_rows] ** 2)) for fold in result.folds]
    assert result.table["test-rmse-mean"].iloc[-1] == pytest.approx(np.mean(errors), rel=1e-5)
    assert len(result.table) < 100
    for model, fold in zip(result.models, result.folds, strict=True):
        assert model.get_dump() == xgb.train(params, fold.train, len(result.table)).get_dump()


def test_rows_that_no_fold_holds_out_have_no_prediction():
    matrix, params = xgb.DMatrix(X, np.digitize(Y, [7, 14])), {"objective": "multi:softprob", "num_class": 3}
    predictions = xgb.cv(params, matrix, 2, folds=TimeSeriesSplit(4), details=True).predictions
    assert np.isnan(predictions[:100]).all()
    np.testing.assert_allclose(predictions[100:].sum(axis=1), 1, rtol=1e-5)


def test_folds_are_binned_once_and_left_as_they_were(monkeypatch):
    calls = []
    encode = TableBinner.encode
    monkeypatch.setattr(TableBinner, "encode", lambda *arguments: calls.append(1) or encode(*arguments))
    folds = xgb.Folds(xgb.DMatrix(X, Y > 10), 4)
    tables = [xgb.cv({"max_depth": depth}, folds, 2, as_pandas=False) for depth in (1, 2, 3)]
    assert len(calls) == 4
    xgb.cv({"eta": 0.1}, folds, 2, fpreproc=reweigh)
    assert tables[2] == xgb.cv({"max_depth": 3}, folds, 2, as_pandas=False)


def test_folds_keep_the_bins_that_a_quantile_matrix_asked_for():
    expected = xgb.cv({"max_bin": 3}, xgb.DMatrix(X, Y), 2)
    assert expected.equals(xgb.cv({}, xgb.QuantileDMatrix(X, Y, max_bin=3), 2))


@pytest.mark.parametrize("splitter", [None, GroupKFold(3)])
def test_groups_stay_whole(splitter):
    by_query = xgb.Folds(xgb.DMatrix(X, Y, qid=GROUPS), folds=splitter)
    for fold in [*by_query, *xgb.Folds(xgb.DMatrix(X, Y), folds=splitter, groups=GROUPS.astype(str))]:
        assert not set(GROUPS[fold.train_rows]) & set(GROUPS[fold.test_rows])
        assert len(fold.train_rows) + len(fold.test_rows) == 500
    for fold in by_query:
        assert fold.test.get_group().tolist() == np.unique(GROUPS[fold.test_rows], return_counts=True)[1].tolist()


def test_ranking_folds_are_xgboosts(xgboost):
    params, labels = {"objective": "rank:ndcg", "max_depth": 2}, np.digitize(Y, [8, 15])
    features = X + 8 * np.c_[0 * Y, 0 * Y, np.arange(500) % 3]
    ours, theirs = (lib.cv(params, lib.DMatrix(features, labels, group=[20] * 25), 3, seed=2) for lib in (xgb, xgboost))
    pd.testing.assert_frame_equal(ours, theirs, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nfold": 1}, "nfold must be a whole number from 2 to 500"),
        ({"folds": iter([])}, "only once"),
        ({"folds": [1, 2]}, r"\(train rows, test rows\)"),
        ({"folds": [([0, 1, 2], [2, 3])]}, "tests on row 2"),
        ({"folds": [(range(250), range(250, 500))], "groups": GROUPS}, "its group"),
        ({"stratified": True, "groups": GROUPS}, "StratifiedGroupKFold"),
        ({"metrics": "auc", "folds": [(range(1, 500), [0])]}, "fold 0: evaluation set 'test'"),
    ],
)
def test_bad_folds_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        xgb.cv({}, xgb.DMatrix(X, Y > 10), **options)


def test_the_monitor_shows_the_spread(capsys):
    last = xgb.cv({}, xgb.DMatrix(X, Y), 2, verbose_eval=True).iloc[-1]
    assert capsys.readouterr().out.endswith("[1]\ttrain-rmse:{:.5f}+{:.5f}\ttest-rmse:{:.5f}+{:.5f}\n".format(*last))


def error_in_money(predictions, matrix):
    return "mae", mean_absolute_error(np.exp(matrix.get_label()), np.exp(predictions))


class ClaimsRegressor(RegressorMixin, BaseEstimator):
    """As tutorials write it: the parameters are one dict, with the rounds and old spellings among them."""

    def __init__(self, **params):
        self.params = params | {"silent": 1, "objective": "reg:linear", "seed": 0}

    def fit(self, features, labels):
        matrix = xgb.DMatrix(features, labels)
        rounds = self.params["num_boost_round"]
        self.bst = xgb.train(
            params=self.params, dtrain=matrix, num_boost_round=rounds, feval=error_in_money, maximize=False
        )
        return self

    def predict(self, features):
        return self.bst.predict(xgb.DMatrix(features))

    def kfold(self, features, labels):
        options = {"nfold": 5, "feval": error_in_money, "maximize": False, "early_stopping_rounds": 10}
        return xgb.cv(self.params, xgb.DMatrix(features, labels), self.params["num_boost_round"], **options).iloc[-1, :]

    def get_params(self, deep=True):
        return self.params

    def set_params(self, **params):
        self.params.update(params)
        return self


def test_a_hand_written_regressor_is_tuned_by_a_grid_search():
    features, labels = pd.DataFrame(X, columns=["a", "b", "c"]), pd.Series(5 + Y / 10)
    baseline = ClaimsRegressor(eta=0.1, num_boost_round=30, max_depth=1, subsample=0.5, colsample_bytree=0.7)
    grid = {"max_depth": [1, 3], "min_child_weight": [1, 400]}
    search = GridSearchCV(baseline, grid, cv=3, scoring="neg_mean_absolute_error").fit(features, labels)
    assert search.best_params_ == {"max_depth": 3, "min_child_weight": 1}
    assert search.best_estimator_.bst.num_boosted_rounds() == 30
    tuned, untuned = (model.kfold(features, labels)["test-mae-mean"] for model in (search.best_estimator_, baseline))
    assert 50 < tuned < untuned
