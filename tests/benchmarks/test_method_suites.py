import numpy as np
import pandas as pd
import pytest

from benchmarks.libraries import LIBRARIES, Settings
from benchmarks.problem import Problem
from benchmarks.suites import approx, command_line, cv, estimator, exact


@pytest.mark.parametrize("suite", [exact, approx, estimator, cv, command_line])
def test_both_libraries_learn_a_frame_equally(xgboost, suite):
    random = np.random.default_rng(0)
    size, level = random.normal(size=2000).astype(np.float32), random.integers(0, 3, 2000)
    frame = pd.DataFrame({"size": size, "level": pd.Categorical(level)})
    problem = Problem.split(frame, size + level + random.normal(size=2000) > 1, 2).with_parameters(max_depth=3)
    ours, theirs = (
        suite.prepare(LIBRARIES[name], problem, Settings(rounds=20))()() for name in ("hornbeam", "xgboost")
    )
    assert ours == pytest.approx(theirs, rel=0.01)
    assert ours < 0.55
