import pytest

import hornbeam
from benchmarks.saving import main

pytestmark = pytest.mark.usefixtures("xgboost")

FLAGS = ["--trees", "3", "--depths", "2", "--columns", "categorical", "--repeats", "1"]


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # so that it is put back


def test_every_job_is_reported(capsys):
    main(FLAGS)
    printed = capsys.readouterr().out
    for word in ("save .ubj", "load .json", "raw ubj", "dumps", "loads", "deepcopy", "trained", "loaded", "estimator"):
        assert word in printed


def test_a_wrong_result_stops_the_run(monkeypatch):
    monkeypatch.setattr(hornbeam.Booster, "__deepcopy__", lambda booster, _: booster[:1])
    with pytest.raises(AssertionError, match="hornbeam, deepcopy"):
        main(FLAGS)
