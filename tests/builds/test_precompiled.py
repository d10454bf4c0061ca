"""What a wheel's build compiles is all that a first job needs."""

import shutil
from pathlib import Path

import pytest

import hornbeam
from hornbeam.runtime.jit import machine
from scripts import precompile

pytestmark = pytest.mark.slow

FIRST_JOBS = """
import sys, numpy as np, pandas as pd, polars as pl, hornbeam as xgb
from hornbeam.runtime.jit import machine
if sys.argv[1:]:  # another model of processor, with this one's features
    other = machine.target()._replace(cpu=sys.argv[1])
    machine.target = lambda: other
X = np.random.default_rng(5).normal(size=(2000, 9))
y = X[:, 0] + X[:, 1]
frame = pd.DataFrame(X).add_prefix("x").assign(count=(y * 3).astype(int), kind=pd.Categorical(y > 1))
for table in X, X.astype(np.float32), frame, pl.DataFrame(X):
    print(xgb.train({}, xgb.DMatrix(table, y), 100).predict(xgb.DMatrix(table)).tobytes().hex())
    print(xgb.XGBRegressor().fit(table, y).predict(table).tobytes().hex())
    for labels in y > 0, np.digitize(y, [-1, 1]):
        print(xgb.XGBClassifier().fit(table, labels).predict_proba(table).tobytes().hex())
print("compiled" if "numba" in sys.modules else "loaded")
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with a copy of the package, as a wheel would install it."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(
        Path(hornbeam.__file__).parent, folder / "hornbeam", ignore=shutil.ignore_patterns("__pycache__", "*.nbc")
    )
    precompile.precompile(folder / "hornbeam" / "_precompiled")
    return folder


@pytest.fixture(scope="module")
def compiled_results(python):
    return python("-c", FIRST_JOBS, HORNBEAM_PRECOMPILED="0").split()[:-1]


@pytest.mark.parametrize("arguments", [(), ("generic",)], ids=["the builder's processor", "another"])
def test_first_jobs_compile_nothing_and_give_the_same_bits(python, site, compiled_results, tmp_path, arguments):
    if arguments and not machine.baseline_target():
        pytest.skip("this processor lacks AVX2")
    output = python("-c", FIRST_JOBS, *arguments, PYTHONPATH=str(site), NUMBA_CACHE_DIR=str(tmp_path))
    *results, how = output.split()
    assert (how, list(tmp_path.iterdir()), results == compiled_results) == ("loaded", [], True)
