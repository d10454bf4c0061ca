"""Models for the tests of files."""

import zipfile
from pathlib import Path

import numpy as np

from hornbeam.data.inputs.conform import conform
from hornbeam.data.inputs.tables import to_table
from hornbeam.data.schema import Categories, Schema
from hornbeam.model.forest import Forest
from hornbeam.model.formats import files
from hornbeam.model.model import Model
from hornbeam.model.prediction.predictor import predict_margins
from hornbeam.model.tree import NODE, Tree
from tests.model.derived_models import DERIVED, TOWNS

FIXTURES = Path(__file__).with_name("fixtures")
VERSIONS = ("1.7.6", "2.1.4", "3.4.1", "3.5.0")


def fixture(name, version="3.4.1"):
    with zipfile.ZipFile(FIXTURES / f"xgboost-{version}.zip") as archive:
        return archive.read(name)


def fixture_names(version):
    with zipfile.ZipFile(FIXTURES / f"xgboost-{version}.zip") as archive:
        return [name for name in archive.namelist() if not name.endswith(".expected")]


def load(source):
    def intercept_of(model):
        links = {"binary:logistic": lambda p: np.log(p / (1 - p)), "count:poisson": np.log}
        return links.get(model.objective, np.positive)(model.base_score)

    return files.load(source, intercept_of)


def margins(model, data):
    """(rows, outputs)."""
    return predict_margins(model.forest, conform(to_table(data), model.schema)).T


def stump(feature, threshold=0.0, levels=None, missing_left=False, weight=1.0):
    """A tree whose leaves are -1 and a number that tells the feature."""
    nodes = np.zeros(3, NODE)
    nodes["left"], nodes["right"], nodes["cover"] = [1, -1, -1], [2, -1, -1], [3, 1, 2]
    root = nodes[0]
    root["feature"], root["threshold"], root["missing_left"], root["gain"] = feature, threshold, missing_left, 0.25
    sets = np.array([] if levels is None else [sum(1 << level for level in levels)], np.uint32)
    root["categorical"], root["set_words"] = levels is not None, len(sets)
    return Tree(nodes, np.array([[0], [-1], [2.0**feature + 0.1]], np.float32), sets, weight=weight)


def simple_model(schema, trees, **forest_fields):
    forest = Forest(np.array([0.5], np.float32), **forest_fields)
    for tree in trees:
        forest.add_round([tree])
    return Model(
        schema, forest, "reg:squarederror", {"reg_loss_param": {"scale_pos_weight": "1"}}, forest.intercept + 0
    )


def model_with_every_addition():
    """The model in fixtures/hornbeam-1.json, which is never to be written again."""
    categories = {
        2: Categories(np.array(["zebra", "é", "C:\\users", "100%5C", ""], object)),
        3: Categories(np.array([2.5, -0.1, np.inf])),
        4: Categories(np.array([False, True])),
        5: Categories(np.array([900, 7, 40]), coded=True),
        6: Categories(np.array([2**64 - 1, 3], np.uint64)),
    }
    names = ("when", "x[0]", "x_0_", "a<b\\u\x01", "größe", "code", "id")
    schema = Schema(7, names, ("float", "int", *"ccccc"), categories, {0: "datetime"}, missing=-999.0)
    trees = [stump(0, 1_700_000_040.5), stump(1, -np.inf, missing_left=True, weight=0.75), stump(1, np.inf)]
    trees += [stump(2, levels=[1, 2]), stump(3, levels=[2]), stump(4, levels=[0]), stump(5, levels=[0, 1])]
    model = simple_model(schema, trees, offset=np.array([1e9 + 0.1]), precise=frozenset([0]))
    model.base_score = np.array([1e9], np.float32)
    model.attributes = {"note": 'a "quoted" é'}
    model.metadata.parameters = {"eta": 0.1, "seed": 2**63}
    model.metadata.unrecognized = {"classes": ["no", "C:\\users", None]}
    return model


def model_with_derived_features():
    """A stump for each derived feature, and one for the categorical column."""
    schema = Schema(4, ("price", "area", "rooms", "town"), categories={3: Categories(np.array(TOWNS, object))})
    model = simple_model(schema, [stump(3, levels=[1]), *(stump(4 + i, 0.25) for i in range(len(DERIVED)))])
    model.derived = DERIVED
    return model


def facts(model):
    """Everything about a model, in a form that ``==`` compares."""
    forest, categories = model.forest, model.schema.categories.items()
    levels = {j: (c.labels.tolist(), c.labels.dtype, c.coded, c.unknown_is_missing) for j, c in categories}
    trees = [(t.nodes.tolist(), t.values.tobytes(), t.sets.tolist(), t.output, t.weight) for t in forest.trees]
    offset = None if forest.offset is None else forest.offset.tolist()
    return vars(model) | {
        "schema": vars(model.schema) | {"categories": levels, "missing": repr(model.schema.missing)},
        "forest": (forest.intercept.tobytes(), offset, forest.precise, trees, forest.round_starts),
        "base_score": model.base_score.tobytes(),
    }
