"""Trees show a derived feature as its formula, and all else is by column."""

import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest

import hornbeam as xgb
from hornbeam import interpret
from hornbeam.cli.main import main
from hornbeam.data.derived.features import DerivedFeatures, Projection, Scaling
from hornbeam.data.schema import Schema
from hornbeam.model.classes import Classes
from hornbeam.model.display.folding import fold_tree
from hornbeam.model.display.summary import facts
from hornbeam.model.formats.files import dumps
from tests.model.derived_models import DERIVED, FORMULAS, as_numbers, flats, with_derived_features
from tests.model.display.models import trained
from tests.model.formats.examples import simple_model, stump

FRAME, Y = flats()


@pytest.fixture(scope="module")
def booster():
    return with_derived_features()


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(booster, *flags):
        booster.save_model(tmp_path / "model.json")
        assert main(["inspect", str(tmp_path / "model.json"), *flags]) == 0
        return capsys.readouterr().out

    return run


def split_names(booster, number):
    table = booster.trees_to_dataframe()
    return set(table.Feature[table.Tree == number]) - {"Leaf"}


@pytest.mark.parametrize("form", ["text", "json", "dot"])
def test_dumps_have_formulas(booster, form, tmp_path):
    booster.dump_model(tmp_path / "dump", dump_format=form)
    text = (tmp_path / "dump").read_text()
    assert all(formula in text for formula in FORMULAS)


def test_the_table_of_nodes_has_formulas_that_the_histogram_takes(booster):
    table = booster.trees_to_dataframe()
    for formula in FORMULAS:
        assert booster.get_split_value_histogram(formula).Count.sum() == (table.Feature == formula).sum() > 0


def test_columns_without_names_are_numbered_in_formulas():
    assert "f0 / f1" in set(with_derived_features(as_numbers(FRAME)).trees_to_dataframe().Feature)


def test_formulas_follow_a_feature_map_of_the_columns(booster, tmp_path):
    fmap = tmp_path / "map"
    fmap.write_text("0 p q\n1 a q\n2 r int\n3 t c\n")
    assert {"p / a", "mean_target(r, t)"} <= set(booster.trees_to_dataframe(fmap).Feature)
    assert "[p / a<" in "".join(booster.get_dump(fmap))
    assert any("p / a" in xgb.to_graphviz(booster, fmap=fmap, tree_idx=i).source for i in range(6))
    assert booster.get_score(fmap).keys() == set("part")


def test_every_view_of_a_tree_has_its_formulas(booster, inspect):
    names = split_names(booster, 0)
    assert names & set(FORMULAS)
    drawn = " ".join(text.get_text() for text in xgb.plot_tree(booster).texts).replace("\n", " ")
    plt.close("all")
    for view in (inspect(booster, "--tree", "0"), booster._repr_html_(), xgb.to_graphviz(booster).source, drawn):
        assert all(name in view for name in names)


def test_a_long_projection_loses_whole_terms_except_in_the_list(inspect):
    model = simple_model(Schema(7), [stump(7)])
    weights = (1.0, -2.0, 3.0, 4.0, 5.0, -6.0, 7.0)
    model.derived = DerivedFeatures((Projection(tuple(range(7)), weights),), dict.fromkeys(range(7), Scaling(0.0, 1.0)))
    root = fold_tree(model.tree_schema, model.forest.trees[0], width=32)[0]
    assert root.text == "7 scaled(f6) - 6 scaled(f5) + ... < 0"
    booster = xgb.Booster(model_file=dumps(model, "ubj"))
    assert "+ 3 scaled(f2) + ... < 0" in inspect(booster, "--tree", "0")
    assert "+ 3 scaled(f2) - 2 scaled(f1) + 1 scaled(f0)\n" in inspect(booster, "--derived")


def test_names_stay_text_in_formulas(inspect):
    booster = with_derived_features(FRAME.set_axis(["<b>", '"\x1b', "$\\", "&\n"], axis=1))
    page = booster._repr_html_()
    assert "mean_target(&amp;" in page
    assert "mean_target(&<" not in page
    assert all(json.loads(tree) for tree in booster.get_dump(dump_format="json"))
    listed = inspect(booster, "--derived")
    assert '<b> / "\\u001b' in listed
    assert "mean_target(&\\n)" in listed
    assert "\x1b" not in listed


def test_the_summary_counts_columns_and_derived_features(booster, inspect):
    assert "4 columns, of which 4 used and 1 categorical, and 4 derived from them" in inspect(booster)
    ratio = with_derived_features(labels=FRAME.price / FRAME.area > 2, rounds=1, max_depth=1)
    assert facts(ratio._model)["Features"].startswith("4 columns, of which 2 used")


def test_inspect_lists_derived_features_by_importance(booster, inspect):
    lines = inspect(booster, "--derived", "--importance", "weight").splitlines()
    counts = booster.trees_to_dataframe().Feature.value_counts()
    listed = [line.split(maxsplit=1) for line in lines[2:6]]
    assert {formula: int(count) for count, formula in listed} == counts[FORMULAS].to_dict()
    assert [int(count) for count, _ in listed] == sorted(counts[FORMULAS], reverse=True)
    assert lines[-2:] == ["  scaled(price): d = (price - 5) * 0.5", "  scaled(rooms): d = (rooms + 2.5) * 0.25"]
    assert inspect(trained(), "--derived") == "The model has no derived features.\n"


def test_the_list_names_a_statistics_class(inspect):
    derived = DerivedFeatures((replace(DERIVED.features[2], output=1),))
    booster = with_derived_features(labels=np.arange(300) % 3, derived=derived, objective="multi:softprob", num_class=3)
    booster._model.metadata.target_name = "y"
    booster._model.metadata.classes = Classes(("low", "mid", "high"))
    assert "share_of_class_1(town), where class 1 is mid" in inspect(booster, "--derived")


def test_the_list_is_not_of_one_tree(booster, tmp_path, capsys):
    booster.save_model(tmp_path / "model.json")
    assert main(["inspect", str(tmp_path / "model.json"), "--derived", "--tree", "1"]) == 1
    assert "leave out --tree" in capsys.readouterr().err


def test_explanations_are_by_column(booster, tmp_path):
    assert {label.get_text() for label in xgb.plot_importance(booster).get_yticklabels()} == set(FRAME)
    plt.close("all")
    explained = interpret.explanation(booster, FRAME)
    assert explained.feature_names == list(FRAME)
    margins = explained.values.sum(axis=1) + explained.base_values
    np.testing.assert_allclose(margins, booster.inplace_predict(FRAME), atol=1e-5)
    model, rows, output = (str(tmp_path / name) for name in ("model.json", "rows.parquet", "out.parquet"))
    booster.save_model(model)
    FRAME.to_parquet(rows)
    assert main(["predict", model, rows, "--output", output, "--shap"]) == 0
    written = pl.read_parquet(output)
    assert written.columns == ["prediction", *(f"shap_{name}" for name in FRAME), "base_value"]
    np.testing.assert_array_equal(written[:, 1:-1], explained.values)
