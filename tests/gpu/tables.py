import numpy as np
import pandas as pd


def numbers(n_rows=3000, n_features=6, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features)).astype(np.float32)
    y = 2 * X[:, 0] + np.sin(3 * X[:, 1]) * X[:, 2] + random.normal(size=n_rows) / 3
    X[:, 3] = X[:, 3].round()
    X[:, :2][random.random((n_rows, 2)) < 0.1] = np.nan
    return X, y


def mixed(n_rows=5000):
    random = np.random.default_rng(1)
    frame, y = pd.DataFrame(), random.normal(size=n_rows) / 3
    for n_levels, strength in ((2, 0.3), (3, 0.5), (9, 1), (40, 1), (90, 0), (400, 1)):
        codes = random.integers(-(n_levels % 2), n_levels - (n_levels > 3), n_rows)  # some missing, one level unused
        frame[f"levels{n_levels}"] = pd.Categorical.from_codes(codes, [f"l{i}" for i in range(n_levels)])
        y += strength * random.normal(size=n_levels)[codes]
    frame["id"] = 2**40 + random.integers(50, size=n_rows)
    frame["small"] = random.integers(-5, 5, n_rows).astype(np.int8)
    frame["far"] = random.choice([-np.inf, 0.5, 2, np.inf, np.nan], n_rows)
    return frame, y + frame["id"] % 2 + (frame["far"] > 5) + frame["small"] / 4
