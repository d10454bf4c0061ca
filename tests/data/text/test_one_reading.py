"""A model reads a table as it was trained to, on every route, or refuses it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

import hornbeam
from tests.data.text.routes import (
    PREDICTORS,
    TRAINERS,
    Batches,
    on_every_route,
    predict_by_command,
    run,
    table,
    train_by_command,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*XGBoost", "ignore:X does not have valid feature names")

ROWS = np.arange(360)
STEPS = np.random.default_rng(0).permutation(3600)[:600]
MONTHS = table(month=pd.Categorical(ROWS % 12 + 1))
FRAME_TRAINERS = ["train", "XGBRegressor", "Auto"]


def refused_on_every_route(booster, frame, folder, message):
    for predict in PREDICTORS.values():
        with pytest.raises(ValueError, match=message):
            predict(booster, frame, folder)


def test_merged_spellings_stay_merged(tmp_path):
    towns = np.array(["Paris", "Paris", "paris", "Lyon", "Lyon", None], object)[ROWS % 6]
    booster = train_by_command(tmp_path, table(town=towns, x=ROWS % 5), np.where(ROWS % 6 < 3, 900, 100))
    rows = table(town=["Paris", "paris", " PARIS ", "Lyon"], x=0)
    assert_allclose(on_every_route(booster, rows, tmp_path), [900, 900, 900, 100], rtol=0.01)
    assert_allclose(booster.inplace_predict(rows.rename(columns=str.upper)), [900, 900, 900, 100], rtol=0.01)


def test_missing_markers_are_remembered(tmp_path):
    x = np.where(ROWS % 4, ROWS % 10, np.where(ROWS % 8, -200, 999))
    booster = train_by_command(tmp_path, table(x=x), np.where(ROWS % 4, x, 900), "--missing=-200", "--missing=999")
    values = np.array([[-200], [999], [5]])
    assert_allclose(on_every_route(booster, table(x=values[:, 0]), tmp_path), [900, 900, 5], atol=0.5)
    for data in values, values.astype(np.float32), sparse.csr_array(values), table(x=["-200.0", "999", "5"]):
        assert_allclose(booster.inplace_predict(data), [900, 900, 5], atol=0.5)
    assert values[0, 0] == -200


def test_a_decimal_mark_is_remembered(tmp_path):
    frame = table(km=[f"{row % 30 * 10 + 10}.000" for row in ROWS], litres=[f"1,{row % 7}" for row in ROWS])
    booster = train_by_command(tmp_path, frame, ROWS % 30 * 10 + 10, "--decimal", "comma")
    assert_allclose(on_every_route(booster, table(km=["180.000"], litres=["2"]), tmp_path), [180], atol=1)
    assert_allclose(on_every_route(booster, table(km=["180000.0"], litres=["1.6"]), tmp_path), [180], atol=1)
    typed = table(km=pd.Series([180.125, "?"], dtype=object), litres=2)
    typed.to_excel(tmp_path / "typed.xlsx", index=False, engine="xlsxwriter")
    typed.to_json(tmp_path / "typed.jsonl", orient="records", lines=True)
    assert booster.inplace_predict(typed)[0] < 11
    for name in "typed.xlsx", "typed.jsonl":
        assert PREDICTORS["predict_file"](booster, tmp_path / name, tmp_path)[0] < 11
    refused_on_every_route(booster, table(km=["180.000", "0.5"], litres="2"), tmp_path, "'180.000' may have a decimal")
    assert predict_by_command(booster, table(km=["180.000"], litres=["2"]), tmp_path, "--decimal", "point") < 11


def test_another_decimal_mark_is_read_where_each_value_shows_it(tmp_path):
    booster = train_by_command(tmp_path, table(x=ROWS % 30 / 4, z=0.5), ROWS % 30 / 4)
    assert_allclose(on_every_route(booster, table(x=["2,5", "5"], z="0,5"), tmp_path), [2.5, 5], atol=0.05)
    refused_on_every_route(booster, table(x=["2,500"], z="0,5"), tmp_path, "'2,500' may have a decimal mark")


@pytest.mark.parametrize(("form", "other"), [("%d/%m/%Y", "%m/%d/%Y"), ("%m/%d/%Y", "%d/%m/%Y")])
def test_a_date_order_is_remembered(form, other, tmp_path):
    days = pd.date_range("2024-01-01", periods=360)
    booster = train_by_command(tmp_path, table(day=days.strftime(form)), ROWS)
    assert_allclose(on_every_route(booster, table(day=days[[31]].strftime(form)), tmp_path), [31], atol=3)
    assert_allclose(on_every_route(booster, table(day=days[[50]].strftime(other)), tmp_path), [50], atol=3)
    refused_on_every_route(booster, table(day=days[[31, 50]].strftime(other)), tmp_path, "more than one order")


@pytest.mark.parametrize("dates", [["01/02/2024"], ["01/02/2024", "31/01/2024"], ["23/01/05"]])
def test_an_order_that_training_did_not_show_is_not_guessed(dates, tmp_path):
    booster = train_by_command(tmp_path, table(day=pd.date_range("2024-01-01", periods=360)), ROWS)
    refused_on_every_route(booster, table(day=dates), tmp_path, "more than one order")
    assert predict_by_command(booster, table(day=dates), tmp_path, "--date-order", "day-first")[0] < 35


@pytest.mark.parametrize("trainer", ["train", "Auto", "command"])
def test_a_percentage_needs_its_sign(trainer, tmp_path):
    booster = TRAINERS[trainer](table(rate=[f"{row % 30}%" for row in ROWS]), ROWS % 30, tmp_path)
    assert_allclose(on_every_route(booster, table(rate=["5%", "20 %", "0"]), tmp_path), [5, 20, 0], atol=0.3)
    assert_allclose(booster.inplace_predict(table(rate=[0.05])), [5], atol=0.3)
    for given in "5", 5, 5.0:
        refused_on_every_route(booster, table(rate=[given]), tmp_path, "'rate'.*percent")
    with pytest.raises(ValueError, match="percent"):
        booster.inplace_predict(np.array([[5.0]]))


@pytest.mark.parametrize(("unit", "given"), [("", "5%"), ("", "5 kg"), (" kg", "5 lb"), (" €", "$5"), (" mW", "5 MW")])
def test_another_unit_is_refused(unit, given, tmp_path):
    booster = train_by_command(tmp_path, table(x=[f"{row % 30}{unit}" for row in ROWS]), ROWS % 30)
    assert_allclose(on_every_route(booster, table(x=["5", f"7{unit}"]), tmp_path), [5, 7], atol=0.1)
    refused_on_every_route(booster, table(x=[given]), tmp_path, "'x', row .* another unit")


@pytest.mark.parametrize("trainer", FRAME_TRAINERS)
def test_booleans_are_one_thing_in_any_type(trainer, tmp_path):
    booster = TRAINERS[trainer](table(flag=pd.Categorical(ROWS % 3 == 0)), 10.0 * (ROWS % 3 == 0), tmp_path)
    for flags in [True, False], pd.Categorical([True, False]), [1, 0], ["TRUE", "false"], pd.array([True, False]):
        assert_allclose(on_every_route(booster, table(flag=flags), tmp_path), [10, 0], atol=0.1)


@pytest.mark.parametrize("trainer", [*FRAME_TRAINERS, "--text"])
@pytest.mark.parametrize("values", [[[1], [12]], [[0], [11]], [[6]], [[12]], ROWS[:, None] % 11 + 1])
def test_a_bare_array_is_refused_where_labels_overlap_positions(trainer, values, tmp_path):
    if trainer == "--text":
        booster = train_by_command(tmp_path, MONTHS, ROWS % 12 + 1, "--text", "month")
    else:
        booster = TRAINERS[trainer](MONTHS, ROWS % 12 + 1, tmp_path)
    auto = hornbeam.AutoRegressor().load_model(booster)
    for array in np.array(values), np.array(values, float), np.array(values, object):
        for predict in booster.inplace_predict, auto.predict, lambda rows: booster.predict(hornbeam.DMatrix(rows)):
            with pytest.raises(ValueError, match=r"'month'.*may be positions or labels.*from_codes"):
                predict(array)
    for labels in [1, 6, 12], pd.Categorical.from_codes([0, 5, 11], MONTHS["month"].cat.categories):
        assert_allclose(booster.inplace_predict(table(month=labels)), [1, 6, 12], atol=0.2)


@pytest.mark.parametrize("kind", [hornbeam.XGBRegressor, hornbeam.AutoRegressor])
def test_a_bare_array_is_taken_where_it_can_mean_only_one_thing(kind):
    frame = table(
        tens=pd.Categorical((ROWS % 3 + 2) ** 5),
        codes=pd.Categorical(ROWS % 4),
        size=pd.Categorical.from_codes(ROWS % 5, ["xs", "unused", "m", "l", "xl"]).set_categories(
            ["xs", "s", "m", "l", "xl"]
        ),
    )
    model = kind().fit(frame, ROWS % 3 + ROWS % 4 + ROWS % 5)
    array = frame.assign(size=frame["size"].cat.codes).to_numpy(float)
    assert_array_equal(model.predict(array), model.predict(frame))


@pytest.mark.parametrize("trainer", FRAME_TRAINERS)
def test_intervals_are_the_same_levels_as_text(trainer, tmp_path):
    bands = table(band=pd.cut(ROWS % 20 + 1, [0, 7.5, 15, np.inf]))
    y = bands["band"].cat.codes.to_numpy()
    for trained, given in (bands, bands.astype(str)), (bands.astype(str), bands):
        booster = TRAINERS[trainer](trained, y, tmp_path)
        assert_allclose(booster.inplace_predict(given), y, atol=0.05)
        assert_allclose(on_every_route(booster, bands.astype(str), tmp_path), y, atol=0.05)


@pytest.mark.parametrize("trainer", FRAME_TRAINERS)
def test_nanoseconds_are_kept(trainer, tmp_path):
    frame = table(wait=pd.to_timedelta(STEPS // 4, "ns"))
    assert r2_score(STEPS, on_every_route(TRAINERS[trainer](frame, STEPS, tmp_path), frame, tmp_path)) > 0.99


def test_float32_is_refused_where_it_has_lost_the_digits_that_matter():
    days = pd.date_range("2023-01-01", periods=200).strftime("%Y%m%d").astype(int).to_numpy()[:, None]
    model, rounded = hornbeam.XGBRegressor().fit(days, np.arange(200)), days.astype(np.float32)
    booster = model.get_booster()
    for call in (
        lambda: model.predict(rounded),
        lambda: booster.inplace_predict(pd.DataFrame(rounded)),
        lambda: booster.inplace_predict(sparse.csr_array(rounded)),
        lambda: booster.predict(hornbeam.DMatrix(rounded), pred_contribs=True),
        lambda: hornbeam.XGBRegressor().fit(days, np.arange(200), eval_set=[(rounded, np.arange(200))]),
    ):
        with pytest.raises(ValueError, match="is float32, which cannot hold"):
            call()
    assert_array_equal(model.predict(days.astype(np.float64)), model.predict(days))
    levels = hornbeam.train({}, hornbeam.DMatrix(table(day=pd.Categorical(days[:, 0])), np.arange(200)))
    with pytest.raises(ValueError, match="is float32, which cannot hold"):
        levels.inplace_predict(rounded)


IDS = [2**62 + row % 12 for row in ROWS.tolist()]
LONG_IDS = {
    "uint64": np.array(IDS, np.uint64)[:, None] * np.uint64(2),
    "pandas uint64": table(x=np.array(IDS, np.uint64) * np.uint64(2)),
    "nullable": table(x=pd.array([None, *IDS[1:]], "Int64")),
    "objects": table(x=pd.Series([None, *IDS[1:]], dtype=object)),
    "polars": pl.DataFrame({"x": [None, *IDS[1:]]}),
    "Int128": pl.DataFrame({"x": IDS}, {"x": pl.Int128}),
    "Arrow": pa.table({"x": [None, *IDS[1:]]}),
    "sparse": sparse.csr_array(np.array(IDS)[:, None]),
}


@pytest.mark.parametrize("kind", [hornbeam.XGBRegressor, hornbeam.AutoRegressor])
@pytest.mark.parametrize("name", LONG_IDS)
def test_long_ids_that_would_merge_are_refused(name, kind):
    with pytest.raises(ValueError, match="too long for float64 to tell apart"):
        kind().fit(LONG_IDS[name], ROWS % 12)


@pytest.mark.parametrize("first", [2**62, 2**63 + 5])
def test_long_ids_are_told_apart_as_levels(first, tmp_path):
    ids = table(x=pd.array([None, *(first + row % 12 for row in range(1, 360))], "UInt64"))
    with pytest.raises(ValueError, match="too long for float64 to tell apart"):
        train_by_command(tmp_path, ids.assign(z=1), ROWS % 12)
    for booster in (
        hornbeam.XGBRegressor().fit(ids.astype("category"), ROWS % 12).get_booster(),
        hornbeam.AutoRegressor(reading={"text": ["x"]}).fit(ids, ROWS % 12).get_booster(),
        train_by_command(tmp_path, ids, ROWS % 12, "--text", "x"),
    ):
        assert r2_score(ROWS % 12, booster.inplace_predict(ids)) > 0.99
        assert_array_equal(predict_by_command(booster, ids[1:], tmp_path), booster.inplace_predict(ids[1:]))


AS_TEXT = {
    "one question mark": lambda row, number: "?" if row == 7 else str(number),
    "a question mark held out": lambda row, number: "?" if row == 590 else str(number),
    "one leading zero": lambda row, number: "007" if row == 7 else str(number),
    "clock": lambda row, number: f"{number // 150}:{number % 150 * 2 // 5:02}",
    "thousands": lambda row, number: f"{number * 10:,}",
    "dollars": lambda row, number: f"${number / 100:.2f}",
    "percent": lambda row, number: f"{number / 40}%",
    "unit": lambda row, number: f"{number} bhp" if row % 50 else "null bhp",
    "times": lambda row, number: (pd.Timestamp("2024-01-01") + pd.Timedelta(hours=number)).isoformat(),
}


@pytest.mark.parametrize("name", AS_TEXT)
def test_quantities_in_text_are_learned(name):
    frame = table(x=[AS_TEXT[name](row, number) for row, number in enumerate(STEPS.tolist())])
    model = hornbeam.XGBRegressor(n_estimators=30).fit(
        frame[:400], STEPS[:400], eval_set=[(frame, STEPS)], verbose=False
    )
    assert model.score(frame[400:], STEPS[400:]) > 0.95
    assert model.evals_result()["validation_0"]["rmse"][-1] < 0.2 * STEPS.std()
    assert hornbeam.cv({}, hornbeam.DMatrix(frame, STEPS), 30)["test-rmse-mean"].iloc[-1] < 0.2 * STEPS.std()
    more = hornbeam.train({}, hornbeam.DMatrix(frame, STEPS), 1, xgb_model=model.get_booster().save_raw())
    assert r2_score(STEPS, more.inplace_predict(frame)) > 0.95


def test_a_saved_matrix_still_has_its_text_parsed(tmp_path):
    matrix = hornbeam.DMatrix(table(x=[f"${number}.50" for number in STEPS]), STEPS)
    matrix.save_binary(tmp_path / "rows.buffer")
    assert (
        hornbeam.train({}, hornbeam.DMatrix(tmp_path / "rows.buffer")).save_raw()
        == hornbeam.train({}, matrix).save_raw()
    )


@pytest.mark.parametrize(
    "labels",
    [
        [str(10_000 + row % 50) for row in ROWS],
        [f"{row:05}" for row in ROWS],
        [f"{row % 5}.5" for row in ROWS],
        [f"{row % 3}.{row % 10 + 5}" for row in ROWS],
        [f"{row % 30 + 1000}A" for row in ROWS],
        [f"PC {row}" if row % 4 == 0 else str(row * 7) for row in ROWS],
        [f"{row % 40}{'ABCDEF'[row % 6]}" for row in ROWS],
    ],
    ids=["postcodes", "leading zeros", "few values", "versions", "suffixes", "tickets", "seats"],
)
def test_text_that_serves_as_labels_stays_levels(labels):
    assert hornbeam.train({}, hornbeam.DMatrix(table(x=labels), ROWS), 1).feature_types == ["c"]


def test_a_stray_word_among_many_numbers_is_refused_unless_they_are_declared_levels():
    frame = table(x=["unknown", *map(str, STEPS[1:])])
    with pytest.raises(ValueError, match=r"'x': 'unknown' is not a number.*categorical"):
        hornbeam.XGBRegressor().fit(frame, STEPS)
    assert hornbeam.XGBRegressor(feature_types=["c"]).fit(frame, STEPS).get_booster().feature_types == ["c"]


@pytest.mark.parametrize("dtype", [object, "string", float])
def test_text_in_a_column_that_was_empty_in_training_is_missing(dtype, tmp_path):
    frame = table(x=ROWS % 7, note=pd.Series([None] * 300 + ["late", "early"] * 30, dtype=object))
    training = frame[:300].astype({"note": dtype})
    for trainer in "train", "batches", "XGBRegressor":
        booster = TRAINERS[trainer](training, ROWS[:300] % 7, tmp_path)
        assert_allclose(on_every_route(booster, frame[300:], tmp_path), ROWS[300:] % 7, atol=0.01)
    assert cross_val_score(hornbeam.XGBRegressor(), frame, ROWS % 7, cv=6).min() > 0.99


def test_a_column_that_was_empty_can_be_trained_on_as_numbers():
    first = hornbeam.train({}, hornbeam.DMatrix(table(x=ROWS % 7, late=None), ROWS % 7), 2)
    frame = table(x=ROWS % 7, late=ROWS % 5)
    booster = hornbeam.train({}, hornbeam.QuantileDMatrix(Batches(frame, ROWS % 5)), 30, xgb_model=first)
    assert r2_score(ROWS % 5, booster.inplace_predict(frame.astype({"late": str}))) > 0.99


def test_a_report_reads_features_and_target_as_training_did(tmp_path):
    frame = table(km=[f"{row % 30 + 1}.000" for row in ROWS])
    train_by_command(tmp_path, frame, frame["km"], "--decimal", "comma")
    run("report", tmp_path / "model.json", tmp_path / "train.csv", "--output", tmp_path / "page.html")
    assert "1,000 to 30,000" in (tmp_path / "page.html").read_text()
    assert "8,655" in (tmp_path / "page.html").read_text()  # the deviation of the target, which a constant scores


@pytest.mark.parametrize(
    ("trainer", "text", "version"), [("train", "{}", 1), ("train", "{}%", 2), ("command", "{}", 2)]
)
def test_a_file_is_format_2_if_its_rules_must_not_be_ignored(trainer, text, version, tmp_path):
    booster = TRAINERS[trainer](table(x=[text.format(row % 30) for row in ROWS]), ROWS % 30, tmp_path)
    attribute = json.loads(booster.save_raw("json"))["learner"]["attributes"]["hornbeam"]
    assert json.loads(attribute)["format"] == version


def test_messages_name_settings_as_their_caller_types_them(tmp_path):
    frame = table(day=["01/02/2024", "03/04/2024"] * 30)
    with pytest.raises(ValueError, match="use --date-order day-first or"):
        train_by_command(tmp_path, frame, ROWS[:60])
    with pytest.raises(ValueError, match="use date_order='day-first' or"):
        hornbeam.read_table(frame)
    with pytest.raises(ValueError, match=r"use reading=\{'date_order': 'day-first'\} or"):
        hornbeam.AutoRegressor().fit(frame, ROWS[:60])


def test_common_zeros_do_not_hide_that_the_other_numbers_never_repeat():
    y = np.concatenate([np.zeros(12_000, int), STEPS * 7 + 1])
    frame = table(x=["?", *map(str, y[1:])])
    assert hornbeam.XGBRegressor(n_estimators=20).fit(frame[::2], y[::2]).score(frame[1::2], y[1::2]) > 0.99


def test_a_whole_number_is_no_fraction_whatever_its_neighbours(tmp_path):
    booster = TRAINERS["train"](table(rate=[f"{row * 3}%" for row in ROWS]), ROWS, tmp_path)
    for rates in [5], [5, None]:
        with pytest.raises(ValueError, match="trained on percentages"):
            booster.inplace_predict(table(rate=rates))


def test_a_scale_may_not_be_left_out(tmp_path):
    booster = train_by_command(tmp_path, table(x=[f"{row % 90}k" for row in ROWS]), ROWS % 90)
    refused_on_every_route(booster, table(x=["50000", "50"]), tmp_path, "'50000' has no 'k'")
