import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from benchmarks import generated
from benchmarks.cases import UNSEEN, find_cases
from benchmarks.main import main
from benchmarks.measure import Measurement
from benchmarks.problem import Problem
from benchmarks.report import summarise

REAL_TABLES = {
    *("fremtpl2", "nycflights13", "airline", "adult", "covertype"),
    *("mnist", "california", "ames", "higgs", "kddcup"),
    *("bike", "happiness", "protein", "vote2016", *UNSEEN),
}


def test_the_claims_look_alike_has_the_outline_of_the_real_table():
    table = generated.claims_table(2000)
    levels = sorted(len(table[name].cat.categories) for name in table.select_dtypes("category"))
    assert (len(levels), levels.count(2), levels[-3:], sum(levels)) == (116, 72, [84, 131, 326], 1139)
    assert table.shape == (2000, 116 + 14 + 1)


def test_generated_tables_have_the_stated_size():
    dense, sparse = generated.dense(800, 28, missing=0.1), generated.sparse(800, 500)
    assert (dense.features.shape, sparse.features.shape) == ((800, 28), (800, 500))
    assert np.isnan(dense.features).mean() == pytest.approx(0.1, abs=0.01)


def test_held_out_rows_are_not_trained_on():
    problem = Problem.split(np.arange(100)[:, None], np.arange(100), 0)
    assert sorted([*problem.labels, *problem.held_out_labels]) == list(range(100))
    assert problem.loss(problem.held_out_features[:, 0] + 2) == 2


@pytest.mark.parametrize("n_classes", [2, 4])
def test_log_loss_agrees_with_scikit_learn(n_classes):
    problem = Problem.split(np.zeros((400, 1)), np.arange(400) % n_classes, n_classes)
    chances = np.random.default_rng(0).dirichlet(np.ones(n_classes), 80)
    loss = problem.loss(chances[:, 1] if n_classes == 2 else chances)
    assert loss == pytest.approx(log_loss(problem.held_out_labels, chances))


def test_the_summary_compares_medians_on_shared_cases():
    def runs(*times):
        return [Measurement(seconds, None, None, 1.0) for seconds in times]

    results = {
        "a": {"own": runs(1, 1, 50), "rival": runs(2)},
        "b": {"own": runs(1), "rival": runs(8)},
        "c": {"own": runs(1)},
    }
    expected = {"cases": 2, "speed": 4, "worst speed": 2, "loss": 1, "worst loss": 1}
    assert summarise(results, "rival") == {"own": pytest.approx(expected)}


def test_only_real_tables_are_skipped_without_a_folder():
    cases = find_cases(None, None)
    skipped = {name for name, load in cases.items() if not callable(load)}
    assert skipped == REAL_TABLES
    assert len(cases) == 49


def test_a_run_on_an_extra_table(tmp_path, capsys):
    x = np.linspace(0, 1, 500)
    pd.DataFrame({"target": np.where(x > 0.5, "hi", "lo"), "x": x, "kind": "a"}).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--extra", str(tmp_path), "--cases", "adult", "extra/t", "--json", str(tmp_path / "out.json")]
    assert main([*flags, "--libraries", "hornbeam", "--repeats", "1"]) == 0
    assert "adult: skipped" in capsys.readouterr().out
    [result] = json.loads((tmp_path / "out.json").read_text())["results"]["extra/t"]["hornbeam"]
    assert result["loss"] < 0.1
