"""These tests run in one patched process, in an environment without XGBoost: see ``make test-tools``."""

import os
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import hornbeam

if find_spec("xgboost"):
    pytest.exit("these tests need an environment without XGBoost; run `make test-tools`", returncode=2)
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_TRACKING_URI="sqlite:///:memory:", MPLBACKEND="agg")
hornbeam.patch_xgboost()


@pytest.fixture(scope="session")
def table():
    """Three numeric features, and a target to which they all matter."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 3)), columns=["a", "b", "c"])
    return X, 2 * X["a"] + X["b"] * X["c"] + random.normal(0, 0.3, len(X))
