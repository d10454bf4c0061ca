import re
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest

import hornbeam as xgb
from hornbeam.cli.main import main
from hornbeam.model.display.folding import fold_tree, tree_at
from hornbeam.model.formats import files
from hornbeam.model.formats.escapes import visible
from tests.model.display.models import AWKWARD, awkward, chain, table, trained
from tests.model.formats.examples import VERSIONS, fixture, fixture_names


def entries_of(booster, number=0, **limits):
    return fold_tree(booster._model.schema, tree_at(booster._model, number), **limits)


def answer(text, row):
    """What a reader would answer for a row."""
    name, word, rest = text.split(" ", 2)
    if pd.isna(row[name]):
        return "missing"
    if word == "<":
        return "yes" if np.float32(row[name]) < np.float32(rest) else "no"
    return "yes" if (row[name] if rest == "true" else row[name] in rest.strip("{}").split(", ")) else "no"


@pytest.mark.parametrize("trained_here", [True, False])
def test_following_the_words_leads_to_the_predicted_leaf(xgboost, trained_here):
    frame, target = table()
    booster = trained(4) if trained_here else xgb.Booster(model_file=xgboost.train({}, xgboost.DMatrix(frame, target)))
    leaves = booster.predict(xgb.DMatrix(frame), pred_leaf=True)
    for number in range(4):
        root = entries_of(booster, number)[0]
        for row, leaf in zip(frame.to_dict("records"), leaves[:, number], strict=True):
            entry = root
            while entry.children:
                (entry,) = [child for child in entry.children if answer(entry.text, row) in child.answer.split(", ")]
            assert entry.node.number == leaf


@pytest.mark.parametrize("limits", [{"max_leaves": 5}, {"max_depth": 2}, {"max_leaves": 1}])
def test_folded_branches_account_for_every_leaf(limits):
    booster = trained()
    ends = [entry for entry in entries_of(booster, **limits) if not entry.children]
    assert len(ends) == limits.get("max_leaves", 4)
    counts = [int(entry.text.split()[0]) if entry.is_folded else 1 for entry in ends]
    assert sum(counts) == booster.get_dump()[0].count("leaf")


@pytest.mark.parametrize(
    ("column", "wanted"),
    [
        (pd.to_datetime(["2024-02-28", "2024-03-01"]), "x < 2024-03-01"),
        (pd.to_timedelta([5, 90], "min"), "x < 1:30:00"),
        (np.array([20180130, 20180131]), "x < 20180131"),
        (np.array([0.05, 0.1], "f4"), "x < 0.1"),
    ],
)
def test_thresholds_are_in_the_columns_own_terms(column, wanted):
    booster = xgb.train({}, xgb.DMatrix(pd.DataFrame({"x": column.repeat(5)}), np.repeat([0, 1], 5)), 1)
    assert entries_of(booster)[0].text == wanted


@pytest.mark.parametrize(
    "present", [np.arange(6.0), np.arange(6) > 2, pd.date_range("2024", periods=6), list("aaaaaa")]
)
@pytest.mark.parametrize("tree_method", ["hist", "approx"])
def test_a_split_of_missing_from_present_values_says_so(present, tree_method):
    frame = pd.DataFrame({"x": present}).convert_dtypes().reindex(range(12))
    params = {"tree_method": tree_method}
    booster = xgb.train(params, xgb.DMatrix(frame, frame["x"].isna()), 1)
    root, yes, no = entries_of(xgb.Booster(model_file=files.dumps(booster._model, "json", warn=False)))
    assert (root.text, yes.answer, no.answer) == ("x is missing", "yes, missing", "no")
    assert yes.value > 0 > no.value


def test_the_notebook_display_holds_names_as_text():
    page = ET.fromstring(awkward()._repr_html_().replace("<details open>", "<details>"))
    assert {element.tag for element in page.iter()} <= {
        "div",
        "b",
        "i",
        "span",
        "table",
        "tr",
        "td",
        "details",
        "summary",
    }
    assert all(visible(name) in "".join(page.itertext()) for name in AWKWARD)
    assert not any(text.count("$") > 1 for text in page.itertext())


def test_displays_suit_empty_and_deep_models():
    assert (xgb.Booster()._repr_html_(), repr(xgb.Booster())) == (None, "<hornbeam.Booster without a model>")
    assert repr(trained(1)) == "<hornbeam.Booster: reg:squarederror, 1 round, 4 features>"
    assert "0 in 0 rounds" in trained(0)._repr_html_()
    page = chain(3000)._repr_html_()
    assert "depth of up to 3,000" in page
    assert len(page) < 30_000


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(data, *arguments, status=0):
        (tmp_path / "model").write_bytes(data)
        assert main(["inspect", str(tmp_path / "model"), *arguments]) == status
        return capsys.readouterr()[status]

    return run


def test_inspect_summarises_and_ranks(inspect):
    booster = trained(max_depth=4)
    text, scores = inspect(booster.save_raw(), "--importance", "cover", "--top", "3"), booster.get_score("", "cover")
    assert re.findall(r"^  (\w+) .*%", text, re.MULTILINE) == sorted(scores, key=scores.get, reverse=True)[:3]
    for fact in ("reg:squarederror", "3 in 3 rounds", "4 used and 1 categorical", "max_depth=4", "and 1 other"):
        assert fact in text


def test_inspect_shows_any_part_of_any_tree(inspect):
    data = trained().save_raw()
    assert "town in {Bath, York}" in inspect(data, "--tree", "0")
    lines = inspect(data, "--tree", "-1", "--node", "2", "--depth", "1").splitlines()
    assert (len(lines), lines[0][:7], lines[2][:6], "[node 2," in lines[1]) == (4, "Tree 2:", "├─ yes", True)
    assert "the model has 3 trees" in inspect(data, "--tree", "3", status=1)
    assert "no node 999" in inspect(data, "--node", "999", status=1)
    assert len(inspect(chain(1500).save_raw(), "--tree", "0").splitlines()) == 3002


@pytest.mark.parametrize("version", VERSIONS)
def test_inspect_reads_xgboosts_files(inspect, version):
    for name in fixture_names(version):
        assert " in 3 rounds" in inspect(fixture(name, version))
        assert "[node 0, gain" in inspect(fixture(name, version), "--tree", "0")


def test_inspect_names_the_classes_of_a_model_from_the_command_line(inspect, tmp_path, capsys):
    frame, target = table()
    frame.assign(band=pd.cut(target, 3, labels=["a-low", "b-mid", "c-top"])).to_csv(tmp_path / "t.csv", index=False)
    main(["train", str(tmp_path / "t.csv"), "--target", "band", "--model", str(tmp_path / "m.ubj"), "--rounds", "2"])
    capsys.readouterr()
    data = (tmp_path / "m.ubj").read_bytes()
    assert inspect(data).split()[:6] == ["Target", "band", "Classes", "a-low,", "b-mid,", "c-top"]
    assert re.match(r"(?s)Tree 2 \(class c-top\).*York", inspect(data, "--tree", "2"))


def test_inspect_sends_no_control_characters(inspect):
    booster = awkward()
    booster.set_attr(note="\x1b]0;title\x07")
    for arguments in ([], ["--tree", "-1"]):
        text = inspect(booster.save_raw(), *arguments)
        assert all(visible(name) in text for name in AWKWARD)
        assert text.replace("\n", "").isprintable()
