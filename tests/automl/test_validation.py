import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

import hornbeam
from hornbeam.data.splitting.splitter import Splitter

LOG = {"target_transform": "log"}


def test_scores_are_those_of_the_predictions_on_the_original_scale(sales):
    sales = sales.unique(["customer", "day", "shop", "x"], maintain_order=True)  # or two rows would share a fold
    result = hornbeam.cross_validate(sales, "y", metric="mae", params=LOG, nfold=3)
    errors = np.abs(result.predictions - sales["y"].to_numpy())
    folds = Splitter("random", np.zeros(len(sales), np.int64), 0).folds(3)
    assert result.fold_scores == pytest.approx([errors[test].mean() for _, test in folds], rel=1e-5)
    assert result.score == pytest.approx(np.mean([errors[test].mean() for _, test in folds]), rel=1e-5)
    assert result.score == min(result.table["test-mae-mean"])
    assert 10 < result.rounds < 1000


def test_a_file_and_both_kinds_of_frame_agree(sales, tmp_path):
    sales.write_csv(tmp_path / "sales.csv")
    sources = sales, sales.to_pandas(), tmp_path / "sales.csv", str(tmp_path / "sales.csv")
    assert len({hornbeam.cross_validate(source, "y", rounds=5).score for source in sources}) == 1


def test_groups_take_away_what_memorising_gains(sales):
    at_random = hornbeam.cross_validate(sales, "y", metric="mae", rounds=40).score
    assert hornbeam.cross_validate(sales, "y", metric="mae", rounds=40, group="Customer").score > 1.2 * at_random


def test_the_first_period_is_never_predicted_even_if_time_is_dropped(sales):
    result = hornbeam.cross_validate(sales, "y", rounds=3, time="day", drop=["day"])
    unknown, day = np.isnan(result.predictions), sales["day"].to_numpy()
    assert day[unknown].max() < day[~unknown].min()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group": "customer", "time": "day"}, "give one"),
        ({"group": "y"}, "both the target and the group"),
        ({"time": "shop"}, "no order"),
        ({"group": "gappy"}, "missing in 1 rows"),
        ({"nfold": 1}, "nfold"),
        ({"rounds": 0}, "rounds"),
        ({"metric": "mea"}, "unknown metric"),
        ({"params": {"n_estimators": 5}}, "see rounds"),
    ],
)
def test_bad_arguments_are_named(sales, arguments, message):
    with pytest.raises(ValueError, match=message):
        hornbeam.cross_validate(sales.with_columns(gappy=pl.col("day").shift()), "y", **arguments)


def test_groups_are_the_queries_of_a_ranking():
    random = np.random.default_rng(0)
    x, user = random.normal(size=1200), random.permutation(np.arange(1200) % 120)
    table = pl.DataFrame({"x": x, "qid": user, "stars": np.digitize(x + random.normal(size=1200), [0, 1])})
    options = {"task": "regression", "metric": "ndcg@3", "params": {"objective": "rank:ndcg"}, "rounds": 5}

    def per_user(rows, predictions):
        stars, users = table["stars"].to_numpy()[rows], user[rows]
        lists = [(stars[users == each], predictions[users == each]) for each in set(users)]
        return np.mean([ndcg_score([2**own - 1], [scores], k=3) if own.any() else 1 for own, scores in lists])

    result = hornbeam.cross_validate(table, "stars", group="qid", **options)
    assert result.score == pytest.approx(per_user(np.arange(1200), result.predictions), abs=0.01)  # ties differ
    tuned = hornbeam.tune(table, "stars", group="qid", log=None, **options)
    assert tuned.scores["ndcg@3"] == pytest.approx(per_user(tuned.held_out_rows, tuned.held_out_predictions), abs=0.03)
    with pytest.raises(ValueError, match="group='qid'"):
        hornbeam.cross_validate(table, "stars", **options)
