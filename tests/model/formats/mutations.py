"""Damages model files at random. ``python -m tests.model.formats.mutations COUNT`` tries many."""

import json
import random
import sys
import warnings

import numpy as np

from hornbeam.data.derived.computing import with_derived
from hornbeam.data.table import Table
from hornbeam.model.formats.files import dumps
from hornbeam.model.prediction.predictor import predict_leaves, predict_margins
from hornbeam.runtime.parallel.team import Team
from tests.model.formats.examples import fixture, load, model_with_derived_features, model_with_every_addition

ODD_VALUES = (-1, 0, 1, 2, 7, 2**31 - 1, 2**31, -(2**63), 10**400, 0.5, 1e300, np.nan, None, True, [], {}, [[1]])
ODD_TEXTS = ("", "0", "1", "2", "-1", "99999999999", "c", "\ud800", "[1,2]", "nan")


def sound_files():
    names = [f"{case}.{ending}" for case in ("labels", "vectors", "pruned", "codes") for ending in ("json", "ubj")]
    own = [dumps(model_with_every_addition(), encoding, warn=False) for encoding in ("json", "ubj")]
    derived = [dumps(model_with_derived_features(), encoding) for encoding in ("json", "json", "json", "ubj")]
    older = [fixture("dropout.json", "1.7.6"), fixture("vectors.ubj", "2.1.4")]
    return [*map(fixture, names), *older, *own, *own, *derived]


def mutate_value(value, rng):
    """Replace or remove one thing somewhere inside a parsed file."""
    if isinstance(value, str) and value.startswith('{"format"'):
        return json.dumps(mutate_value(json.loads(value), rng))
    if not isinstance(value, dict | list) or not value or rng.random() < 0.03:
        return rng.choice(ODD_TEXTS if isinstance(value, str) and rng.random() < 0.8 else ODD_VALUES)
    keys = list(value) if isinstance(value, dict) else range(len(value))
    (key,) = rng.choices(keys, [len(str(value[key])) ** 0.5 + 1 for key in keys])
    if rng.random() < 0.03:
        del value[key]
    else:
        value[key] = mutate_value(value[key], rng)
    return value


def mutate(data, rng):
    if data.startswith(b'{"') and rng.random() < 0.9:
        return json.dumps(mutate_value(json.loads(data), rng)).encode()
    at, byte = rng.randrange(len(data)), bytes([rng.choice([0, 1, 2, 127, 128, 255, *b"iUIlLdDSZ[]{}#$"])])
    return data[:at] + rng.choice([byte + data[at + 1 :]] * 7 + [byte + data[at:], data[at + 1 :], b""])


def loads_and_works(data):
    """Whether it loads. If so it must predict too; if not, the error must be Hornbeam's own."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = load(data)
    except ValueError as error:
        if not str(error).startswith(("the model", "expected a model")):
            raise
        return False
    schema, values = model.schema, np.array([[0.0], [np.nan], [-1e30], [1e30]])
    columns = {j: np.array([-1, 0, len(c.labels) - 1, len(c.labels)]) for j, c in schema.categories.items()}
    table = Table(schema, 4, columns, np.broadcast_to(values, (4, schema.n_features)))
    table = with_derived(table, model.derived, model.forest.precise, Team(1))
    assert predict_margins(model.forest, table).shape == (model.forest.n_outputs, 4)
    for tree, leaves in zip(model.forest.trees, predict_leaves(model.forest, table).T, strict=True):
        assert (tree.nodes["left"][leaves] == -1).all()
    return True


def count_loadable(n_files):
    rng, originals = random.Random(n_files), sound_files()
    return sum(loads_and_works(mutate(rng.choice(originals), rng)) for _ in range(n_files))


if __name__ == "__main__":
    sys.stdout.write(f"{count_loadable(int(sys.argv[1]))} loaded and predicted; the others were refused\n")
