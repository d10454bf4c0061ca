"""No model is trained or saved that a load would refuse."""

import numpy as np
import pytest

import hornbeam as hb

X, Y = np.eye(4), np.arange(4) % 2
TOO_MANY = 2**20 + 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"num_class": TOO_MANY}, "num_class must be .* to 1048576"),
        ({"num_target": TOO_MANY}, "num_target must be .* to 1048576"),
        ({"num_parallel_tree": TOO_MANY}, "num_parallel_tree must be .* to 1048576"),
        ({"num_class": 2**10, "num_parallel_tree": 2**19}, "num_parallel_tree=524,288 for each of 1,024 outputs"),
        ({"objective": "reg:quantileerror", "quantile_alpha": np.linspace(0, 1, TOO_MANY)}, "1,048,577 outputs"),
    ],
)
def test_parameters_beyond_the_limits_are_refused_before_any_round(params, message):
    with pytest.raises(ValueError, match=message):
        hb.train(params, hb.DMatrix(X, Y), 0)


def test_every_route_refuses_too_many_classes():
    matrix, params = hb.DMatrix(X, Y), {"objective": "multi:softprob", "num_class": TOO_MANY}
    for start in (
        lambda: hb.cv(params, matrix, 0, nfold=2),
        lambda: hb.Booster(params),
        lambda: hb.Booster().set_param(params),
        lambda: hb.XGBRegressor(n_estimators=0, **params).fit(X, Y),
        lambda: hb.XGBClassifier(n_estimators=0).fit(np.zeros((TOO_MANY, 1)), np.arange(TOO_MANY)),
    ):
        with pytest.raises(ValueError, match=r"num_class must be .* to 1048576"):
            start()


@pytest.mark.parametrize(("n_columns", "n_parallel"), [(TOO_MANY, 1), (257, 2**20)])
def test_the_columns_of_the_labels_count_as_outputs(n_columns, n_parallel):
    with pytest.raises(ValueError, match=f"{n_columns:,} outputs"):
        hb.train({"num_parallel_tree": n_parallel}, hb.DMatrix(X[:2], np.zeros((2, n_columns))), 1)


def test_the_limits_themselves_are_allowed():
    at_the_limits = hb.Booster({"num_class": 2**20, "num_parallel_tree": 2**8})
    assert '"num_class":"1048576"' in at_the_limits.save_config()


def test_a_model_with_too_many_nodes_does_not_replace_a_file(monkeypatch, tmp_path):
    monkeypatch.setattr("hornbeam.model.formats.trees.MAX_NODES", 8)
    booster, path = hb.train({"max_depth": 1}, hb.DMatrix(X, Y), 3), tmp_path / "model.ubj"
    booster[:2].save_model(path)
    with pytest.raises(ValueError, match="too large for a file"):
        booster.save_model(path)
    assert hb.Booster(model_file=path).num_boosted_rounds() == 2
