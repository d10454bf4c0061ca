import numpy as np
import polars as pl
import pytest
from scipy import stats

import hornbeam
from hornbeam.cli.main import main


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 1000))
    return pl.DataFrame(
        {
            "noise": noise,
            "many": [f"level{i}" for i in random.integers(300, size=1000)],
            "x": x,
            "gaps": pl.Series(np.where(noise > 1, np.nan, x + noise + 1e9), nan_to_null=True),
            "城市": np.where(x > 0, "北京", "Oslo"),
            "constant": 0.1,
            "y": np.exp(x),
        }
    )


def test_the_figures_are_those_of_pandas_and_scipy(table):
    found, frame = hornbeam.explore(table, "y"), table.to_pandas()
    facts = {row["column"]: row for row in found.columns.iter_rows(named=True)}
    for name, row in facts.items():
        assert (row["missing"], row["distinct"]) == (frame[name].isna().sum(), frame[name].nunique())
    assert facts["gaps"]["deviation"] == pytest.approx(frame["gaps"].std())
    skews = [each.moments["skew"] for each in found.distributions]
    assert skews == pytest.approx([stats.skew(frame["y"]), stats.skew(frame["x"])])
    assert found.levels["城市"] == frame["城市"].value_counts().to_dict()
    bars = found.histograms["gaps"]
    np.testing.assert_array_equal(bars.counts, np.histogram(frame["gaps"].dropna(), bars.edges)[0])
    np.testing.assert_allclose(found.correlations, frame[found.correlations.columns].corr(), atol=1e-6)


@pytest.mark.parametrize("target", ["y", "城市"])
def test_many_levels_explain_nothing_by_chance(table, target):
    shares = dict(hornbeam.explore(table, target).columns["column", "explains"].iter_rows())
    assert shares["x"] > 0.85
    assert max(shares["many"], shares["noise"], shares["constant"]) < 0.05


def test_the_command(table, tmp_path, capsys):
    table.with_columns(pl.lit("\x1b[2J").alias("a\x07b")).write_csv(tmp_path / "t.csv")
    assert main(["explore", str(tmp_path / "t.csv"), "--target", "y"]) == 0
    printed = capsys.readouterr().out
    assert "log(y)" in printed
    assert "try --param target_transform=log." in printed
    assert not {"\x1b", "\x07"} & set(printed)
    assert main(["explore", str(tmp_path / "t.csv"), "--report", str(tmp_path / "t.csv")]) == 1
    assert "also an input" in capsys.readouterr().err


def test_a_table_without_numbers_or_target():
    assert "a 67%, b 33%" in str(hornbeam.explore(pl.DataFrame({"text": ["a", "b", "a"]})))


@pytest.mark.parametrize(("step", "n_points", "n_strays"), [(0.5, 9, 0), (10, 30, 0), (0.01, 100, 0), (0.01, 100, 20)])
def test_the_histogram_of_an_even_grid_is_flat(step, n_points, n_strays):
    strays = np.random.default_rng(0).uniform(0, step * (n_points - 1), n_strays)
    values = np.append(np.repeat(np.arange(n_points) * step, 30), strays).astype(np.float32)
    counts = hornbeam.explore(pl.DataFrame({"x": values})).histograms["x"].counts
    assert counts.sum() == len(values)
    assert np.ptp(counts[:-1]) <= n_strays / 4


def test_counts_are_not_advised_a_logarithm():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"x": random.normal(size=500), "y": random.negative_binomial(0.3, 0.05, 500)})
    assert "count:poisson" in hornbeam.explore(frame, "y", task="regression").advice()
