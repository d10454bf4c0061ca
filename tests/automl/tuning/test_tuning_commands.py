import sys
from pathlib import Path

import polars as pl
import pytest

import hornbeam
from hornbeam.automl.tuning.trials import TrialStore
from hornbeam.cli.main import main

TUNE = "tune sales.csv --target y --model model.json --rounds 5 --grid max_depth=2,3 --grid min_child_weight=1"


@pytest.fixture
def run(sales, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sales.write_csv("sales.csv")

    def run(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return run


def test_cv_prints_the_score_of_the_python_call(run, sales):
    result = hornbeam.cross_validate(sales, "y", metric="mae", nfold=3, time="day", params={"max_depth": 2})
    printed = run("cv sales.csv --target y --metric mae --folds 3 --time day --max-depth 2")
    assert f"Mean mae {result.score:.6g}" in printed
    assert f"fold 3  mae {result.fold_scores[2]:.6g}" in printed


def test_a_tuned_classifier_predicts_labels_without_the_group_column(run, sales):
    table = sales.with_columns(y=pl.Series(["low", "middle", "high"]).gather((sales["x"] * 2.99).cast(int)))
    table.write_csv("sales.csv")
    table.drop("customer", "y").write_csv("new.csv")
    assert "rows that the search never saw" in run(f"{TUNE} --group customer")
    run("predict model.json new.csv --output out.csv")
    assert (pl.read_csv("out.csv")["prediction"] == table["y"]).mean() > 0.97
    assert not Path("model.json.tuning").exists()


def test_the_same_command_resumes_after_ctrl_c(run, monkeypatch):
    run(TUNE)
    whole, add = Path("model.json").read_bytes(), TrialStore.add

    def add_then_interrupt(state, trial):
        add(state, trial)
        if len(state.trials) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(TrialStore, "add", add_then_interrupt)
    Path("model.json").unlink()
    assert "the same command resumes" in run(TUNE, 130)
    assert "seed=None, not 1" in run(f"{TUNE} --seed 1", 1)
    assert "2 trials are done" in run(TUNE)
    assert Path("model.json").read_bytes() == whole


@pytest.mark.parametrize("flags", ["--state sales.csv", "--state model.json", "--report model.json.tuning"])
def test_no_file_serves_twice(run, flags):
    assert "error" in run(f"{TUNE} {flags}", 1)
    assert [path.name for path in Path().iterdir()] == ["sales.csv"]


def test_without_optuna_the_search_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "pip install optuna" in run("tune sales.csv --target y --model model.json --strategy search", 1)
