"""Seeded random problems whose features have few enough values that every library's bins coincide."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse

from tests.oracle import is_3_5


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    params: dict
    levels: dict = field(default_factory=dict)
    """The number of levels of each categorical feature."""

    sparse: bool = False
    """Whether libraries get a sparse matrix, which leaves out the missing values."""

    def data(self):
        return scipy.sparse.csr_matrix(np.nan_to_num(self.X)) if self.sparse else self.X

    def matrix(self, library):
        types = ["c" if j in self.levels else "q" for j in range(self.X.shape[1])]
        missing = 0.0 if self.sparse else np.nan
        return library.DMatrix(self.data(), self.y, weight=self.weights, feature_types=types, missing=missing)

    def comparable_with(self, xgboost):
        """XGBoost 3.5 sorts levels by weights without penalties or bounds, so its sets agree only if there are none."""
        if not is_3_5(xgboost) or max(self.levels.values(), default=0) < self.params["max_cat_to_onehot"]:
            return self
        params = {"max_cat_threshold": 1000} | self.params  # rare levels then tie, and a limit would fall among them
        return replace(self, params=params | {"reg_lambda": 0, "reg_alpha": 0, "max_delta_step": 0})

    def train(self, library, rounds=3, **params):
        return library.train(self.params | params, self.matrix(library), rounds)


def make_problem(seed, values=(2, 3, 7, 20, 90, 250), levels=(), missing=None, n_rows=None, sparse=False, **params):
    """The seed also chooses the objective, the size, and whether there are weights and missing values."""
    random = np.random.default_rng(seed)
    n_rows = n_rows or (700, 3000, 6000)[seed % 3]
    columns, signal = [], np.zeros(n_rows)
    for count in values:
        grid = np.sort(random.normal(size=count))
        columns.append(grid[random.permutation(n_rows) % count])
        signal += np.sin(2 * columns[-1] + random.normal()) * (1 + 0.5 * np.tanh(signal))
    for count in levels:
        columns.append(random.permutation(n_rows) % count)
        signal += random.normal(size=count)[columns[-1]]
    X = np.column_stack(columns).astype(np.float32)
    shares = random.choice([0, 0.05, 0.3], X.shape[1]) * (seed % 5 < 3) if missing is None else missing
    gaps = random.random(X.shape) < shares
    X[gaps] = np.nan
    signal += gaps @ random.normal(size=X.shape[1])
    y = (signal - signal.mean()) / signal.std() + 0.5 * random.normal(size=n_rows)
    objective = ("reg:squarederror", "binary:logistic")[seed % 2]
    y = y > 0 if seed % 2 else y
    weights = random.uniform(0.2, 3, n_rows).astype(np.float32) if seed % 4 < 2 else None
    params = {"objective": objective, "base_score": 0.5, "max_depth": 4, "min_child_weight": 3} | params
    params.setdefault("max_cat_to_onehot", 4)
    return Problem(X, y.astype(np.float32), weights, params, dict(enumerate(levels, len(values))), sparse)


def mixed_table(n_rows, seed=0):
    """A sparse matrix that needs every storage, its feature types and a target. Train it with ``max_bin=600``."""
    random = np.random.default_rng(seed)
    few = [random.integers(0, count, n_rows) for count in (2, 2, 2, 3, 3, 5, 6, 11, 17, 18, *[130] * 35, 255, 256, 257)]
    rare = [random.normal(size=n_rows) * (random.random(n_rows) < 0.04) for _ in range(8)]
    levels = [random.integers(0, count, n_rows) for count in (3, 40, 300)]
    X = np.column_stack([*few, random.normal(size=n_rows), *rare, *levels]).astype(np.float32)
    y = X[:, 0] + X[:, 4] * np.sin(X[:, len(few)]) + 3 * sum(rare[:3]) + np.cos(levels[1]) + np.sin(levels[2])
    X[(random.random(X.shape) < 0.03) & (np.arange(X.shape[1]) % 3 == 0)] = np.nan
    types = ["q"] * (X.shape[1] - 3) + ["c"] * 3
    return scipy.sparse.csr_array(X), types, y + 0.3 * random.normal(size=n_rows)


VARIED = {
    "default": {},
    "gamma": {"gamma": 4},
    "lambda": {"reg_lambda": 40},
    "no penalty": {"reg_lambda": 0},
    "alpha": {"reg_alpha": 3},
    "min_child_weight": {"min_child_weight": 35},
    "max_delta_step": {"max_delta_step": 0.7},
    "all penalties": {"gamma": 1, "reg_lambda": 5, "reg_alpha": 1, "max_delta_step": 1.2, "learning_rate": 0.8},
    "max_leaves": {"max_leaves": 11, "max_depth": 6},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 14, "max_depth": 0},
    "lossguide to a depth": {"grow_policy": "lossguide", "max_depth": 3},
    "no depth limit": {"max_depth": 0, "min_child_weight": 25, "n_rows": 1500},
    "one-hot": {"levels": (2, 3)},
    "one-hot of hundreds": {"levels": (12, 300), "max_cat_to_onehot": 1000},
    "sets": {"levels": (4, 9, 40)},
    "sets with penalties": {"levels": (6, 30), "reg_lambda": 10, "gamma": 2},
    "short sets": {"levels": (25,), "max_cat_threshold": 5},
    "sets with alpha": {"levels": (60,), "reg_alpha": 2},
    # With a base_score of 0.5, some levels would weigh exactly zero and tie with the empty ones.
    "sets of hundreds": {"levels": (150, 400), "n_rows": 6000, "max_depth": 3, "base_score": 0.47},
    "sparse": {"sparse": True, "missing": [0.3, 0.92, 0.92, 0.5, 0.95, 0.9]},
    "many bins": {"values": (3, 256, 257, 600), "max_bin": 1024},
}
