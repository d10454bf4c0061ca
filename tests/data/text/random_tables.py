"""Random raw tables, whose columns are written in all the ways that Hornbeam reads."""

import numpy as np
import pandas as pd

N_ROWS = 300


def _german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def _dates(form):
    return lambda levels: (
        (pd.Timestamp("2023-01-01") + pd.to_timedelta(levels * 37, "h")).strftime(form).to_numpy(object)
    )


def _each(spell):
    return lambda levels: np.array([spell(level) for level in levels.tolist()], object)


SPELLINGS = {  # each makes a column of whole numbers below 1,000
    "floats": lambda levels: levels / 8,
    "integers": lambda levels: levels,
    "booleans": lambda levels: levels > 500,
    "datetimes": lambda levels: pd.Timestamp("2024-01-01") + pd.to_timedelta(levels * 61_001, "ms"),
    "durations": lambda levels: pd.to_timedelta(levels * 7, "ns"),
    "months": lambda levels: pd.Categorical(levels // 84 + 1),
    "flags": lambda levels: pd.Categorical(levels > 300),
    "sizes": lambda levels: pd.Categorical.from_codes(levels // 334, ["small", "medium", "large"]),
    "towns": _each(lambda level: ["Paris", "Lyon", "Nice", "São Paulo"][level // 250]),
    "whole": _each(str),
    "plain": _each(lambda level: f"{level / 7:.3f}"),
    "grouped": _each(lambda level: f"{level * 1500:,}"),
    "dollars": _each(lambda level: f"${level * 3.25:,.2f}"),
    "german": _each(lambda level: _german(level * 20) if level % 3 else _german(level * 20 + 0.5)),
    "percent": _each(lambda level: f"{level / 10}%"),
    "mileage": _each(lambda level: f"{level / 20} kmpl"),
    "iso": _dates("%Y-%m-%dT%H:%M:%S"),
    "day first": _dates("%d/%m/%Y"),
    "month first": _dates("%m/%d/%y %I:%M %p"),
}


def random_table(seed, n_columns=6):
    """A frame, and a target that depends on every column. Consecutive seeds use all spellings."""
    random = np.random.default_rng(seed)
    names = np.roll(np.random.default_rng(0).permutation(list(SPELLINGS)), -seed * n_columns)[:n_columns].tolist()
    levels = random.integers(0, 1000, (n_columns, N_ROWS))
    frame = pd.DataFrame({name: SPELLINGS[name](own) for name, own in zip(names, levels, strict=True)})
    for name in names:
        if name not in ("integers", "booleans"):
            is_text = not isinstance(frame[name].dtype, pd.CategoricalDtype) and frame[name].dtype.kind in "OT"
            marker = "?" if is_text and random.random() < 0.5 else None
            frame[name] = frame[name].mask(random.random(N_ROWS) < 0.03, marker)
    return frame, levels.sum(axis=0) / 100


def text_table():
    """Columns of text alone, of which one has a value only in the last row, and a target."""
    names = ["towns", "german", "percent", "day first"]
    levels = np.random.default_rng(0).integers(0, 200, (len(names), N_ROWS)) * 5
    frame = pd.DataFrame({name: SPELLINGS[name](own) for name, own in zip(names, levels, strict=True)})
    return frame.assign(late=[None] * (N_ROWS - 1) + ["yes"]), levels.sum(axis=0) / 100
