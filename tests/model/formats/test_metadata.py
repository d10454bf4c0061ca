"""A model's metadata keeps its keys in a file, and is checked at a load."""

import json

import numpy as np
import pytest

import hornbeam
from hornbeam.data.schema import Schema
from hornbeam.model.classes import Classes
from hornbeam.model.formats.files import dumps
from tests.model.formats.examples import load, simple_model, stump

BANDS = {"edges": [0.5], "errors": [[-1.0, 1.0], [-2.0, 2.0]], "limits": [{"label": 0.0, "shares": [0.5, 0.0]}] * 2}
NEW_IDS = {"feature": 1, "includes": [], "known": [3.0, 4.0], **BANDS}
LATER = {"feature": 0, "includes": [1], "date_digits": 8, "last": 2024.5, "horizons": [{"horizon": 1.0, **BANDS}]}
TABLE = {"target": {"name": "sold", "classes": ["no", "yes"], "notation": None}}
CLASSES = {"labels": ["no", "yes"], "type": "<U3"}
EXTRAS = {
    "ceilings": {"1": 7.5},
    "zeros_apart": True,
    "needs_base_margin": True,
    "intervals": {"trees": 1, **BANDS, "keys": [LATER, NEW_IDS]},
    "table": TABLE,
    "classes": CLASSES,
    "estimator": {"num_boost_round": 4, "importance_type": "cover"},
    "from_a_later_version": [1, {"a": None}],
}


def file_with(extras):
    document = json.loads(dumps(simple_model(Schema(2), [stump(0)]), "json"))
    attributes = document["learner"]["attributes"]
    entry = json.loads(attributes["hornbeam"])
    entry["lasting"]["extras"] = extras
    attributes["hornbeam"] = json.dumps(entry)
    return json.dumps(document).encode()


@pytest.mark.parametrize("extras", [{}, {"table": TABLE}, {"classes": CLASSES}, EXTRAS])
def test_a_load_and_a_save_keep_the_same_keys_and_values(extras):
    document = json.loads(dumps(load(file_with(extras)), "json", warn=False))
    assert json.loads(document["learner"]["attributes"]["hornbeam"])["lasting"]["extras"] == extras


@pytest.mark.parametrize("extras", [{"table": TABLE}, {"classes": CLASSES}])
@pytest.mark.parametrize("kind", ["XGBClassifier", "AutoClassifier"])
def test_either_list_of_classes_gives_the_labels(extras, kind):
    classifier = getattr(hornbeam, kind)()
    classifier.load_model(file_with(extras))
    assert classifier.classes_.tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    ("extras", "cause"),
    [
        ({"log_shift": "1"}, "log_shift should be a finite number"),
        ({"log_shift": 10**400}, "log_shift should be a finite number"),
        ({"needs_base_margin": []}, "needs_base_margin should be of type bool"),
        ({"ceilings": {"2": 1.0}}, "a feature in ceilings"),
        ({"estimator": {"num_boost_round": []}}, "num_boost_round should be a number"),
        ({"table": {"target": {"name": "y"}}}, "classes is missing"),
        ({"classes": CLASSES | {"labels": ["a", "b", "c"]}}, "should have 2 classes, and lists 3"),
        ({"classes": CLASSES | {"labels": ["a", 1]}}, "all text or all numbers"),
        ({"classes": CLASSES | {"type": "i8,i8"}}, "unknown type"),
        ({"classes": CLASSES | {"type": "<i8"}}, "not of their type"),
        ({"intervals": BANDS}, "trees is missing"),
        ({"intervals": {"trees": 1, **BANDS, "edges": []}}, "errors for each band"),
        ({"intervals": {"trees": 1, **BANDS, "keys": [NEW_IDS | {"feature": 2}]}}, "not among its features"),
        ({"intervals": {"trees": 1, **BANDS, "keys": [LATER]}}, "includes an unknown one"),
    ],
)
def test_damaged_metadata_is_refused_at_the_load(extras, cause):
    with pytest.raises(ValueError, match=f"the model is damaged: .*{cause}"):
        load(file_with(extras))


@pytest.mark.parametrize("dtype", ["i1", "u8", "f4", "U", "S", "O", "M8[D]", "m8[s]"])
def test_labels_keep_their_type_and_their_positions_through_a_file(dtype):
    labels = np.array([7, 3, 7, 5]).astype(dtype)
    model = simple_model(Schema(2), [stump(0)])
    model.metadata.classes = Classes.fit(labels[:3])
    classes = load(dumps(model, "ubj")).metadata.classes
    np.testing.assert_array_equal(classes.array, labels[[1, 0]], strict=True)
    assert classes.encode(labels).tolist() == [1, 0, 1, -1]
