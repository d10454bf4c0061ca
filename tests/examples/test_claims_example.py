import numpy as np
import polars as pl

from benchmarks.generated import claims_table
from examples import claims
from hornbeam.cli.main import main


def test_the_job_predicts_new_claims_by_id(tmp_path, monkeypatch):
    def in_this_process(*words):
        assert main(list(map(str, words))) == 0

    monkeypatch.setattr(claims, "hornbeam", in_this_process)
    claims.main(tmp_path, 1200)
    predictions, losses = pl.read_csv(tmp_path / "predictions.csv"), claims_table(1500)["loss"].to_numpy()
    assert predictions["id"].to_list() == list(range(1200, 1500))
    error = np.abs(predictions["prediction"].to_numpy() - losses[1200:]).mean()
    assert error < 0.92 * np.abs(np.median(losses[:1200]) - losses[1200:]).mean()
    assert "Tree size" in (tmp_path / "claims.html").read_text(encoding="utf-8")
