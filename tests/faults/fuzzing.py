"""Loads damaged files through the public interface, and gives what loads a random half of its uses.

    NUMBA_BOUNDSCHECK=1 python -m tests.faults.fuzzing {models,matrices} FIRST_SEED COUNT

A seed names one file. A use may end in a ValueError that Hornbeam raised itself, and in nothing else.
"""

import json
import random
import re
import resource
import signal
import sys
import traceback
import warnings
import zipfile
from collections import Counter
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse

import hornbeam as xgb
from hornbeam.data.derived.computing import with_derived
from hornbeam.data.inputs.tables import to_model_table
from hornbeam.data.reader import TableReader
from hornbeam.learner.params.table import READERS
from hornbeam.model.prediction.masks import MaskPlan
from hornbeam.model.prediction.predictor import predict_margins, predictor_for
from hornbeam.runtime.parallel.team import Team
from tests.model.formats.mutations import ODD_TEXTS, ODD_VALUES, mutate, mutate_value, sound_files

MOST_BYTES, MOST_SECONDS = 4 << 30, 5
N_ROWS = 24
TRAINED = (
    {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
    {"objective": "reg:expectileerror", "expectile_alpha": [0.3]},
    {"objective": "reg:tweedie", "monotone_constraints": "(1,0,0)", "interaction_constraints": "[[0,1]]"},
    {"objective": "reg:pseudohubererror", "num_parallel_tree": 2},
    {"objective": "survival:aft"},
    {"objective": "survival:cox"},
    {"objective": "rank:ndcg", "lambdarank_unbiased": True},
    {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
    {"target_transform": "log", "target_shift": 1},
    {"booster": "dart", "rate_drop": 0.5, "one_drop": True},
)


def labelled(features, objective, n_columns=1):
    label = np.arange(N_ROWS) % 2 + (not objective.startswith(("binary", "multi", "reg:logistic")))
    fields = {"label": np.tile(label[:, None], n_columns)}
    if objective == "survival:aft":
        fields = {"label_lower_bound": label, "label_upper_bound": label + 1}
    return xgb.DMatrix(features, **fields, group=[10, N_ROWS - 10] if objective.startswith("rank") else None)


@cache
def sound_models():
    features = np.random.default_rng(0).normal(size=(N_ROWS, 3)) + np.arange(N_ROWS)[:, None] % 2
    features[:, 2] += 1e10
    boosters = [
        xgb.train(params | {"max_depth": 2, "min_child_weight": 0}, labelled(features, params.get("objective", "")), 2)
        for params in TRAINED
    ]
    return sound_files() + [bytes(booster.save_raw(form)) for booster in boosters for form in ("json", "json", "ubj")]


def with_odd_parameter(data, rng):
    document = json.loads(data)
    attributes = document["learner"]["attributes"]
    entry = json.loads(attributes["hornbeam"])
    entry["exact"]["extras"]["parameters"][rng.choice(list(READERS))] = rng.choice(ODD_VALUES + ODD_TEXTS)
    attributes["hornbeam"] = json.dumps(entry)
    return json.dumps(document).encode()


def damaged_model(rng):
    data = rng.choice(sound_models())
    if data.startswith(b'{"') and b'"hornbeam"' in data and rng.random() < 0.2:
        return with_odd_parameter(data, rng)
    return mutate(data, rng)


def features_for(schema):
    """Each feature's ordinary, missing and extreme values, in the container that the model wants."""
    values = np.random.default_rng(0).normal(size=(N_ROWS, schema.n_features))
    values[:3] = [[np.nan], [-1e30], [1e30]]
    for j, levels in schema.categories.items():
        values[:, j] = np.resize(np.append(levels.labels, 999), N_ROWS) if levels.coded else np.nan
    named = {j: levels.labels for j, levels in schema.categories.items() if not levels.coded}
    if not named and not schema.names:
        return values
    columns = dict(enumerate(values.T))
    columns |= {j: pd.Categorical.from_codes(np.arange(N_ROWS) % (len(v) + 1) - 1, v) for j, v in named.items()}
    return pd.DataFrame(dict(zip(schema.names or columns, columns.values(), strict=True)))


def check_routes_agree(booster, features):
    """A single row, walking and masks give the same margins. The choice would never be masks for so few rows."""
    forest, threads = booster._model.forest, Team(1)
    walked = booster.inplace_predict(features, predict_type="margin")
    alone = booster.inplace_predict(features[3:4], predict_type="margin")
    assert np.array_equal(alone, walked[3:4], equal_nan=True)

    def by_masks(forest, rounds, table, nthread, **results):
        flat = (predictor := predictor_for(forest)).flat
        reader = TableReader(table, flat.features, flat.ranks)
        predictor.block_predictor(MaskPlan(flat, threads), reader, 1, **results).predict(reader.n_rows, threads)

    if forest.trees:
        table = to_model_table(features, booster._model.schema)
        table = with_derived(table, booster._model.derived, forest.precise, threads)
        masked = predict_margins(forest, table, run=by_masks)
        assert np.array_equal(masked.T.reshape(walked.shape), walked, equal_nan=True)


def uses_of_model(booster, rng):
    form = rng.choice(["text", "json", "dot"])
    yield lambda: booster.get_dump(with_stats=True, dump_format=form)
    yield lambda: booster.get_score(importance_type="gain")
    yield rng.choice([booster.save_config, booster._repr_html_, booster.trees_to_dataframe])
    yield lambda: xgb.Booster(model_file=booster.save_raw(rng.choice(["json", "ubj"])))
    model = booster._model
    if not 0 < model.schema.n_features <= 1000:
        return
    features = features_for(model.schema)
    n_columns = 1 if model.n_classes or "ileerror" in model.objective else model.forest.n_outputs
    matrix = cache(lambda: labelled(features, model.objective, n_columns))
    yield lambda: check_routes_agree(booster, features)
    yield lambda: booster.predict(matrix())
    yield lambda: booster.predict(matrix(), pred_leaf=True, strict_shape=True)
    yield lambda: booster.predict(matrix(), pred_contribs=True, approx_contribs=rng.random() < 0.5)
    yield lambda: booster.predict(matrix(), pred_interactions=True)
    yield lambda: xgb.train({"nthread": 1}, matrix(), 1, xgb_model=booster).eval(matrix())


def try_model(rng, attempt):
    data = damaged_model(rng)
    booster = attempt(lambda: xgb.Booster({"nthread": 1}, model_file=data))
    for use in uses_of_model(booster, rng) if booster else ():
        if rng.random() < 0.5:
            attempt(use)
    return booster is not None


@cache
def sound_matrices():
    values = np.random.default_rng(0).normal(size=(N_ROWS, 3))
    frame = pd.DataFrame({"x": values[:, 0], "level": list("abc") * (N_ROWS // 3), "id": np.arange(N_ROWS) + 2**40})
    with TemporaryDirectory() as folder:
        files = []
        for features in values, scipy.sparse.csr_array(values * (values > 0)), frame:
            labelled(features, "rank").save_binary(path := Path(folder, "matrix"))
            files.append(path.read_bytes())
        return files


def damaged_matrix(rng):
    """Most damage is done inside the archive, whose checksums would stop it."""
    data, content = rng.choice(sound_matrices()), BytesIO()
    if rng.random() < 0.2:
        return mutate(data, rng)
    with zipfile.ZipFile(BytesIO(data)) as source, zipfile.ZipFile(content, "w") as target:
        chosen = rng.choice(source.namelist() + ["header.npy"] * 3)
        for name in source.namelist():
            part = source.read(name)
            if name == chosen == "header.npy":
                text = json.dumps(mutate_value(json.loads(np.load(BytesIO(part)).tobytes()), rng))
                np.save(saved := BytesIO(), np.frombuffer(text.encode(), np.uint8))
                part = saved.getvalue()
            elif name == chosen:
                longer = part.replace(b"(", b"(9999999999", 1).replace(b" " * 10 + b"\n", b"\n", 1)
                part = longer if rng.random() < 0.05 else mutate(part, rng)
            target.writestr(name, part)
    return content.getvalue()


def try_matrix(rng, attempt):
    with TemporaryDirectory() as folder:
        Path(folder, "matrix").write_bytes(damaged_matrix(rng))
        matrix = attempt(lambda: xgb.DMatrix(Path(folder, "matrix")))
    if matrix is not None and matrix.num_col() <= 1000:
        attempt(lambda: xgb.Booster(model_file=xgb.train({"nthread": 1}, matrix, 1).save_raw()).predict(matrix))
    return matrix is not None


def is_own_refusal(error):
    """NumPy's ValueErrors, such as those of shapes, name no cause that a user could act on."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    return isinstance(error, ValueError) and "hornbeam" in Path(last.filename).parts and last.line.startswith("raise")


def fuzz(kind, seeds, before_each=lambda: None):
    """Counts of what happened, and a seed for each place where something went wrong."""
    counts, findings = Counter(), {}

    def attempt(use):
        counts["calls"] += 1
        try:
            return use()
        except Exception as error:  # noqa: BLE001
            counts["refusals" if is_own_refusal(error) else "failures"] += 1
            if not is_own_refusal(error):
                frames = traceback.extract_tb(error.__traceback__)
                last = [frame for frame in frames if re.search("hornbeam|fuzzing", frame.filename)][-1]
                findings.setdefault(
                    (Path(last.filename).name, last.lineno, type(error)), f"seed {seed}: {error!s:.200}"
                )

    with warnings.catch_warnings(action="ignore"), pd.option_context("future.infer_string", False):
        for seed in seeds:
            before_each()
            counts["files"] += 1
            counts["loaded"] += {"models": try_model, "matrices": try_matrix}[kind](random.Random(seed), attempt)
    return counts, findings


def main(kind, first, count):
    def give_up(number, frame):
        raise TimeoutError(f"over {MOST_SECONDS} seconds")

    fuzz(kind, range(100))  # compiling is off the clock
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, give_up)
    seeds = range(int(first), int(first) + int(count))
    counts, findings = fuzz(kind, seeds, lambda: signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS))
    sys.stdout.write("".join(f"{place} {what}\n" for place, what in findings.items()) + f"{dict(counts)}\n")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
