import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import hornbeam as xgb

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)).astype("f4"), columns=["a", "b"])
Y = (2 * FRAME.a + FRAME.b).to_numpy()
TASKS = {
    "reg:squarederror": ({}, np.c_[Y, -Y]),
    "reg:logistic": ({}, 1 / (1 + np.exp(Y))),
    "binary:logistic": ({"scale_pos_weight": 2}, Y > 1),
    "binary:logitraw": ({}, Y > 1),
    "multi:softprob": ({"num_class": 3}, np.digitize(Y, [-1, 2])),
    "multi:softmax": ({"num_class": 3}, np.digitize(Y, [-1, 2])),
}


@pytest.fixture(scope="module")
def booster():
    return xgb.train({}, xgb.DMatrix(FRAME, Y), 6)


@pytest.mark.parametrize("objective", TASKS)
@pytest.mark.parametrize("trained_here", [True, False])
def test_every_kind_of_prediction_matches_xgboost_on_the_same_file(xgboost, objective, trained_here):
    params, labels = TASKS[objective]
    writer, reader = (xgb, xgboost) if trained_here else (xgboost, xgb)
    written = writer.train(params | {"objective": objective}, writer.DMatrix(FRAME, labels), 4)
    read = reader.Booster(model_file=written.save_raw("json"))
    for options in ({}, {"output_margin": True}, {"pred_leaf": True}, {"iteration_range": (1, 3)}):
        for strict in (False, True):
            wanted = written.predict(writer.DMatrix(FRAME), strict_shape=strict, **options)
            got = read.predict(reader.DMatrix(FRAME), strict_shape=strict, **options)
            np.testing.assert_allclose(got, wanted, atol=2e-6, strict=True)


def test_updates_by_hand_equal_train(booster):
    matrix, by_hand = xgb.DMatrix(FRAME, Y), xgb.Booster()
    for number in range(6):
        by_hand.update(matrix, number)
        line = by_hand.eval(matrix, "train", number)
    assert by_hand.save_raw() == booster.save_raw()
    assert line == f"[5]\ttrain-rmse:{booster._scores(matrix)['rmse']}"


def test_an_update_sees_a_new_label():
    matrix, booster = xgb.DMatrix(FRAME, Y), xgb.Booster({"eta": 1})
    booster.update(matrix, 0)
    matrix.set_label(Y + 100)
    booster.update(matrix, 1)
    assert booster.predict(matrix).mean() == pytest.approx(100, abs=1)


def test_columns_are_matched_by_name_unless_told_otherwise(booster):
    swapped, wanted = FRAME[["b", "a"]], booster.inplace_predict(FRAME)
    np.testing.assert_array_equal(booster.predict(xgb.DMatrix(swapped)), wanted)
    by_position = booster.inplace_predict(swapped, validate_features=False)
    np.testing.assert_array_equal(by_position, booster.inplace_predict(swapped.to_numpy()))
    renamed = booster.copy()
    renamed.feature_names = ["b", "a"]
    np.testing.assert_array_equal(renamed.inplace_predict(FRAME), by_position)
    assert (booster.feature_names, booster.num_features()) == (["a", "b"], 2)


def test_a_base_margin_is_needed_once_trained_with():
    trained = xgb.train({}, xgb.DMatrix(FRAME, Y, base_margin=FRAME.b), 3)
    booster = xgb.Booster(model_file=trained.save_raw())
    with pytest.raises(ValueError, match="trained with a base_margin"):
        booster.inplace_predict(FRAME)
    trees_alone = booster.inplace_predict(FRAME, base_margin=np.zeros(400))
    np.testing.assert_allclose(booster.inplace_predict(FRAME, base_margin=FRAME.b), trees_alone + FRAME.b, atol=1e-5)


def test_copies_and_slices_are_independent(booster):
    twin = pickle.loads(pickle.dumps(booster))
    np.testing.assert_array_equal(twin[2:5].inplace_predict(FRAME), booster.inplace_predict(FRAME, (2, 5)))
    for other in (twin, booster.copy(), booster[:]):
        other.set_attr(note=1)
        other.update(xgb.DMatrix(FRAME, Y), 6)
        assert xgb.Booster(model_file=other.save_raw()).attributes() == {"note": "1"}
    assert (booster.attr("note"), len(list(booster))) == (None, 6)


def test_many_threads_predict_at_once():
    booster = xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(FRAME, Y > 0), 8)
    rows = np.tile(FRAME, (25, 1))

    def predict(call):
        return booster.inplace_predict(rows, (0, 1 + call % 8)).tobytes()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(predict, range(64))) == [predict(call) for call in range(64)]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda booster: booster.predict(FRAME), "inplace_predict takes"),
        (lambda booster: booster.inplace_predict(FRAME, (0, 7)), "the model has 6 rounds"),
        (lambda booster: booster.inplace_predict(np.zeros((3, 1))), "1 columns.* 2 features"),
        (lambda booster: booster.set_param("objective", "binary:logistic"), "another link"),
        (lambda booster: booster.set_param("num_class", 3), "num_class"),
        (lambda booster: booster.set_param("base_score", 7), "trees build on"),
        (lambda booster: booster.set_attr(hornbeam="x"), "reserved"),
        (lambda booster: xgb.Booster().inplace_predict(FRAME), "no model yet"),
    ],
)
def test_errors_name_the_cause_and_change_nothing(booster, action, message):
    before = booster.save_raw()
    with pytest.raises(ValueError, match=message):
        action(booster)
    assert booster.save_raw() == before


def test_a_model_with_an_exposure_is_not_scored_or_trained_on_without_it():
    data = xgb.DMatrix(FRAME, abs(Y))
    booster = xgb.train({"objective": "count:poisson"}, data, 1)
    booster._model.metadata.exposure_feature = 1
    for use in (booster.eval, booster.update):
        with pytest.raises(ValueError, match="the exposure 'b' cannot be trained on or evaluated"):
            use(data)


def test_training_on_with_negative_labels_allows_negative_predictions():
    booster = xgb.train({}, xgb.DMatrix(FRAME, abs(Y)), 1)
    booster._model.metadata.never_negative = True
    assert xgb.train({}, xgb.DMatrix(FRAME, abs(Y)), 1, xgb_model=booster)._model.metadata.never_negative
    assert xgb.train({}, xgb.DMatrix(FRAME, -abs(Y)), 9, xgb_model=booster).inplace_predict(FRAME).min() < 0
