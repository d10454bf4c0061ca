"""Small models with a derived feature of every kind, made without the Auto recipe."""

from functools import cache

import numpy as np
import pandas as pd

import hornbeam as xgb
from hornbeam.data.derived.computing import with_derived
from hornbeam.data.derived.features import DerivedFeatures, Pair, Projection, Scaling, TargetStatistic
from hornbeam.data.inputs.tables import to_model_table
from hornbeam.runtime.parallel.team import Team

TOWNS = ["Ayr", "Bath", "Ely", "Hull"]
FORMULAS = [
    "price / area",
    "1 scaled(rooms) - 0.5 scaled(price)",
    "mean_target(town)",
    "mean_target(rooms, town)",
]


def statistic(columns, keys, values, output=None):
    keys = np.array(keys, np.float32).reshape(len(values), len(columns))
    return TargetStatistic(columns, output, keys, np.array(values, np.float32))


DERIVED = DerivedFeatures(
    (
        Pair("/", (0, 1)),
        Projection((0, 2), (-0.5, 1.0)),
        statistic((3,), [0, 1, 2, np.nan], [0.5, -1, 0.25, 2]),
        statistic((2, 3), [[1, 0], [2, 1], [3, 1], [4, 2], [1, np.nan]], [1, -1, 1, -1, 0.5]),
    ),
    {0: Scaling(5.0, 0.5), 2: Scaling(-2.5, 0.25)},
)


@cache
def flats():
    """A frame with missing values, and a target that needs every derived feature. Hull has no statistics."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "price": rng.uniform(1, 9, 300).astype("f4"),
            "area": rng.uniform(1, 3, 300).astype("f4"),
            "rooms": rng.integers(1, 5, 300),
            "town": pd.Categorical(rng.choice(TOWNS, 300)),
        }
    )
    frame.loc[::11, "area"] = np.nan
    frame.loc[::13, "town"] = np.nan
    values = np.nan_to_num(tree_inputs(frame).dense[:, 4:])
    return frame, (values / values.std(axis=0)).sum(axis=1)


def as_numbers(frame):
    """An array, with each town's position."""
    return frame.assign(town=frame.town.cat.codes.replace(-1, np.nan)).to_numpy("f4")


def tree_inputs(rows, derived=DERIVED):
    schema = xgb.train({}, xgb.DMatrix(rows, np.arange(len(rows))), 0)._model.schema
    return with_derived(to_model_table(rows, schema), derived, (), Team(1))


def with_derived_features(rows=None, labels=None, rounds=6, derived=DERIVED, **params):
    """A booster. By default it is for ``flats``, and its trees use every derived feature."""
    rows = flats()[0] if rows is None else rows
    labels = flats()[1] if labels is None else labels
    params = {"max_depth": 3, "nthread": 1, "max_cat_threshold": 1} | params
    booster = xgb.train(params, xgb.DMatrix(rows, labels), 0)
    booster._model.forest = xgb.train(params, xgb.DMatrix(tree_inputs(rows, derived), labels), rounds)._model.forest
    booster._model.derived = derived
    return xgb.Booster({"nthread": 1}, model_file=booster.save_raw())
