import numpy as np
import pytest

import hornbeam
from benchmarks.prediction import main

pytestmark = pytest.mark.usefixtures("xgboost")


@pytest.fixture
def flags(shared_data, monkeypatch):
    for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):
        monkeypatch.setenv(name, "2")  # so that they are put back
    return [
        "--tables",
        str(shared_data),
        "--cases",
        "california",
        "--shapes",
        "1000x4",
        "--rows",
        "60",
        "--repeats",
        "1",
    ]


def test_every_job_is_reported(flags, capsys):
    main(flags)
    printed = capsys.readouterr().out
    for job in ("inplace_predict", "predict", "NumPy row", "frame row", "200 frame rows", "load and predict"):
        assert f"\n{job}, against XGBoost" in printed


def test_a_wrong_result_stops_the_run(flags, monkeypatch):
    monkeypatch.setattr(hornbeam.Booster, "inplace_predict", lambda _, data, **__: np.zeros(len(data)))
    with pytest.raises(AssertionError, match="hornbeam"):
        main(flags)
