"""Small jobs that call every ``@kernel``, with each set of argument types that real jobs pass.

A task declares its types, so the warm-up can compile it without running it. A kernel's types come only from a call.
"""

import warnings
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster
from hornbeam.api.matrix import DMatrix, QuantileDMatrix
from hornbeam.api.training import train
from hornbeam.data.derived.features import TargetStatistic, TimePart
from hornbeam.data.derived.lookup import Lookups
from hornbeam.data.derived.terms import TermIndex, find_terms
from hornbeam.data.derived.times import write_time_part
from hornbeam.data.inputs.tables import to_table

_N_ROWS = 2000
_JOBS: tuple[dict[str, Any], ...] = (
    {},
    {"tree_method": "exact"},
    {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
)


def rehearse() -> None:
    from scipy.sparse import csr_array

    random = np.random.default_rng(0)
    X = random.random((_N_ROWS, 4))
    y = random.random(_N_ROWS)
    weights = 1 + random.random(_N_ROWS)
    with warnings.catch_warnings(action="ignore"):
        QuantileDMatrix(X, y)
        for matrix in DMatrix(X, y, weight=weights), DMatrix(csr_array(X * (X < 0.05)), y):
            for params in _JOBS:
                train(params, matrix, 3).predict(matrix)
            loaded = Booster(model_file=train({}, matrix, 20).save_raw())
            train({"process_type": "update", "updater": "refresh"}, matrix, 1, xgb_model=loaded)
        levels = DMatrix(X // 0.25, y, feature_types=["c"] * 4, enable_categorical=True)
        Booster(model_file=train({}, levels, 2).save_raw("json"))
        keys = X[:2].astype(np.float32)
        Lookups({0: TargetStatistic((0, 1, 2, 3), None, keys, keys[:, 0])})
        TermIndex.of([" a ", " few "]).presence(find_terms(["A few words", "and more"]))
        write_time_part(TimePart("hour", (0,)), to_table(X), np.empty(_N_ROWS, np.float32))
