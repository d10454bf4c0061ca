"""Predictions for a file are those for the same frame, in however many parts it is read."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hornbeam
from hornbeam.automl import predicting
from hornbeam.automl.dataset import read_dataset
from hornbeam.automl.fitting import fit
from hornbeam.cli.main import main
from hornbeam.io import delimited
from hornbeam.io.source import ReadOptions


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    size, shop = random.normal(size=300).round(2), random.choice(["A", "B", 'C "1",\n2'], 300)
    y = np.exp(size / 2 + (shop == "A"))
    return pl.DataFrame({"id": [f"{i:04}" for i in range(300)], "size": size, "shop": shop, "y": y})


@pytest.fixture
def small_parts(monkeypatch):
    def shrink():
        monkeypatch.setattr(predicting, "_PART_BYTES", 500)
        monkeypatch.setattr(predicting, "_MOST_VALUES", 40)
        monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 500)

    return shrink


@pytest.fixture
def predict(tmp_path):
    def predict(model, data, **arguments):
        if isinstance(data, str):
            (tmp_path / "in.csv").write_text(data)
            data = tmp_path / "in.csv"
        written = hornbeam.predict_file(model, data, tmp_path / "out.parquet", **arguments)
        return pl.read_parquet(tmp_path / "out.parquet"), written.notes

    return predict


def trained(table, **parameters):
    return fit(read_dataset(table, "y", ReadOptions()), parameters, 5).model


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_parts_give_the_output_of_the_whole(table, tmp_path, small_parts, suffix):
    model, path = trained(table), tmp_path / f"in.{suffix}"
    new = table.with_columns(pl.col("shop").replace("B", "new"))
    getattr(new, f"write_{suffix}")(path)
    whole = hornbeam.predict_file(model, path, tmp_path / "whole.csv", shap=True)
    small_parts()
    assert hornbeam.predict_file(model, path, tmp_path / "parts.csv", shap=True) == whole
    assert (tmp_path / "parts.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert f"count as missing ({(table['shop'] == 'B').sum()} rows): 'new'" in "".join(whole.notes)
    assert (tmp_path / "whole.csv").read_text().startswith("id,prediction,shap_size,shap_shop,base_value\n0000,")


def test_every_part_is_read_as_in_training_unless_some_part_belies_that(predict, small_parts):
    rows = [f"{i % 9 + 1}.{i:03};{i % 12 + 1:02}/{i % 11 + 1:02}/2024;{i % 9 + i % 12}" for i in range(200)]
    text = "\n".join(["x;day;y", *rows, "1.000,5;31/01/2024;3", ""])
    model = trained(pl.read_csv(text.encode(), separator=";", infer_schema=False).with_columns(pl.col("y") + ".5"))
    whole, _ = predict(model, text)
    assert whole["prediction"].n_unique() > 10
    small_parts()
    assert_frame_equal(predict(model, text)[0], whole)
    assert_frame_equal(predict(model, text + "Source: a survey\n", skip_footer=1)[0], whole)
    with pytest.raises(ValueError, match=r"'x', row 3 .*'2.001' may have a decimal mark"):
        predict(model, text.replace("1.000;", "0.5;", 1))


def test_a_late_fault_names_its_row_and_leaves_the_old_output(table, tmp_path, small_parts):
    (tmp_path / "in.csv").write_text("size,shop\n" + "1,A\n\n" * 400 + "big,A\n")
    (tmp_path / "out.parquet").write_text("old")
    small_parts()
    with pytest.raises(ValueError, match="'size', row 802: 'big'"):
        hornbeam.predict_file(trained(table), tmp_path / "in.csv", tmp_path / "out.parquet")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.parquet"]
    assert (tmp_path / "out.parquet").read_text() == "old"


def test_shap_values_add_up_on_the_scale_that_is_named(table, predict):
    out, notes = predict(trained(table, target_transform="log", target_shift=1), table, shap=True, id_columns=[])
    np.testing.assert_allclose(out.drop("prediction").sum_horizontal(), np.log1p(out["prediction"]), rtol=1e-5)
    assert "the logarithm of (the prediction + 1)" in notes[-1]
    classes = table.with_columns(y="shop")
    out, _ = predict(trained(classes), classes, shap=True, probabilities=True)
    margins = np.exp([out.select(f"^(?s)(shap|base_value)_{label}.*$").sum_horizontal() for label in "ABC"])
    np.testing.assert_allclose(margins[0] / margins.sum(axis=0), out["probability_A"], rtol=1e-5)


def test_intervals_and_identifiers_from_the_command(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.with_columns(pl.lit("=1+1").alias("=tag")).write_csv("in.csv")
    hornbeam.AutoRegressor().fit(table["size", "shop"], table["y"]).save_model("m.json")
    assert main("predict m.json in.csv --output out.csv --interval 0.8 --id y =tag".split()) == 0  # noqa: SIM905
    out = pl.read_csv("out.csv")
    assert out.columns == ["y", "'=tag", "prediction", "lower", "upper"]
    assert set(out["'=tag"]) == {"'=1+1"}
    assert 0.7 < out["y"].is_between(out["lower"], out["upper"]).mean() < 1


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softmax"])
def test_a_model_from_xgboost(xgboost, table, tmp_path, predict, objective):
    X = table["size", "shop"].with_columns(pl.col("shop").replace("B", "NA")).to_pandas().astype({"shop": "category"})
    n_classes = 3 if objective == "multi:softmax" else 2
    data = xgboost.DMatrix(X, (table["y"].rank() * n_classes // 301).to_numpy(), enable_categorical=True)
    booster = xgboost.train({"objective": objective, "num_class": 3 * (n_classes == 3)}, data, 5)
    booster.save_model(tmp_path / "x.json")
    is_binary = objective == "binary:logistic"
    out, _ = predict(tmp_path / "x.json", X[["shop", "size"]].to_csv(index=False), probabilities=is_binary)
    np.testing.assert_allclose(out[:, -1], booster.predict(data), atol=1e-6)


def test_nameless_features_are_taken_in_order(predict):
    X = np.random.default_rng(0).normal(size=(60, 2))
    booster = hornbeam.train({}, hornbeam.DMatrix(X, X * [1, 2]), 3)
    frame = pl.DataFrame({"a": X[:, 0], "tag": "t", "b": X[:, 1]})
    with pytest.raises(ValueError, match=r"2 features have no names.*id_columns"):
        predict(booster, frame)
    out, _ = predict(booster, frame, id_columns="tag")
    np.testing.assert_array_equal(out["prediction_0", "prediction_1"], booster.inplace_predict(X))


def test_an_absent_libsvm_entry_is_what_the_model_takes_it_for(xgboost, tmp_path, predict, small_parts):
    from sklearn.datasets import dump_svmlight_file, load_svmlight_file

    random, path = np.random.default_rng(0), tmp_path / "t.libsvm"
    X = random.normal(size=(100, 6)).round(2) * (random.random((100, 6)) < [0.5, 0.5, 0.5, 0.5, 0.1, 0.03])
    dump_svmlight_file(X, (X[:, 0] == 0) + X[:, 1], str(path))
    sparse, y = load_svmlight_file(path, zero_based=True)
    small_parts()
    for library in (xgboost, hornbeam):
        booster = library.train({}, library.DMatrix(sparse, y), 5)
        expected = booster.predict(library.DMatrix(sparse))
        np.testing.assert_allclose(predict(booster, path)[0]["prediction"], expected, atol=1e-6)


def test_a_model_from_python_finds_its_padded_labels_and_its_durations(predict):
    waits = pl.Series(np.arange(300).astype("timedelta64[ms]"))
    frame = pl.DataFrame({"work": [" Private", " ?", "State "] * 100, "wait": waits})
    booster = hornbeam.train({}, hornbeam.DMatrix(frame, np.arange(300) % 3 + np.arange(300) / 99), 5)
    found, notes = predict(booster, frame)
    np.testing.assert_array_equal(found["prediction"], booster.inplace_predict(frame))
    assert not notes


def test_a_first_row_of_numbers_is_not_taken_for_a_header(predict):
    rows = np.random.default_rng(0).normal(size=(20, 2)).round(3)
    booster, text = hornbeam.train({}, hornbeam.DMatrix(rows, rows[:, 0])), "".join(f"{a},{b}\n" for a, b in rows)
    with pytest.raises(ValueError, match="use no_header=True"):
        predict(booster, text)
    for header, options in ("", {"no_header": True}), ("0,1\n", {}), ("400,402\n", {"skip_rows": 0}):
        found, _ = predict(booster, header + text, **options)
        np.testing.assert_array_equal(found["prediction"], booster.inplace_predict(rows))


@pytest.mark.parametrize("objective", ["binary:logitraw", "reg:logistic", "binary:hinge"])
def test_a_classifiers_file_gives_its_labels_under_any_objective(predict, table, tmp_path, objective):
    features, labels = table.select("size"), np.where(table["y"] > 1.2, "yes", "no")
    model = hornbeam.XGBClassifier(objective=objective, n_estimators=5).fit(features, labels)
    model.save_model(tmp_path / "model.json")
    found, _ = predict(tmp_path / "model.json", features, probabilities=True)
    np.testing.assert_array_equal(found["prediction"], model.predict(features))
    np.testing.assert_array_equal(found["probability_yes"], model.predict_proba(features)[:, 1])


def test_levels_that_differ_only_in_padding_are_not_confused(predict):
    frame = pl.DataFrame({"work": ["a", "a ", "b"] * 20})
    booster = hornbeam.train({}, hornbeam.DMatrix(frame, np.arange(60) % 3), 2)
    with pytest.raises(ValueError, match="differ only in their padding"):
        predict(booster, frame.write_csv())
    for table, rows in (frame, frame), (frame[2].write_csv(), frame[2]):
        np.testing.assert_array_equal(predict(booster, table)[0]["prediction"], booster.inplace_predict(rows))


def test_interval_ends_keep_their_precision_far_from_zero(predict, table):
    model = hornbeam.AutoRegressor().fit(table.select("size"), table["y"] + 1.7e9)
    found, _ = predict(model, table, interval=0.9)
    np.testing.assert_array_equal(found.select("lower", "upper"), model.predict_interval(table))


def test_a_pandas_index_is_not_one_of_the_nameless_features(predict):
    rows = np.random.default_rng(0).normal(size=(20, 2))
    booster = hornbeam.train({}, hornbeam.DMatrix(rows, rows[:, 0]))
    found, _ = predict(booster, pl.DataFrame(rows).with_columns(__index_level_0__=np.arange(20)))
    np.testing.assert_array_equal(found["prediction"], booster.inplace_predict(rows))


def test_an_empty_row_is_a_spacer_where_rows_have_ids(predict, table):
    model = trained(table)
    assert predict(model, "id,size,shop\n1,0.5,A\n,,\n2,,\n")[0]["id"].to_list() == ["1", "2"]
    assert predict(model, "size,shop\n0.5,A\n,\n,\n")[0].height == 3
