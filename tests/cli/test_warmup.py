"""What ``hornbeam warmup`` loads is all that use ever loads. The cache may be full already, which saves time."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import hornbeam as xgb
from hornbeam.cli import warmup
from hornbeam.cli.main import main
from hornbeam.runtime.jit.decorators import Kernel

N_ROWS = 1500
RANDOM = np.random.default_rng(1)
X = RANDOM.random((N_ROWS, 5))
Y = X[:, 0] + X[:, 1]
FRAME = pl.DataFrame(X).with_columns(id=np.arange(N_ROWS) + 2**40, kind=RANDOM.choice(list("abcdef"), N_ROWS))
TABLES = X, np.asfortranarray(X, np.float32), (X * 99).astype(np.int16)[:, ::2], csr_array(X * (X < 0.1)), FRAME
SETTINGS = (
    {"eval_metric": ["mae", "rmsle"], "subsample": 0.5, "max_bin": 600},
    {"tree_method": "approx", "objective": "reg:absoluteerror"},
    {"tree_method": "exact", "objective": "survival:cox"},
    {"booster": "dart", "rate_drop": 0.5, "max_depth": 14, "lambda": 0},
    {"grow_policy": "lossguide", "monotone_constraints": "(1)", "subsample": 0.5, "sampling_method": "gradient_based"},
)


class Halves(xgb.DataIter):
    done = 0

    def next(self, input_data):
        if self.done < 2:
            input_data(data=X[self.done :: 2], label=Y[self.done :: 2])
        self.done += 1
        return self.done <= 2

    def reset(self):
        self.done = 0


def use_widely(folder):
    for table in TABLES:
        for params in SETTINGS:
            if table is not FRAME or params.get("tree_method") != "exact":
                matrix = xgb.DMatrix(table, Y, weight=Y)
                booster = xgb.train(params, matrix, 3, evals=[(matrix, "all")], verbose_eval=False)
        for kind in ("pred_leaf", "pred_contribs", "pred_interactions"):
            booster.predict(matrix, **{kind: True})
        xgb.Booster(model_file=booster.save_raw()).inplace_predict(table[:1])
    xgb.train({}, xgb.ExtMemQuantileDMatrix(Halves(cache_prefix=f"{folder}/pages")), 2)
    xgb.XGBClassifier(n_estimators=2, eval_metric="auc").fit(X, Y // 0.7, eval_set=[(X, Y // 0.7)], verbose=False)
    xgb.XGBRanker(n_estimators=2).fit(X, Y // 0.7, qid=np.arange(N_ROWS) // 10)
    FRAME.with_columns(y=Y).write_csv(f"{folder}/table.csv")
    assert main(f"train {folder}/table.csv --target y --model {folder}/model.json --rounds 3".split()) == 0
    assert main(f"predict {folder}/model.json {folder}/table.csv --output {folder}/out.csv".split()) == 0


def loaded_forms():
    return {(entry.cache.name, form) for entry in warmup.cpu_entry_points() for form in entry.addresses}


def warm_up_and_use(folder):
    warnings.simplefilter("ignore")
    assert main(["warmup"]) == 0
    ready, names = loaded_forms(), [entry.cache.name for entry in warmup.cpu_entry_points()]
    assert len(set(names)) == len(names), "a factory's products need a variant each"
    kernels = [entry for entry in warmup.cpu_entry_points() if isinstance(entry, Kernel)]
    idle = [entry.cache.name for entry in kernels if not entry.addresses]
    assert not idle, f"cli/rehearsal.py does not call {idle}"
    use_widely(folder)
    assert loaded_forms() == ready, f"the warm-up misses {loaded_forms() - ready}"


def run_python(*arguments, **environment):
    command, root = [sys.executable, *map(str, arguments)], Path(__file__).parents[2]
    return subprocess.run(command, capture_output=True, text=True, cwd=root, env=os.environ | environment, check=False)


def test_nothing_is_left_to_compile(tmp_path):
    pytest.importorskip("sklearn")
    script = "import sys; from tests.cli.test_warmup import warm_up_and_use; warm_up_and_use(sys.argv[1])"
    result = run_python("-c", script, tmp_path)
    assert result.returncode == 0, result.stderr
    folder = result.stdout.splitlines()[1].removeprefix("The cache is ready in ").removesuffix(".").split(" and ")[0]
    assert list(Path(folder).glob("*.nbc"))


def test_a_cache_that_cannot_be_written_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    result = run_python("-m", "hornbeam", "warmup", NUMBA_CACHE_DIR=str(tmp_path / "file"))
    assert result.returncode == 1
    assert result.stderr.startswith(f"hornbeam: error: the cache cannot be written to {tmp_path / 'file'}")


def test_a_warm_process_imports_neither_numba_nor_scipy():
    fit = "xgb.train({}, data := xgb.DMatrix(np.eye(9), np.arange(9)), 2).predict(data, pred_contribs=True)"
    script = f"import sys, numpy as np, hornbeam as xgb; {fit}; print({{'numba', 'scipy'}} & set(sys.modules))"
    _, warm = (run_python("-c", script) for _ in range(2))
    assert (warm.stdout, warm.stderr) == ("set()\n", "")
