"""A seeded look-alike of Kaggle's Amazon Employee Access table: few rows, and only categoricals of many levels."""

import numpy as np
import pandas as pd

from benchmarks.problem import Problem

_ROLE_LEVELS = {"manager": 4_243, "group": 128, "subgroup": 177, "department": 449, "title": 343, "duty": 2_358}
_RESOURCES = 7_518
_FAMILIES = 67
_EMPLOYEES = 9_561


def access_requests(n_rows: int = 32_769) -> Problem:
    """Whether an employee is granted a resource, as about 94% are. A fifth of ``n_rows`` is held out.

    Each employee makes several requests, so the seven columns that describe a role recur together.
    """
    random = np.random.default_rng(7)

    def skewed_codes(n_levels: int, count: int) -> np.ndarray:
        """Every level occurs. Most are rare, and a few are common."""
        shares = 1 / np.arange(3, n_levels + 3)
        drawn = random.choice(n_levels, count - n_levels, p=shares / shares.sum())
        return random.permutation(random.permutation(n_levels)[np.append(np.arange(n_levels), drawn)])

    employees = random.permutation(
        np.append(np.arange(_EMPLOYEES), random.integers(_EMPLOYEES, size=n_rows - _EMPLOYEES))
    )
    codes = {"resource": skewed_codes(_RESOURCES, n_rows)}
    codes |= {name: skewed_codes(n_levels, _EMPLOYEES)[employees] for name, n_levels in _ROLE_LEVELS.items()}
    codes["family"] = codes["title"] % _FAMILIES
    signal = np.sum([0.7 * random.normal(size=column.max() + 1)[column] for column in codes.values()], axis=0)
    labels = 4.2 + signal - signal.mean() + random.logistic(size=n_rows) > 0
    features = pd.DataFrame({name: pd.Categorical(column) for name, column in codes.items()})
    return Problem.split(features, labels, n_classes=2)
