"""Reports are opened in Chromium where there is one."""

import re
import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam
from hornbeam.cli.main import main
from tests.model.derived_models import flats

MARKUP, FORMULA = "<img src=x>", "$a^b$ & {{ 7*7 }}"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    area, district = random.normal(size=300), random.choice(["朝阳", "</svg><b>b</b>", "a"], 300)
    day = [date(2024, 1, 1) + timedelta(days) for days in range(300)]
    price = np.exp(area + (district == "朝阳") + np.arange(300) / 300)
    gaps = pl.Series(np.where(area > 1, np.nan, random.normal(size=300)), nan_to_null=True)
    return pl.DataFrame({"面积": area, MARKUP: district, FORMULA: gaps, "day": day, "</title>价格": price})


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page(offline=True)


def titles(path):
    return re.findall("<h2>(.*)</h2>", Path(path).read_text())


def test_a_tuning_report_in_a_browser(table, tmp_path, page):
    result = hornbeam.tune(table, "</title>价格", rounds=20, nfold=2, params={"target_transform": "log"}, log=None)
    hornbeam.report(result, tmp_path / "r.html")
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto((tmp_path / "r.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert not complaints
    assert page.title() == "A model of </title>价格"
    assert page.locator("h2").all_inner_texts() == [
        *("Summary", "Totals and lift", "Residuals", "Importance", "Partial dependence", "SHAP"),
        *("Data", "Target", "Distributions", "Correlations", "Learning curves", "Tuning", "A tree"),
    ]
    assert page.locator("img, b, script").count() == 0
    assert {"面积", MARKUP, FORMULA} <= set(page.locator("td").all_inner_texts())
    assert {"面积", "朝阳", "</svg><b>b</b>", MARKUP, FORMULA} <= set(page.locator("svg text").all_text_contents())
    text = page.locator("main").inner_text()
    assert all(step.name in text for step in result.steps)
    assert f"{result.scores['MAE']:.5g}" in text
    assert "add up to the logarithm of the prediction" in text
    assert "far less skewed" not in text
    assert "max_depth" in page.locator("svg text").all_text_contents()
    for width in (1200, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate("Math.min(...[...document.querySelectorAll('svg')].map(s => s.clientHeight))") > 100


@pytest.mark.parametrize(("effort", "n_members"), [("fast", 2), ("default", 3)])
def test_each_member_of_a_blend_has_its_curves(effort, n_members, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    frame, target = flats()
    frame.assign(y=target).to_csv("t.csv", index=False)
    assert main(["train", "t.csv", "--target", "y", "--model", "m.json", "--effort", effort, "--report", "r.html"]) == 0
    page.goto((tmp_path / "r.html").as_uri())
    learning = page.locator("section", has=page.locator("h2", has_text="Learning curves"))
    _, *members = learning.locator("figcaption").all_inner_texts()
    compared, *each = (set(chart.locator("text").all_text_contents()) for chart in learning.locator("svg").all())
    assert len(members) == len(each) == n_members
    assert set(members) <= compared
    assert all({"Training", "Validation"} <= texts for texts in each)
    importance = page.locator("section", has=page.locator("h2", has_text="Importance"))
    assert set(importance.locator("td.words").all_inner_texts()) == set(frame)
    assert ("derived feature" in importance.inner_text()) == (effort == "default")


def test_the_commands_report_on_classes(table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = table.select("面积", y=pl.Series(["低", "中", "高"]).gather(np.digitize(table["面积"], [-0.5, 0.5])))
    table.write_csv("t.csv")
    training = ["train", "t.csv", "--target", "y", "--model", "m.json", "--rounds", "3", "--report"]
    assert main([*training, "m.json"]) == 1
    assert not Path("m.json").exists()
    assert main([*training, "r.html"]) == 0
    assert {"Learning curves", "Calibration", "SHAP"} <= set(titles("r.html"))
    assert "Summary, class 高" in Path("r.html").read_text()
    table.with_columns(pl.col("y").replace("中", "other")).write_csv("new.csv")
    assert main(["report", "m.json", "new.csv", "--output", "new.html"]) == 1
    assert "'other' is not one of the model's classes" in capsys.readouterr().err


def test_a_plain_booster_is_scored_only_with_a_target(table, tmp_path):
    frame = table.select("面积", high=pl.col("面积") > 0)
    booster = hornbeam.train({"objective": "binary:logistic"}, hornbeam.DMatrix(frame[["面积"]], frame["high"]), 2)
    hornbeam.report(booster, tmp_path / "r.html", frame)
    assert titles(tmp_path / "r.html") == [
        "Summary",
        "Importance",
        "Partial dependence",
        "SHAP",
        "Data",
        "Distributions",
        "A tree",
    ]
    hornbeam.report(booster, tmp_path / "r.html", frame, "high")
    assert "Calibration" in titles(tmp_path / "r.html")
    assert "this flatters it" in (tmp_path / "r.html").read_text()
    with pytest.raises(ValueError, match="needs a table"):
        hornbeam.report(booster, tmp_path / "r.html")


def test_a_classifier_of_margins_is_scored_by_its_probabilities_on_all_its_classes(table, tmp_path):
    features, region = table.select("面积"), np.where(table["</title>价格"] > 2, "NA", "EU")
    model = hornbeam.XGBClassifier(objective="binary:logitraw", n_estimators=5).fit(features, region)
    hornbeam.report(model, tmp_path / "r.html", features.with_columns(region=region), target="region")
    loss = -np.log(model.predict_proba(features)[np.arange(300), (region == "NA").astype(int)].astype(float)).mean()
    assert f">{loss:.5g}<" in (tmp_path / "r.html").read_text()
