import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import hornbeam
from hornbeam.api.prediction import model_table
from hornbeam.automl.derivation.prose import ProseFeatures
from hornbeam.automl.derivation.target_statistics import Target
from hornbeam.cli.main import main
from hornbeam.data.derived.features import TextScore
from hornbeam.data.splitting.repeats import find_repeats
from hornbeam.model.display.telling_words import telling_words

SYLLABLES = [consonant + vowel for consonant in "bdklmnrs" for vowel in "aeiou"]
ENGLISH = [first + second for first in SYLLABLES[::2] for second in SYLLABLES[::4]], " ", ["awful", "superb", "so-so"]
CHINESE = [chr(0x4E00 + 3 * number) for number in range(200)], "", ["难吃", "美味", "普通"]


def reviews(n_rows, language=ENGLISH, seed=0, n_classes=2):
    """One word in each text gives its class away."""
    fillers, space, telling = language
    random = np.random.default_rng(seed)
    labels = random.integers(n_classes, size=n_rows)
    texts = []
    for label in labels:
        words = list(random.choice(fillers, random.integers(10, 20)))
        words.insert(random.integers(len(words)), telling[label])
        texts.append(space.join(words))
    return pd.DataFrame({"price": random.normal(size=n_rows), "review": texts}), labels


@pytest.fixture(scope="module")
def model():
    frame, labels = reviews(300)
    frame.loc[::25, "review"] = None
    return hornbeam.AutoClassifier(n_jobs=1).fit(frame, labels)


def test_english_is_learned_and_its_words_are_named(model):
    frame, labels = reviews(200, seed=1)
    assert roc_auc_score(labels, model.predict_proba(frame)[:, 1]) > 0.99
    words = dict(telling_words(model.get_booster()._model, 1, 2)[None])
    assert words["superb"] > 0 > words["awful"]
    assert model.feature_importances_[1] > 0.9


def test_chinese_is_learned_as_the_only_column():
    frame, labels = reviews(400, CHINESE)
    frame = frame[["review"]]
    fitted = hornbeam.AutoRegressor(n_jobs=1).fit(frame[:300], 10.0 * labels[:300])
    assert np.abs(fitted.predict(frame[300:]) - 10 * labels[300:]).mean() < 1
    words = dict(telling_words(fitted.get_booster()._model, 0, 6)[None])
    assert words["美味"] > 0 > words["难吃"]
    features = fitted.features(frame)
    assert "text_score(review)" in features.columns
    assert features["review"].null_count() == len(frame)


def test_several_classes_get_a_score_each():
    frame, labels = reviews(200, n_classes=3)
    targets = [Target(label, (labels == label) - 1 / 3) for label in range(3)]
    prose = ProseFeatures(1, frame["review"].to_numpy(object), targets, np.ones(200), np.random.default_rng(0))
    scores = [each for each in prose.features(np.arange(200)) if isinstance(each, TextScore)]
    assert [each.output for each in scores] == [0, 1, 2]
    assert [each.vocabulary.terms[each.weights.argmax()] for each in scores[:2]] == [" awful ", " superb "]


def test_no_value_of_a_row_depends_on_its_own_label_or_a_test_label():
    frame, labels = reviews(200)
    train_rows = np.arange(150)

    def values(changed_rows):
        target = labels - 0.5
        target[changed_rows] *= -1
        texts = frame["review"].to_numpy(object)
        prose = ProseFeatures(1, texts, [Target(None, target)], np.ones(200), np.random.default_rng(0))
        return prose.without_own_labels(prose.features(train_rows)[0], train_rows, train_rows % 10)

    usual = values([])
    assert np.array_equal(values(slice(150, None)), usual)
    changed = values([7])
    assert changed[7] == usual[7]
    assert changed[8] != usual[8]


def test_labels_of_pure_noise_get_nearly_a_constant():
    frame, _ = reviews(600)
    labels = np.random.default_rng(5).integers(2, size=400)
    fitted = hornbeam.AutoClassifier(n_jobs=1).fit(frame[:400], labels)
    assert fitted.predict_proba(frame[400:])[:, 1].std() < 0.05


def test_every_route_gives_the_same_predictions(model, tmp_path):
    frame, _ = reviews(30, seed=2)
    frame.loc[:4, "review"] = [None, "", " NA ", "12", "superb " * 5000]
    expected = model.predict_proba(frame)[:, 1]
    assert np.ptp(expected) > 0.5
    model.save_model(tmp_path / "model.json")
    loaded = hornbeam.Booster(model_file=tmp_path / "model.json")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    hornbeam.predict_file(tmp_path / "model.json", tmp_path / "rows.csv", tmp_path / "out.parquet", probabilities=True)
    routes = {
        "file": loaded.inplace_predict(frame[["review", "price"]]),
        "matrix": loaded.predict(pickle.loads(pickle.dumps(hornbeam.DMatrix(frame)))),
        "polars": loaded.inplace_predict(pl.from_pandas(frame)),
        "categorical": loaded.inplace_predict(frame.astype({"review": "category"})),
        "pickle": pickle.loads(pickle.dumps(model)).predict_proba(frame)[:, 1],
        "alone": np.concatenate([loaded.inplace_predict(frame[row : row + 1]) for row in range(30)]),
        "command": pl.read_parquet(tmp_path / "out.parquet")["probability_1"].to_numpy(),
    }
    for name, predictions in routes.items():
        assert np.array_equal(predictions, expected), name
    assert loaded.inplace_predict(frame[:1].assign(review=np.nan)) == expected[0]
    assert loaded.inplace_predict(frame[:0]).shape == (0,)


def test_shap_values_are_by_column_and_add_up(model):
    booster = model.get_booster()
    matrix = hornbeam.DMatrix(reviews(20, seed=3)[0])
    values = booster.predict(matrix, pred_contribs=True)
    assert values.shape == (20, 3)
    assert np.abs(values[:, 1]).min() > np.abs(values[:, 0]).max()
    assert values.sum(axis=1) == pytest.approx(booster.predict(matrix, output_margin=True), abs=1e-4)


def test_rounds_can_be_added(model):
    frame, labels = reviews(100, seed=4)
    matrix = hornbeam.DMatrix(frame, labels)
    longer = hornbeam.train({"objective": "binary:logistic"}, matrix, 2, xgb_model=model.get_booster())
    assert longer.num_boosted_rounds() == model.get_booster().num_boosted_rounds() + 2
    assert roc_auc_score(labels, longer.predict(matrix)) > 0.99


def test_more_texts_than_a_feature_may_have_levels(model):
    texts = [f"{'superb' if row % 2 else 'awful'} number {row} of this long list" for row in range(66_000)]
    frame = pl.DataFrame({"price": np.zeros(66_000), "review": texts})
    assert hornbeam.read_table(frame, verbose=False)["review"].dtype == pl.String
    assert np.array_equal(model.predict(frame), np.arange(66_000) % 2)


def test_numbers_in_place_of_prose_and_onnx_are_refused_by_name(model):
    with pytest.raises(ValueError, match="'review' holds values of the kind number"):
        model.predict(pd.DataFrame({"price": [1.0], "review": [2.0]}))
    with pytest.raises(ValueError, match="'review' holds prose"):
        model.to_onnx()


def test_a_file_with_too_few_weights_is_refused(model):
    document = json.loads(model.get_booster().save_raw("json"))
    attributes = document["learner"]["attributes"]
    attributes["hornbeam"] = attributes["hornbeam"].replace('"rarities":[', '"rarities":[1,')
    with pytest.raises(ValueError, match="a finite number for each term"):
        hornbeam.Booster(model_file=bytearray(json.dumps(document).encode()))


def test_rows_repeat_only_if_their_texts_do(model):
    frame, labels = reviews(200)
    frame = pd.concat([frame, frame[:50]]).assign(price=0.0)
    table = model_table(model.get_booster()._model, frame, None, by_name=True)
    firsts = find_repeats(hornbeam.DMatrix(table, [*labels, *labels[:50]])._data)
    assert firsts.tolist() == [*range(200), *range(50)]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "prose    'review'"),
        (["--effort", "fast"], "Columns of prose left out: 'review'"),
        (["--rounds", "2"], "Columns of prose left out: 'review'"),
        (["--rounds", "2", "--external-memory"], "Columns of prose left out: 'review'"),
        (["--rounds", "2", "--text", "review"], "text     'review'"),
    ],
)
def test_train_says_what_it_does_with_prose(tmp_path, capsys, flags, expected):
    frame, labels = reviews(100)
    frame.assign(label=labels).to_csv(tmp_path / "in.csv", index=False)
    assert not main(
        ["train", str(tmp_path / "in.csv"), "--target", "label", "--model", str(tmp_path / "m.ubj"), *flags]
    )
    assert expected in capsys.readouterr().out
