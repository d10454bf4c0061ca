"""Seeded tables that need no file. A row count is that of the training part."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from benchmarks.problem import Problem

# The level counts of Kaggle's Allstate Claims Severity table, in outline: 116 columns and 1,139 levels.
CLAIMS_LEVELS = (
    *[2] * 72, *[3] * 4, *[4] * 12, 8, 7, 8, 7, 5, 7, 5, 8, 7, 5,
    16, 15, 19, 9, 13, 17, 20, 17, 20, 11, 84, 131, 16, 51, 61, 19, 23, 326,
)  # fmt: skip


def claims_table(n_rows: int = 188_318) -> pd.DataFrame:
    """A look-alike of that table: lopsided categoricals, 14 correlated numbers and a log-normal ``loss``."""
    random = np.random.default_rng(1)
    columns: dict[str, Any] = {}
    effects = []
    for number, n_levels in enumerate(CLAIMS_LEVELS, 1):
        shares = np.arange(1, n_levels + 1) ** -(random.uniform(0.5, 8) if n_levels <= 4 else 1.3)
        codes = random.choice(n_levels, n_rows, p=shares / shares.sum())
        columns[f"cat{number}"] = pd.Categorical.from_codes(codes, [f"L{level}" for level in range(n_levels)])
        if number % 3 == 2:
            effects.append(random.normal(size=n_levels)[codes])
    factors = random.normal(size=(3, n_rows))
    for number in range(1, 15):
        latent = 0.5 * random.normal(size=3) @ factors + 0.6 * random.normal(size=n_rows)
        columns[f"cont{number}"] = np.round(0.5 + 0.5 * np.tanh(latent / 2), 2 + number % 3)
        effects.append(0.3 * np.cos(latent + number))
    columns["loss"] = np.exp(7.7 + 0.6 * _interacting(effects, random) + 0.55 * random.normal(size=n_rows))
    return pd.DataFrame(columns)


def dense(n_rows: int, n_columns: int, missing: float = 0) -> Problem:
    """Two classes from 20 normal columns. The other columns are noise."""
    random = np.random.default_rng(2)
    features = random.standard_normal((n_rows * 5 // 4, n_columns), np.float32)
    informative = random.choice(n_columns, 20, replace=False)
    effects = [np.sin(features[:, j] * random.uniform(0.5, 2) + random.uniform(0, 3)) for j in informative]
    labels = _classes(_interacting(effects, random), random)
    if missing:
        features[random.random(features.shape, np.float32) < missing] = np.nan
    return Problem.split(features, labels, n_classes=2)


def mixed(n_rows: int, n_columns: int) -> Problem:
    """A regression on columns as business tables have them: skewed amounts, counts, flags, scores and gaps."""
    random = np.random.default_rng(4)
    n_rows = n_rows * 5 // 4
    features, common = np.empty((n_rows, n_columns), np.float32), random.normal(size=n_rows)
    effects: list[NDArray[Any]] = []
    for j in range(n_columns):
        latent = 0.5 * common + random.normal(size=n_rows)
        if j % 5 == 0:
            column = np.round(100 * np.exp(latent), 2)
        elif j % 5 == 1:
            column = np.floor(np.exp(latent) * (1 + j % 7))
        elif j % 5 == 2:
            column = latent > random.uniform(0, 2)
        elif j % 5 == 3:
            column = np.where(random.random(n_rows) < 0.2, np.nan, latent)
        else:
            column = np.where(latent > 0.5, latent, 0)
        features[:, j] = column
        if len(effects) < 16:
            effects.append(np.tanh(latent * random.uniform(0.5, 2) + random.normal()).astype(np.float32))
    return Problem.split(features, _interacting(effects, random) + 0.5 * random.normal(size=n_rows), n_classes=0)


def classes(n_rows: int, n_columns: int, n_classes: int) -> Problem:
    """Overlapping classes of three clusters each, measured in whole numbers from 0 to 15."""
    random = np.random.default_rng(5)
    cluster = random.integers(3 * n_classes, size=n_rows * 5 // 4)
    centres = random.normal(7.5, 1.8, (3 * n_classes, n_columns))
    features = np.rint(centres[cluster] + random.normal(0, 1.6, (len(cluster), n_columns))).clip(0, 15)
    return Problem.split(features.astype(np.float32), cluster % n_classes, n_classes)


def many_levels(n_rows: int) -> Problem:
    """Two classes from categoricals like a click log's, of 30 to 20,000 levels, and four numbers."""
    random = np.random.default_rng(6)
    n_rows = n_rows * 5 // 4
    columns: dict[str, Any] = {f"x{j}": random.standard_normal(n_rows, np.float32) for j in range(4)}
    effects = [np.sin(column) for column in columns.values()]
    for n_levels in (30, 200, 1_000, 5_000, 20_000):
        shares = 1 / np.arange(3, n_levels + 3)
        codes = random.permutation(n_levels)[random.choice(n_levels, n_rows, p=shares / shares.sum())]
        columns[f"c{n_levels}"] = pd.Categorical.from_codes(codes, [f"L{level}" for level in range(n_levels)])
        effects.append(0.5 * random.normal(size=n_levels)[codes])
    return Problem.split(pd.DataFrame(columns), _classes(_interacting(effects, random), random), n_classes=2)


def sparse(n_rows: int, n_columns: int, entries_per_row: int = 50) -> Problem:
    """Two classes from a matrix like weighted word counts: a few columns are common and most are rare."""
    random = np.random.default_rng(3)
    n_rows = n_rows * 5 // 4
    shares = 1 / np.arange(10, n_columns + 10)
    columns = random.choice(n_columns, n_rows * entries_per_row, p=shares / shares.sum()).astype(np.int32)
    values = random.lognormal(0, 0.5, len(columns)).astype(np.float32)
    starts = np.arange(n_rows + 1, dtype=np.int32) * entries_per_row
    features = scipy.sparse.csr_matrix((values, columns, starts), shape=(n_rows, n_columns))
    features.sum_duplicates()
    effects = [features @ (random.normal(size=n_columns) * (random.random(n_columns) < 0.03)) for _ in range(4)]
    return Problem.split(features, _classes(_interacting(effects, random), random), n_classes=2)


def bag_of_words(n_rows: int, n_columns: int, words_per_row: int = 30) -> Problem:
    """Two classes from a matrix of ones, which say that a text has a word. The words follow Zipf's law."""
    random = np.random.default_rng(7)
    n_rows = n_rows * 5 // 4
    shares = 1 / np.arange(1, n_columns + 1)
    draws = random.choice(random.permutation(n_columns), (n_rows, 3 * words_per_row), p=shares / shares.sum())
    columns = np.array([list(dict.fromkeys(row))[:words_per_row] for row in draws.tolist()], np.int32)
    columns.sort(axis=1)
    starts = np.arange(n_rows + 1, dtype=np.int32) * words_per_row
    ones = np.ones(columns.size, np.float32)
    features = scipy.sparse.csr_matrix((ones, columns.ravel(), starts), shape=(n_rows, n_columns))
    effects = [features @ (random.normal(size=n_columns) * (random.random(n_columns) < 0.05)) for _ in range(4)]
    return Problem.split(features, _classes(_interacting(effects, random), random), n_classes=2)


def _interacting(effects: list[NDArray[Any]], random: np.random.Generator) -> NDArray[Any]:
    """The sum of the effects and of some of their products, standardised."""
    centred = [effect - effect.mean() for effect in effects]
    partners = random.permutation(len(centred))
    signal = np.sum([effect * (1 + centred[i]) for effect, i in zip(centred, partners, strict=True)], axis=0)
    standardised: NDArray[Any] = (signal - signal.mean()) / signal.std()
    return standardised


def _classes(signal: NDArray[Any], random: np.random.Generator) -> NDArray[np.bool_]:
    return np.asarray(2.5 * signal + random.logistic(size=len(signal)) > 0)


def queries(n_queries: int, n_features: int) -> tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.int64]]:
    """Features, grades from 0 to 4, and the sizes of queries that have 20 to 180 results."""
    random = np.random.default_rng(0)
    sizes = random.integers(20, 181, n_queries)
    features = random.standard_normal((sizes.sum(), n_features), np.float32)
    merit = features[:, :8].sum(axis=1) / 3 + features[:, 8] * features[:, 9] + random.normal(size=len(features))
    return features, np.digitize(merit, [0, 1.5, 2.8, 3.8]), sizes
