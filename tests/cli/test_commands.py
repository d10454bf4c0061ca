import io
import json
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam
from hornbeam.cli.main import main


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    size, shop, day = random.normal(size=600), random.choice(["01", "02", "A", "B", "C"], 600), np.arange(600)
    frame = pl.DataFrame(
        {
            "size": size.round(2),
            "shop": shop,
            "day": [date(2020, 1, 1) + timedelta(int(days)) for days in day],
            "open": size > 1,
            "y": 2 * size + 3 * (shop == "01") + 2 * (day > 300),
        }
    )
    frame.write_csv("table.csv")
    return frame


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        output = capsys.readouterr()
        assert code == status, output.err
        return output.err if status else output.out

    return run


def test_a_large_score_has_no_exponent(table, run):
    table.with_columns(pl.col("y") * 1e6).write_csv("large.csv")
    report = run("train large.csv --target y --model model.json --rounds 2")
    assert re.search(r"RMSE +\d{6,} .* scores \d{6,}\)", report)


def test_regression(table, run):
    report = run("train table.csv --target y --model model.json")
    assert "Task: regression of 'y' (inferred" in report
    error, constant = map(float, re.search(r"RMSE +(\S+) .* scores (\S+)\)", report).groups())
    assert 0 < error < constant / 5
    run("predict model.json table.csv --output out.csv")
    predictions = pl.read_csv("out.csv")["prediction"].to_numpy()
    assert np.abs(predictions - table["y"].to_numpy()).mean() < 0.2
    in_python = hornbeam.Booster(model_file="model.json").inplace_predict(table.drop("y"))
    np.testing.assert_allclose(predictions, in_python, rtol=1e-6)


@pytest.mark.parametrize("classes", [["no", "yes"], [-1, 1], [False, True], ["低", "中", "高"], [5, 6, 7]])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predictions_are_the_original_labels(table, run, classes, suffix):
    labels = pl.Series(classes).gather((table["y"].rank("ordinal") - 1) * len(classes) // 600)
    getattr(table.with_columns(y=labels), f"write_{suffix}")(f"in.{suffix}")
    run(f"train in.{suffix} --target y --model model.json --rounds 30")
    run(f"predict model.json in.{suffix} --output out.{suffix} --probabilities")
    out = getattr(pl, f"read_{suffix}")(f"out.{suffix}")
    assert (out["prediction"] == labels).mean() > 0.97
    assert len(out.columns) == 1 + len(classes)
    np.testing.assert_allclose(out.drop("prediction").sum_horizontal(), 1, rtol=1e-5)


def test_predict_reads_with_the_stored_kinds(table, run):
    run("train table.csv --target y --model model.json --rounds 20 --missing -999")
    Path("clean.csv").write_text("size,shop,day,open\n0.5,01,2021-03-25,false\n,02,,true\n1.5,,2020-01-13,\n")
    Path("typed.csv").write_text(
        "New flats\n\nOPEN;Day ;note;shop;size\nFALSE;25.03.2021;x;01;0,5\n1;;y;02;-999\n?;13.01.2020;z;03;1,5\n"
    )
    run("predict model.json clean.csv --output clean-out.csv")
    report = run("predict model.json typed.csv --output typed-out.csv")
    assert "not seen in training count as missing (1 row): '03'" in report
    assert Path("typed-out.csv").read_text() == Path("clean-out.csv").read_text()
    Path("empty.csv").write_text("size,shop,day,open\n-,,,\n")
    assert "every feature is missing (1 row): 2." in run("predict model.json empty.csv --output out.csv")
    Path("serial.csv").write_text("size,shop,day,open\n1,A,45000,true\n")
    assert "'45000' is not a date" in run("predict model.json serial.csv --output out.csv", 1)


def test_effort_and_time_limit_reach_the_recipe(table, run):
    sizes = {}
    for flags in ("", "--effort fast", "--time-limit 0.001"):
        run(f"train table.csv --target y --model m.json {flags}")
        booster = hornbeam.Booster(model_file="m.json")
        sizes[flags] = booster.num_boosted_rounds()
        assert booster._model.derived is None or "fast" not in flags
    assert sizes["--time-limit 0.001"] <= 10 < sizes["--effort fast"] != sizes[""]


def test_flags_reach_the_model(table, run):
    run("train table.csv --target y --model m.json --drop day open --rounds 3 --max-depth 1 --param subsample=0.5")
    learner = json.loads(Path("m.json").read_text())["learner"]
    assert learner["feature_names"] == ["size", "shop"]
    assert [len(tree["left_children"]) for tree in learner["gradient_booster"]["model"]["trees"]] == [3, 3, 3]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train absent.csv --target y --model m.json", 1, "absent.csv: No such file"),
        ("train table.csv --target y --model table.csv", 1, "also an input"),
        ("train table.csv --target y --model nowhere/m.json", 1, "no folder nowhere"),
        ("train table.csv --target y --model m.json --drop sise", 1, "did you mean 'size'"),
        ("train table.csv --target y --model m.json --param max_dept=2", 1, "max_depth"),
        ("train table.csv --target y --model m.json --eta 0.1 --param eta=0.2", 1, "given twice"),
        ("train table.csv --target y --model m.json --task classification", 1, "--task regression"),
        ("train table.csv --target y --model m.json --param objective=binary:logistic", 1, "600 classes"),
        ("train table.csv --target y --model m.json --encoding nope", 1, "not a known text encoding"),
        ("train table.csv --target y --model m.json --rounds 0", 2, "--rounds"),
        ("train table.csv --model m.json", 2, "--target"),
        ("predict table.csv table.csv --output out.csv", 1, "expected a model"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(table, run, line, status, message):
    before = Path("table.csv").read_bytes()
    error = run(line, status)
    assert message in error
    assert error.count("\n") == 1
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"table.csv": before}


def test_a_terminal_gets_a_progress_bar(table, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["train", "table.csv", "--target", "y", "--model", "m.json", "--rounds", "7"]) == 0
    assert re.search(r"Training on all rows.*/7", sys.stderr.getvalue())


def test_help_does_not_load_the_reader():
    command = [sys.executable, "-X", "importtime", "-m", "hornbeam", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target COLUMN" in result.stdout
    assert "polars" not in result.stderr


def test_a_real_table(shared_data, tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    Path("flights.parquet").symlink_to(shared_data / "nycflights13.parquet")
    report = run("train flights.parquet --target arr_delay --model m.ubj --drop arr_time air_time --rounds 40")
    assert "Rows without a target left out: 9,430." in report
    assert 15 < float(re.search(r"RMSE +(\S+)", report)[1]) < 19
