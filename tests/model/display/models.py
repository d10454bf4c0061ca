"""Models for the tests of dumps, plots and displays."""

from functools import cache

import numpy as np
import pandas as pd

import hornbeam as xgb
from hornbeam.data.schema import Schema
from hornbeam.model.formats import files
from hornbeam.model.tree import NODE, Tree
from tests.model.formats.examples import simple_model

AWKWARD = ['say "hi"', "<img src=x>", r"$\frac$", "C:\\new\\", "two\nlines", "\x1b[31mred\x9b", "a&amp;b", "größe"]


@cache
def table():
    """Columns of every type, with missing values, and a target that needs them all."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=600).astype("f4"),
            "rooms": rng.integers(9, size=600),
            "lift": rng.random(600) < 0.4,
            "town": pd.Categorical(rng.choice(["Ely", "Bath", "York", "Hull", "Ayr", "Rye"], 600)),
        }
    )
    target = frame["size"] + frame.rooms / 2 + 3 * frame.lift + 4 * frame.town.isin(["Bath", "York"])
    frame.loc[::7, "size"] = np.nan
    return frame, target.to_numpy()


def trained(rounds=3, **params):
    return xgb.train(params, xgb.DMatrix(*table()), rounds)


def awkward():
    """A tree for each awkward name, and then one that tells each awkward label from three plain ones."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(600, len(AWKWARD))).astype("f4"), columns=AWKWARD)
    frame["label"] = pd.Categorical(rng.choice([*AWKWARD, *"abcdefghijkl"], 600))
    booster = xgb.Booster({"max_depth": 1, "eta": 1, "max_cat_to_onehot": 1})
    for target in [*(frame[name] for name in AWKWARD), frame.label.isin(AWKWARD)]:
        booster.update(xgb.DMatrix(frame, _plus(booster, frame, target)))
    return booster.reset()


def _plus(booster, frame, target):
    return target + (booster.inplace_predict(frame) if booster.num_boosted_rounds() else 0)


def of_trees(schema, trees, **forest_fields):
    return xgb.Booster(model_file=files.dumps(simple_model(schema, trees, **forest_fields), "ubj", warn=False))


def chain(depth):
    """One tree in which every split has a leaf on its left."""
    nodes, splits = np.zeros(2 * depth + 1, NODE), 2 * np.arange(depth)
    nodes["left"] = nodes["right"] = -1
    nodes["left"][splits], nodes["right"][splits], nodes["threshold"][splits] = splits + 1, splits + 2, splits
    nodes["gain"][splits], nodes["cover"] = 1, 1
    values = np.arange(len(nodes), dtype=np.float32)[:, None]
    return of_trees(Schema(1), [Tree(nodes, values, np.empty(0, np.uint32))])
