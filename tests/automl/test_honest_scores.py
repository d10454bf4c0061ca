"""Scores and intervals hold for new rows, even if the table repeats rows or customers, or the new rows come later."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import hornbeam as hb
from hornbeam.cli.main import main

PLAIN = ["--max-depth", "8", "--eta", "0.3"]
ROUTES = {"recipe": [], "plain": PLAIN, "disk": [*PLAIN, "--external-memory"]}


def measurements(n_rows, seed):
    """The noise has a deviation of 1."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n_rows, 4)), columns=list("abcd"))
    return frame.assign(y=2 * frame["a"] + np.sin(2 * frame["b"]) + random.normal(size=n_rows))


def tripled(frame):
    return pd.concat([frame] * 3, ignore_index=True)


def customers(ids, n_each, seed, as_text=False):
    """Each customer has features and a level of their own, from which their rows differ little."""
    random, rows = np.random.default_rng(seed), np.repeat(ids, n_each)
    own = np.random.default_rng(100).normal(size=(3000, 4))[rows]
    frame = pd.DataFrame(own[:, :3] + random.normal(0, 0.05, (len(rows), 3)), columns=list("abc"))
    y = 2 * own[:, 0] + 1.5 * own[:, 3] + random.normal(0, 0.3, len(rows))
    return frame.assign(customer_id=[f"C{row}" for row in rows] if as_text else rows, y=y)


def demand(seed, n_days=180):
    """Hourly rows with a trend and a level that wanders, and then the 30 days that follow."""
    random, hours = np.random.default_rng(seed), np.arange((n_days + 30) * 24)
    level = np.cumsum(random.normal(0.2, 1.2, n_days + 30)).repeat(24)
    y = 100 + 20 * np.sin(hours * np.pi / 12) + level + random.normal(0, 4, len(hours))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, unit="h")
    frame = pd.DataFrame({"time": times, "hour": hours % 24, "y": y})
    return frame[: n_days * 24], frame[n_days * 24 :]


def fit(frame, **options):
    return hb.AutoRegressor(n_jobs=1, **options).fit(frame.drop(columns="y"), frame["y"])


def coverage(model, frame):
    lower, upper = model.predict_interval(frame.drop(columns="y")).T
    return np.mean((lower <= frame["y"]) & (frame["y"] <= upper))


def width(model, frame):
    return np.diff(model.predict_interval(frame.drop(columns="y"))).mean()


def rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame.drop(columns="y")) - frame["y"]) ** 2))


@pytest.fixture
def command(tmp_path, capsys):
    """Runs a command on a frame, and gives what it printed."""

    def run(name, frame, *flags):
        frame.to_csv(tmp_path / "table.csv", index=False)
        model = [] if name == "cv" else ["--model", str(tmp_path / "model.json")]
        assert main([name, str(tmp_path / "table.csv"), "--target", "y", "--threads", "1", *model, *flags]) == 0
        return capsys.readouterr().out

    return run


def printed(output, after="held-out rows", name="RMSE"):
    return float(re.search(rf"{after}.*?{name} +(\S+)", output, re.DOTALL)[1])


def saved(tmp_path):
    return hb.AutoRegressor().load_model(tmp_path / "model.json")


# Rows that repeat


REPEATED = {
    "three times": tripled,
    "under new ids": lambda frame: tripled(frame).assign(id=np.arange(3 * len(frame))),
    "drawn with replacement": lambda frame: frame.sample(2000, replace=True, random_state=0),
    "with labels that differ": lambda frame: tripled(frame).eval("y = y + index % 7 / 50"),
    "with one feature": lambda frame: tripled(frame[["a", "y"]]),
    "25 times": lambda frame: pd.concat([frame[:250]] * 25, ignore_index=True),
}


@pytest.mark.parametrize("repeat", REPEATED.values(), ids=REPEATED)
def test_intervals_hold_although_rows_repeat(repeat):
    assert 0.85 < coverage(fit(repeat(measurements(600, 0))), measurements(3000, 1)) < 0.95


@pytest.mark.parametrize("flags", ROUTES.values(), ids=ROUTES)
def test_the_printed_score_holds_although_rows_repeat(flags, command, tmp_path):
    output = command("train", tripled(measurements(800, 0)), *flags)
    assert printed(output) == pytest.approx(rmse(saved(tmp_path), measurements(3000, 1)), rel=0.15)


def test_repeated_rows_of_a_sparse_matrix_with_weights_share_a_fold():
    random = np.random.default_rng(0)
    X = random.normal(size=(3600, 30)) * (random.random((3600, 30)) < 0.2)
    y, rows = 2 * X[:, 0] + random.normal(size=3600), np.tile(np.arange(600), 3)
    model = hb.AutoRegressor(n_jobs=1).fit(csr_array(X[rows]), y[rows], random.integers(0, 4, 1800))
    lower, upper = model.predict_interval(csr_array(X[600:])).T
    assert 0.85 < np.mean((lower <= y[600:]) & (y[600:] <= upper)) < 0.95


def test_a_classifier_cannot_learn_repeated_noise(command):
    noise = tripled(measurements(500, 0).assign(y=["no", "yes"] * 250))
    assert printed(command("train", noise), name="accuracy") < 0.6
    assert hb.cross_validate(noise, "y", metric="auc", rounds=30).score < 0.6
    tuned = hb.tune(noise, "y", rounds=10, grid={"learning_rate": [0.3]}, log=None)
    assert tuned.scores["accuracy"] < 0.6
    stopped = hb.XGBClassifier(validation_fraction=0.2, early_stopping_rounds=5).fit(noise[list("abcd")], noise["y"])
    assert stopped.best_score > 0.65


# Ids that repeat


@pytest.mark.parametrize("as_text", [False, True])
def test_known_and_new_customers_each_get_their_interval(as_text):
    model = fit(customers(np.arange(150), 6, 0, as_text))
    known, new = customers(np.arange(150), 10, 1, as_text), customers(np.arange(150, 3000), 1, 2, as_text)
    assert "customer_id" in model.get_booster().feature_names
    assert 0.85 < coverage(model, known) < 0.95
    assert 0.85 < coverage(model, new) < 0.95
    assert width(model, new) > 3 * width(model, known)


@pytest.mark.parametrize(("n_ids", "n_each"), [(10, 50), (40, 60)])
def test_few_customers_with_many_rows_still_cover_new_ones(n_ids, n_each):
    """One table's customers may happen to be alike, so this is the mean of several."""
    models = [fit(customers(np.arange(n_ids) + n_ids * seed, n_each, seed)[["customer_id", "y"]]) for seed in range(8)]
    new = customers(np.arange(1000, 3000), 1, 9)
    assert 0.85 < np.mean([coverage(model, new) for model in models]) < 0.95


def test_an_id_is_new_if_no_row_with_weight_had_it():
    """Its value lies between those of known ones, and its level is declared."""
    frame = customers(np.arange(300), 6, 0)
    is_even = frame["customer_id"] % 2 == 0
    for table in (frame, frame.astype({"customer_id": "category"})):
        model = hb.AutoRegressor(n_jobs=1).fit(table.drop(columns="y"), table["y"], is_even * 1.0)
        assert width(model, table[~is_even]) > 3 * width(model, table[is_even])


@pytest.mark.parametrize("flags", ROUTES.values(), ids=ROUTES)
def test_new_customers_are_scored_too(flags, command, tmp_path):
    output = command("train", customers(np.arange(150), 6, 0), *flags)
    actual = rmse(saved(tmp_path), customers(np.arange(150, 3000), 1, 2))
    assert printed(output, "'customer_id' was new") == pytest.approx(actual, rel=0.2)
    assert printed(output) < actual / 2


def test_rows_that_are_new_in_several_ways_are_covered():
    """Customers belong to shops, and buy any product."""
    effects = np.random.default_rng(0).normal(size=(3, 4000))

    def sales(first_customer, first_product, n_customers, seed):
        random = np.random.default_rng(seed)
        customer = first_customer + random.integers(0, n_customers, 4000)
        product = first_product + random.integers(0, n_customers, 4000)
        y = effects[0, customer] + effects[1, customer // 2] / 4 + effects[2, product] + random.normal(0, 0.3, 4000)
        ids = {"customer_id": customer, "shop_id": customer // 2, "product_id": product}
        return pd.DataFrame(ids).astype(str).radd("n").assign(y=y)

    model = fit(sales(0, 0, 200, 0))
    for first_customer, first_product in ((0, 0), (200, 0), (0, 200), (200, 200)):
        assert 0.85 < coverage(model, sales(first_customer, first_product, 200, 1)) < 0.96


# Time


def test_intervals_cover_the_next_month():
    """How far the level wanders in one month is chance, so only the mean of several series can be near 90%."""
    assert 0.85 < np.mean([coverage(fit(past), future) for past, future in map(demand, range(6))]) < 0.96


@pytest.fixture(scope="module")
def forecaster():
    return fit(demand(0)[0])


def test_intervals_widen_with_the_wait_and_not_within_the_training_period(forecaster):
    past, future = demand(0)
    next_year = future.assign(time=future["time"] + pd.Timedelta(days=365))
    widths = [width(forecaster, rows) for rows in (past, future[:48], future[-48:], next_year)]
    assert widths == sorted(set(widths))
    assert widths[0] == pytest.approx(2 * 1.645 * 4, rel=0.15)


def test_an_interval_depends_on_its_row_alone_and_survives_saving(forecaster, tmp_path):
    cases = [
        (forecaster, pd.concat(demand(0))[::300]),
        (fit(customers(np.arange(0, 200, 2), 5, 0, True)), customers(np.arange(12), 1, 1, True)),
    ]
    for model, frame in cases:
        rows = frame.drop(columns="y")
        model.save_model(tmp_path / "model.json")
        alone = [saved(tmp_path).predict_interval(rows[row : row + 1])[0] for row in range(len(rows))]
        np.testing.assert_array_equal(alone, model.predict_interval(rows))
        hb.predict_file(tmp_path / "model.json", rows, tmp_path / "out.parquet", interval=0.9)
        np.testing.assert_allclose(pd.read_parquet(tmp_path / "out.parquet")[["lower", "upper"]], alone)


@pytest.mark.parametrize("flags", ROUTES.values(), ids=ROUTES)
def test_the_latest_rows_are_scored_too(flags, command):
    past = demand(0, 100)[0]
    past = past.assign(y=past["y"] + np.arange(len(past)) / 24).sample(frac=1, random_state=0)
    output = command("train", past, *flags)
    assert printed(output) < 6
    assert 10 < printed(output, "the latest 480 rows by 'time'") < 20  # the trend adds 20 in those 20 days


def test_cv_tune_and_the_report_score_new_rows_too(command, tmp_path):
    frame = customers(np.arange(150), 6, 0).assign(day=pd.date_range("2024-01-01", periods=900))
    output = command("cv", frame, "--rounds", "40")
    usual, latest, new = map(float, re.findall(r"Mean rmse (\S+)", output))
    assert min(latest, new) > 2 * usual
    assert "was new" not in command("cv", frame, "--rounds", "2", "--time", "day")
    flags = ["--rounds", "10", "--grid", "eta=0.3", "--report", str(tmp_path / "report.html")]
    output = command("tune", frame, *flags)
    assert printed(output, "was new") > 1.5 * printed(output, "never saw")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Scores on new ids" in page
    assert "the latest 180 rows" in page


def test_the_last_months_of_a_real_series_are_covered(shared_data):
    table = hb.read_table(shared_data / "messy" / "air_quality.csv", missing=["-200"], verbose=False).to_pandas()
    table = table[["Date", "Time", "PT08.S1(CO)", "PT08.S2(NMHC)", "T", "RH", "CO(GT)"]].dropna()
    table = table.rename(columns={"CO(GT)": "y"})
    n_past = len(table) * 6 // 10
    assert 0.85 < coverage(fit(table[:n_past]), table[n_past:]) < 0.97


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m%d%H"])
@pytest.mark.parametrize("n_days", [180, 200], ids=["up to the new year", "into the new year"])
def test_dates_written_as_numbers_get_the_intervals_of_dates(form, n_days):
    past, future = (part.assign(time=part["time"] + pd.Timedelta(days=186)) for part in demand(0, n_days))

    def as_numbers(frame):
        return frame.assign(time=frame["time"].dt.strftime(form).astype(int)).rename(columns={"time": "date"})

    expected = width(fit(past), future)
    assert width(fit(as_numbers(past)), as_numbers(future)) == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("n_texts", [1, 2])
def test_a_review_that_repeats_under_other_columns_stays_in_one_fold(n_texts):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), 6)) for _ in range(800)]

    def reviews(n_reviews, n_each):
        texts = {name: [" ".join(random.choice(words, 12)) for _ in range(n_reviews)] for name in "ab"[:n_texts]}
        frame = pd.DataFrame(texts).assign(y=random.integers(1, 6, n_reviews)).loc[np.arange(n_reviews).repeat(n_each)]
        return frame.assign(price=random.random(len(frame)))

    known, new = reviews(300, 3), reviews(500, 1)
    model = hb.AutoRegressor().fit(known.drop(columns="y"), known["y"])
    lower, upper = model.predict_interval(new.drop(columns="y"), coverage=0.9).T
    assert np.mean((lower <= new["y"]) & (new["y"] <= upper)) > 0.85
