"""Reports on tables with weights, exposures, groups, times and prose."""

import html
import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import hornbeam
from hornbeam.cli.main import main
from hornbeam.reporting.sections import explanations

POISSON = {"objective": "count:poisson", "max_depth": 2}


@pytest.fixture
def policies():
    random = np.random.default_rng(0)
    age, noise = random.normal(size=(2, 3000))
    years = random.uniform(0.05, 1, 3000)
    columns = {"age": age, "noise": noise, "years": years, "claims": random.poisson(years * np.exp(age - 1))}
    days = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(3000)]
    others = {"w": random.integers(0, 4, 3000), "broker": random.choice(["<b>x</b>", "y"], 3000), "day": days}
    return pl.DataFrame(columns | others)


def section(path, title):
    (found,) = re.findall(f"<h2>{title}</h2>(.*?)</section>", path.read_text(), re.DOTALL)
    return found


def rows(text):
    """The cells of each row of the tables in some HTML."""
    cells = (re.findall("<td.*?>(.*?)</td>", row) for row in re.findall("<tr.*?</tr>", text, re.DOTALL))
    return [[html.unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells if row]


def check_totals(path, policies, expected, weights):
    _, deviance, _, _, _, ratio, _ = rows(section(path, "Totals and lift"))[0]
    claims = policies["claims"].to_numpy()
    assert float(deviance) == pytest.approx(
        metrics.mean_poisson_deviance(claims, expected, sample_weight=weights), 1e-4
    )
    assert float(ratio) == pytest.approx(weights @ claims / (weights @ expected), abs=1e-3)


def test_a_model_with_a_base_margin_is_reported_on_by_its_exposure(policies, tmp_path):
    matrix = hornbeam.DMatrix(policies["age", "noise"], policies["claims"], base_margin=np.log(policies["years"]))
    booster = hornbeam.train(POISSON, matrix, 20)
    path = tmp_path / "r.html"
    hornbeam.report(booster, path, policies, "claims", exposure="years", weight="w", group="broker", time="day")
    check_totals(path, policies, booster.predict(matrix), policies["w"].to_numpy())
    assert {row[0] for row in rows(section(path, "By group"))} == {"<b>x</b>", "y"}
    assert "<b>" not in path.read_text()
    assert "Mean per unit of years" in section(path, "Over time")
    assert "try " not in section(path, "Target")
    with pytest.raises(ValueError, match="set_default_base_margin"):
        hornbeam.report(booster, path, policies, "claims")
    booster.set_default_base_margin(0.0)
    hornbeam.report(booster, path, policies.drop("claims"))
    assert "age" in section(path, "Partial dependence")


def test_an_exposure_that_is_a_feature_is_not_applied_twice(policies, tmp_path):
    matrix = hornbeam.DMatrix(policies["age", "years"], policies["claims"])
    booster = hornbeam.train(POISSON, matrix, 20)
    hornbeam.report(booster, tmp_path / "r.html", policies, "claims", exposure="years")
    check_totals(tmp_path / "r.html", policies, booster.predict(matrix), np.ones(3000))


def test_a_model_remembers_its_roles(policies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policies.drop("broker").write_parquet("t.parquet")
    roles = ["--exposure", "years", "--weight", "w", "--time", "day", "--rounds", "20", "--param", "max_depth=2"]
    assert main(["train", "t.parquet", "--target", "claims", "--model", "m.json", "--report", "a.html", *roles]) == 0
    deviances = [row[1] for row in rows(section(tmp_path / "a.html", "Totals and lift"))[:2]]
    assert ["Poisson deviance", *deviances] in rows(section(tmp_path / "a.html", "Summary"))
    expected = hornbeam.Booster(model_file="m.json").inplace_predict(policies["age", "noise", "day", "years"])
    hornbeam.report("m.json", "b.html", policies)
    hornbeam.report("m.json", "c.html", policies.drop("w").rename({"years": "term"}), exposure="term")
    check_totals(tmp_path / "b.html", policies, expected, policies["w"].to_numpy())
    check_totals(tmp_path / "c.html", policies, expected, np.ones(3000))
    assert "lacks the weights" in section(tmp_path / "c.html", "Summary")
    for name in ("a.html", "b.html"):
        assert "Predicted" in section(tmp_path / name, "Over time")
        ranked = [row[0] for row in rows(section(tmp_path / name, "Importance"))]
        assert ranked[0] == "age"
        assert "years" not in ranked


def test_explore_weighs_what_a_column_explains(policies):
    def explains(frame, **roles):
        return dict(hornbeam.explore(frame, "claims", **roles).columns["column", "explains"].iter_rows())

    frame = policies.select("years", "claims", "w", old=pl.col("age") > 0, long=pl.col("years") > 0.5)
    found = explains(frame, weight="w", exposure="years")
    rates = (frame["claims"] / frame["years"]).to_numpy()
    sizes = (frame["w"] * frame["years"]).to_numpy()
    old = frame["old"].to_numpy()
    means = np.where(old, *(np.average(rates[part], weights=sizes[part]) for part in (old, ~old)))
    expected = metrics.r2_score(rates, means, sample_weight=sizes)
    assert found == pytest.approx({"old": expected, "long": 0}, abs=0.002)
    assert "w" not in hornbeam.explore(frame, weight="w").columns["column"]


def test_permutation_uses_the_model_that_never_saw_the_rows(tmp_path, monkeypatch):
    """A model of noise has learned its own rows by heart, so shuffling any column of those would raise its loss."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(explanations, "_DEPENDENCES", 0)
    pl.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), ["a", "b", "y"]).write_csv("t.csv")
    settings = ["--rounds", "40", "--param", "max_depth=14", "--param", "learning_rate=0.5", "--report", "r.html"]
    assert main(["train", "t.csv", "--target", "y", "--model", "m.json", *settings]) == 0
    rises = [float(row[1].partition("%")[0]) for row in rows(section(tmp_path / "r.html", "Importance"))[:2]]
    assert max(map(abs, rises)) < 25


def test_prose_shows_its_telling_words(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    sentence = "the a box came on time and we ate it with some tea after our long walk home"
    is_good = random.random(400) < 0.5
    texts = [" ".join([*random.choice(sentence.split(), 14), "superb" if good else "awful"]) for good in is_good]
    frame = pl.DataFrame({"<i>note": [None, *texts[1:]], "x": random.normal(size=400), "good": is_good})
    frame.write_csv("t.csv")
    assert main(["train", "t.csv", "--target", "good", "--model", "m.json", "--report", "a.html"]) == 0
    hornbeam.report("m.json", "b.html", frame)
    for path in (tmp_path / "a.html", tmp_path / "b.html"):
        raising, lowering = section(path, "Telling words").split("</figure>")[:2]
        assert (rows(raising)[0][0], rows(lowering)[0][0]) == ("superb", "awful")
        name, rise = rows(section(path, "Importance"))[0]
        assert name == "<i>note"
        assert float(rise.partition("%")[0].replace(",", "")) > 100
        assert "<i>note" not in path.read_text()
    assert re.search(r"<i>note +prose .* characters", str(hornbeam.explore(frame, "good")))
