"""A model with derived features against its own trees, given those features as plain columns."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.data.derived import computing
from hornbeam.data.derived.shares import column_shares


def make_frame(n_rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.lognormal(size=(n_rows, 3)), columns=["a", "b<1", "c"])
    frame["shop"] = pd.Categorical(random.choice(list("pqrstu"), n_rows), list("pqrstu"))
    frame["stamp"] = 1e12 + random.integers(0, 100, n_rows)  # it needs float64
    y = np.log(frame["a"] / frame["b<1"]) + frame["shop"].cat.codes % 2 + (frame["stamp"] > 1e12 + 50)
    frame.loc[::9, "c"] = np.nan
    return frame, y + random.normal(0, 0.5, n_rows)


FRAME, Y = make_frame(300, 0)
NEW, NEW_Y = make_frame(150, 1)


@pytest.fixture(scope="module", params=["regression", "three classes"])
def fitted(request):
    if request.param == "regression":
        return hb.AutoRegressor().fit(FRAME, Y)
    return hb.AutoClassifier().fit(FRAME, np.digitize(Y, [0, 2]))


@pytest.fixture(scope="module")
def booster(fitted):
    return fitted.get_booster()[:40]


@pytest.fixture(scope="module")
def plain(fitted, booster):
    """The same trees without derived features, and the matrix that they read."""
    plain = booster.copy()
    plain._model_or_none = replace(plain._model, schema=plain._model.tree_schema, derived=None)
    return plain, hb.DMatrix(fitted.features(NEW))


@pytest.mark.parametrize("options", [{}, {"output_margin": True}, {"pred_leaf": True}, {"iteration_range": (3, 9)}])
@pytest.mark.parametrize("in_parts", [False, True])
def test_predictions_are_those_of_the_trees(booster, plain, options, in_parts, monkeypatch):
    if in_parts:
        monkeypatch.setattr(computing, "_PART_CELLS", 1)
        monkeypatch.setattr(computing, "_LEAST_PART_ROWS", 64)
    assert len(booster._model.derived) > 20
    np.testing.assert_array_equal(booster.predict(hb.DMatrix(NEW), **options), plain[0].predict(plain[1], **options))


def test_a_row_alone_and_no_rows(booster):
    np.testing.assert_array_equal(booster.inplace_predict(NEW[5:6]), booster.inplace_predict(NEW)[5:6])
    assert len(booster.inplace_predict(NEW[:0])) == 0
    assert booster.predict(hb.DMatrix(NEW[:0]), pred_contribs=True).shape[-1] == 6


@pytest.mark.parametrize("encoding", ["json", "ubj", "pickle"])
def test_the_features_are_saved(booster, encoding):
    loaded = pickle.loads(pickle.dumps(booster)) if encoding == "pickle" else None
    if loaded is None:
        with pytest.warns(UserWarning, match="float64"):
            loaded = hb.Booster(model_file=booster.save_raw(encoding))
    assert loaded.feature_names == list(FRAME)
    assert loaded._model.tree_schema.names == booster._model.tree_schema.names
    np.testing.assert_array_equal(loaded.inplace_predict(NEW), booster.inplace_predict(NEW))


def test_a_model_of_an_array_has_no_names_after_a_save():
    X = FRAME[["a", "b<1", "c"]].to_numpy()
    model = hb.AutoRegressor().fit(X, Y)
    loaded = hb.Booster(model_file=model.get_booster().save_raw())
    assert loaded.feature_names is None
    np.testing.assert_array_equal(loaded.inplace_predict(X), model.predict(X))


@pytest.mark.parametrize("approximate", [False, True])
def test_shap_values_are_by_column_and_add_up(booster, plain, approximate):
    options = {"pred_contribs": True, "approx_contribs": approximate, "strict_shape": True}
    values = booster.predict(hb.DMatrix(NEW), **options)
    of_features = plain[0].predict(plain[1], **options)
    np.testing.assert_allclose(
        values[..., :-1], of_features[..., :-1] @ column_shares(booster._model.derived, 5).toarray(), atol=1e-6
    )
    margins = booster.predict(hb.DMatrix(NEW), output_margin=True, strict_shape=True)
    np.testing.assert_allclose(values.sum(axis=-1), margins, atol=1e-5)


def test_interactions_are_symmetric_and_add_up_to_the_shap_values(booster):
    matrix = hb.DMatrix(NEW[:140])
    interactions = booster.predict(matrix, pred_interactions=True)
    np.testing.assert_allclose(interactions, interactions.swapaxes(-1, -2), atol=1e-6)
    np.testing.assert_allclose(interactions.sum(axis=-1), booster.predict(matrix, pred_contribs=True), atol=1e-5)


def test_importance_is_by_column_and_keeps_its_total(fitted, booster, plain):
    for kind in ("weight", "total_gain", "total_cover"):
        scores = booster.get_score(importance_type=kind)
        assert scores.keys() <= set(FRAME)
        assert sum(scores.values()) == pytest.approx(sum(plain[0].get_score(importance_type=kind).values()))
    assert fitted.feature_importances_.sum() == pytest.approx(1)
    assert fitted.feature_importances_[2] < fitted.feature_importances_[:2].min() / 2


@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.3}, {"process_type": "update", "updater": "refresh"}])
def test_training_on_starts_from_the_models_predictions(booster, params):
    labels = np.digitize(NEW_Y, [0, 2]) if booster._model.n_classes else NEW_Y
    new_level = NEW.assign(shop=NEW["shop"].cat.rename_categories({"p": "a new shop"}))
    matrix = hb.DMatrix(new_level, labels)
    log = {}
    evals = [(hb.DMatrix(new_level, labels), "own")]
    longer = hb.train(params, matrix, 3, evals, evals_result=log, verbose_eval=False, xgb_model=booster)
    (scores,) = log["own"].values()
    assert scores[-1] == pytest.approx(float(longer.eval(matrix).rpartition(":")[2]), rel=1e-4)
    if not params:
        assert scores[-1] < float(booster.eval(matrix).rpartition(":")[2])
        np.testing.assert_array_equal(longer[:40].inplace_predict(NEW), booster.inplace_predict(NEW))
