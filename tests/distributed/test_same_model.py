"""Workers train the model, and report the scores, of one machine that holds all their rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hornbeam
from hornbeam import collective
from hornbeam.data.binning import binner
from tests.distributed.jobs import coarse_table, results, share

pytestmark = pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")

N = 6000
X, SIGNAL = coarse_table(N)
WEIGHT = np.random.default_rng(1).integers(0, 4, N) / 3
BINARY, POSITIVE = SIGNAL > 1, np.exp(SIGNAL / 2)
CLASSES = np.where(np.arange(N) >= N - 300, 3, np.digitize(SIGNAL, [-1, 1]))
GRADES, QID = np.digitize(SIGNAL, [0, 1, 2]), np.arange(N) // 15
LOPSIDED = (0, 0, 15, 4515, N)


def compare(params, bounds=LOPSIDED, data=X, rounds=4, tolerance=1e-9, options=None, **fields):
    def run(matrix, threads):
        log = {}
        settings = {"max_depth": 4, "nthread": threads} | params
        given = {"evals_result": log, "verbose_eval": False} | (options or {})
        return hornbeam.train(settings, matrix, rounds, [(matrix, "own")], **given), log["own"]

    alone, scores = run(hornbeam.DMatrix(data, **fields), 1)
    found = results(len(bounds) - 1, lambda rank: run(share(bounds, rank, data, **fields), 1 + rank % 2))
    assert len(alone._model.forest.trees[-1].nodes) > 1
    for booster, shared_scores in found:
        assert booster.save_raw("json") == alone.save_raw("json")
        assert shared_scores == found[0][1]
        assert shared_scores == {name: pytest.approx(values, rel=tolerance) for name, values in scores.items()}
    return alone


@pytest.mark.parametrize("bounds", [(0, N), (0, 3000, N), (0, N, N, N), (0, 1, 2, 3, 4, N), LOPSIDED])
def test_any_partition(bounds):
    compare({"objective": "binary:logistic", "eval_metric": ["logloss", "error"]}, bounds, label=BINARY)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"objective": "reg:squarederror"}, SIGNAL),
        ({"objective": "reg:squarederror"}, np.stack([SIGNAL, POSITIVE], axis=1)),
        ({"objective": "reg:squaredlogerror"}, 100 * POSITIVE),
        ({"objective": "reg:squaredlog1perror"}, 100 * POSITIVE),
        ({"objective": "reg:normal"}, 100 * SIGNAL),
        ({"objective": "reg:normal", "multi_strategy": "multi_output_tree"}, 100 * SIGNAL),
        ({"objective": "reg:absoluteerror"}, SIGNAL),
        ({"objective": "reg:pseudohubererror"}, 100 * SIGNAL),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, SIGNAL),
        ({"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.7]}, SIGNAL),
        ({"target_transform": "log"}, POSITIVE),
        ({"objective": "reg:absoluteerror", "target_transform": "log"}, POSITIVE),
        ({"objective": "count:poisson"}, np.floor(POSITIVE)),
        ({"objective": "reg:tweedie"}, POSITIVE / 1e6),
        ({"objective": "binary:hinge"}, BINARY),
        ({"objective": "binary:logistic", "scale_pos_weight": 3}, np.arange(N) >= 4515),
        ({"objective": "multi:softprob", "num_class": 4}, CLASSES),
    ],
)
def test_objectives(params, label, weighted):
    compare(params, label=label, **({"weight": WEIGHT} if weighted else {}))


@pytest.mark.parametrize("way", [{}, {"monotone_constraints": "(1,0,0,0,0,0)", "subsample": 0.5, "rate_drop": 0.3}])
def test_leaves_are_refitted_to_a_distant_minority_on_one_worker(way):
    flag = np.arange(N) >= N - 200
    data, label = np.column_stack([flag, X[:, 1:]]), SIGNAL + 1000 * flag
    booster = compare({"objective": "reg:absoluteerror"} | way, data=data, rounds=12, label=label, weight=WEIGHT)
    assert np.median(booster.inplace_predict(data[flag])) > 800


def test_two_valued_features_are_rotated_alike():
    compare({"objective": "reg:absoluteerror", "max_depth": 2}, data=1.0 * (X > 0), rounds=30, label=SIGNAL)


def test_labels_far_from_zero_share_one_offset():
    assert compare({}, label=1e5 + SIGNAL)._model.forest.offset is not None


def test_survival_times():
    upper = np.where(np.arange(N) < 4515, np.inf, POSITIVE)
    compare({"objective": "survival:aft"}, label_lower_bound=POSITIVE, label_upper_bound=upper)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "rank:ndcg", "eval_metric": ["ndcg@5", "auc"]},
        {"objective": "rank:pairwise", "lambdarank_pair_method": "mean"},
        {"objective": "rank:ndcg", "lambdarank_unbiased": True},
    ],
)
def test_ranking_by_whole_groups(params):
    compare(params, label=GRADES, qid=QID, weight=1 + QID % 3)


@pytest.mark.parametrize("ids", [np.char.zfill(QID.astype(str), 4), 2**63 + QID.astype("u8")], ids=["text", "long"])
def test_workers_tell_their_queries_apart_by_the_ids_themselves(ids):
    compare({"objective": "rank:ndcg"}, label=GRADES, qid=ids)


@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.5, "colsample_bynode": 0.5},
        {"subsample": 0.3, "sampling_method": "gradient_based"},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 20},
        {"max_depth": 11, "monotone_constraints": "(1,0,0,0,0,0)"},
        {"booster": "dart", "rate_drop": 0.5, "num_parallel_tree": 2},
        {"extra_trees": True},
    ],
)
def test_ways_of_growing(params):
    compare(params, label=SIGNAL, base_margin=WEIGHT)


@pytest.mark.parametrize(
    "way", [{"multi_projection_ratio": 0.7}, {"sampling_method": "gradient_based"}, {"extra_trees": True}], ids=str
)
def test_ways_of_growing_vector_leaves(way):
    params = {"multi_strategy": "multi_output_tree", "subsample": 0.5} | way
    compare(params, label=np.column_stack([SIGNAL, POSITIVE, BINARY]))


def test_a_tree_of_thousands_of_nodes():
    assert len(compare({"max_depth": 0, "reg_lambda": 0}, rounds=2, label=SIGNAL)._model.forest.trees[0].nodes) > 5000


def test_many_rows_and_few():
    for n_rows in (300, 300_000):
        data, label = coarse_table(n_rows)
        compare({}, (0, n_rows // 3, n_rows), data, 2, label=label)


def test_a_sparse_table():
    data = np.nan_to_num(X) * (np.random.default_rng(2).random(X.shape) < [1, 0.5, 0.1, 0.05, 0.01, 0.1])
    data[:15], data[-5:, 1] = np.nan_to_num(X[:15]), np.nan
    compare({}, data=sparse.csr_array(data), label=SIGNAL)


def frame():
    town = np.where(CLASSES == 3, "Aachen", np.array(list("vwxyzu"))[GRADES + 2 * (np.arange(N) % 2)]).astype(object)
    town[:15] = None
    return pd.DataFrame({"town": town, "x": X[:, 0], "time": 1.7e12 + np.arange(N) // 30})


def test_a_level_on_one_worker_and_a_float64_column():
    model = compare({}, data=frame(), label=SIGNAL + 3 * (CLASSES == 3) + np.arange(N) / 1000)._model
    assert model.schema.categories[0].labels[0] == "Aachen"
    assert model.forest.precise


VECTORS = {"multi_strategy": "multi_output_tree"}
TALL = 80_000
PLACES = {  # the workers' rows, and which workers keep theirs on disk. 70,000 rows are three pages
    "pages": ((0, TALL), {0}),
    "workers": ((0, 0, 15, 70_015, TALL), set()),
    "pages on workers": ((0, 0, 70_000, 70_015, 75_000, TALL), {1, 2, 3}),
}


class InBatches(hornbeam.DataIter):
    def __init__(self, rows, folder, fields):
        super().__init__(folder)
        self.batches = [slice(start, min(start + 25_000, rows.stop)) for start in rows[::25_000]]
        self.fields = fields

    def reset(self):
        self.waiting = iter(self.batches)

    def next(self, input_data):
        rows = next(self.waiting, None)
        if rows is not None:
            input_data(**{name: values[rows] for name, values in self.fields.items()})
        return rows is not None


def tall_fields(kind):
    """A table with missing values, and two labels that depend on it. ``kind`` adds to it or changes it."""
    data, signal = coarse_table(TALL)
    random = np.random.default_rng(4)
    town = random.integers(0, 12, TALL)
    town[-50:] = 12
    fields = {"data": data, "label": np.column_stack([signal + town % 3, np.exp(signal / 2) - town % 4])}
    if kind == "levels":
        fields["data"] = pd.DataFrame(data).add_prefix("x").assign(town=np.array(list("bcdefghijklma"))[town])
    elif kind == "sparse":
        is_stored = random.random(data.shape) < [1, 0.5, 0.1, 0.05, 0.01, 0.1]
        fields["data"] = sparse.csr_array(np.nan_to_num(data) * is_stored)
    elif kind == "weights":
        fields["weight"] = random.integers(0, 4, TALL) / 3
    elif kind == "uneven weights":  # their sums need the unpacked form
        fields["weight"] = np.where(np.arange(TALL) % 1000, 1.0, 2.0**20)
    elif kind == "classes":
        fields["label"] = np.digitize(signal, [-1, 1])
    return fields


@pytest.mark.parametrize(
    ("place", "leaves"),
    [("pages", VECTORS), ("workers", VECTORS), ("pages on workers", VECTORS), ("pages on workers", {})],
    ids=["vectors on pages", "vectors on workers", "vectors on pages on workers", "pages on workers"],
)
@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("classes", {"objective": "multi:softprob", "num_class": 3}),
        ("weights", {"subsample": 0.5, "colsample_bynode": 0.7}),
        ("uneven weights", {"monotone_constraints": "(1,0,0,0,0,0)"}),
        ("levels", {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 12}),
        ("sparse", {"max_depth": 11}),
        ("weights", {"objective": "reg:absoluteerror"}),
    ],
    ids=["classes", "sampled", "monotone", "levels", "sparse and deep", "refitted"],
)
def test_pages_workers_and_vector_leaves_combine(place, leaves, kind, params, tmp_path, monkeypatch):
    def run(matrix, threads):
        return hornbeam.train({"max_depth": 4, "nthread": threads} | leaves | params, matrix, 3)

    def work(rank):
        rows = range(bounds[rank], bounds[rank + 1])
        on_disk = rank in ranks_on_disk
        source = InBatches(rows, str(tmp_path), fields)
        return run(hornbeam.ExtMemQuantileDMatrix(source) if on_disk else share(bounds, rank, **fields), 1 + rank % 2)

    monkeypatch.setattr(binner, "PAGE_BYTES", 1)
    fields = tall_fields(kind)
    bounds, ranks_on_disk = PLACES[place]
    alone = run(hornbeam.DMatrix(**fields), 1)
    trees = alone._model.forest.trees
    assert len(trees[-1].nodes) > 15
    assert (trees[-1].values.shape[1] > 1) == bool(leaves)
    assert any(tree.nodes["categorical"].any() for tree in trees) == (kind == "levels")
    for booster in results(len(bounds) - 1, work):
        assert booster.save_raw("json") == alone.save_raw("json")


def test_pages_on_workers_train_on_with_new_levels_and_a_custom_metric(tmp_path):
    def distance(predictions, matrix):
        return "distance", np.abs(predictions - matrix.get_label()).mean()

    def run(matrix):
        log = {}
        options = {"xgb_model": earlier, "custom_metric": distance, "evals_result": log, "verbose_eval": False}
        return hornbeam.train({}, matrix, 2, [(matrix, "own")], **options).save_raw("json"), log["own"]["distance"]

    def work(rank):
        rows = range(bounds[rank], bounds[rank + 1])
        return run(hornbeam.ExtMemQuantileDMatrix(InBatches(rows, str(tmp_path), fields)))

    fields = tall_fields("levels")
    bounds = (0, 70_000, TALL)
    earlier = hornbeam.train({}, hornbeam.DMatrix(fields["data"][:1000], fields["label"][:1000]), 2)
    assert "a" not in earlier._model.schema.categories[6].labels
    model, distances = run(hornbeam.DMatrix(**fields))
    for shared_model, shared_distances in results(2, work):
        assert shared_model == model
        assert shared_distances == pytest.approx(distances, rel=1e-5)


def test_training_on_meets_new_levels():
    data = frame()
    first = hornbeam.train({}, hornbeam.DMatrix(data[:3000], SIGNAL[:3000]), 2)
    model = compare({}, data=data, label=SIGNAL + 3 * (CLASSES == 3), options={"xgb_model": first})._model
    assert model.schema.categories[0].labels[-1] == "Aachen"


def test_a_custom_objective_and_metric():
    def squares(margins, matrix):
        return margins - matrix.get_label(), np.ones_like(margins)

    def distance(margins, matrix):
        return "distance", np.abs(margins - matrix.get_label()).mean()

    compare({}, label=5 + SIGNAL, options={"obj": squares, "custom_metric": distance})


@pytest.mark.parametrize(("label", "n_classes"), [(BINARY, 0), (SIGNAL > 3.5, 0), (CLASSES, 4)])
def test_areas_are_within_their_stated_error(label, n_classes):
    objective = "multi:softprob" if n_classes else "binary:logistic"
    params = {"objective": objective, "num_class": n_classes, "eval_metric": ["auc", "aucpr"]}
    compare(params, rounds=15, tolerance=0.00025, label=label, weight=WEIGHT)


def test_held_out_loss_with_more_values_than_bins_and_early_stopping():
    rng = np.random.default_rng(3)
    data = rng.normal(size=(120_000, 6)).astype(np.float32)
    data[:80_000] = data[:80_000][np.argsort(data[:80_000, 0])]
    label = data[:, 0] + data[:, 1] * data[:, 2] + rng.normal(size=len(data))

    def run(train, valid):
        booster = hornbeam.train(
            {"nthread": 1, "eta": 0.2}, train, 200, [(valid, "v")], early_stopping_rounds=10, verbose_eval=False
        )
        return booster, booster.eval(valid)

    alone, _ = run(hornbeam.DMatrix(data[:80_000], label[:80_000]), hornbeam.DMatrix(data[80_000:], label[80_000:]))
    trained, held = (0, 100, 40_000, 80_000, 80_000), (80_000, 80_000, 100_000, 100_001, 120_000)
    found = results(4, lambda rank: run(*(share(bounds, rank, data, label=label) for bounds in (trained, held))))
    booster, line = found[0]
    assert all(each.save_raw() == booster.save_raw() for each, _ in found)
    assert booster.num_boosted_rounds() == booster.best_iteration + 1 < 200
    assert booster.best_score == pytest.approx(alone.best_score, rel=0.005)
    loss = np.sqrt(np.mean((booster.inplace_predict(data[80_000:]) - label[80_000:]) ** 2))
    assert [booster.best_score, float(line.split(":")[1])] == pytest.approx([loss, loss], rel=1e-6)


def test_classifiers_that_each_see_some_classes():
    names, halves = np.array(list("abcd"))[CLASSES], (CLASSES < 2, CLASSES >= 2)

    def fit(rows):
        return hornbeam.XGBClassifier(n_estimators=2, max_depth=3).fit(X[rows], names[rows])

    expected = fit(slice(None)).predict(X)
    for model in results(2, lambda rank: fit(halves[collective.get_rank()])):
        assert (model.predict(X) == expected).all()


@pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")
@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"objective": "reg:gamma", "eval_metric": "mae"}, 1.7e9 + 1000 * SIGNAL),
        ({"target_transform": "log", "eval_metric": "mae"}, 1.7e9 + 1000 * SIGNAL),
        ({"objective": "binary:logistic"}, np.sort(SIGNAL)[-20] <= SIGNAL),
    ],
    ids=["far gamma", "far log target", "scarce class"],
)
def test_workers_agree_on_a_centre_and_on_a_scarce_class(params, label):
    compare(params, label=label)


@pytest.mark.parametrize(
    ("params", "centre"),
    [({}, 0), ({}, 1e5), ({"objective": "reg:absoluteerror"}, 0), ({"multi_strategy": "multi_output_tree"}, 0)],
)
def test_missing_labels(params, centre):
    label = np.stack([SIGNAL + centre, POSITIVE], axis=1)
    label[15:4515:3, 0] = np.nan
    label[15:4515, 1] = np.nan  # one worker has none of this target, and the others have no gap
    compare(params, label=label, weight=WEIGHT)
