"""What cannot be right across workers is a clear error on every one of them. Callbacks act as one."""

import numpy as np
import pandas as pd
import pytest

import hornbeam
from hornbeam import collective
from hornbeam.api.callbacks import LearningRateScheduler, TrainingCallback
from tests.distributed.jobs import coarse_table, messages, results, share

N = 900
X, SIGNAL = coarse_table(N)
BINARY = (SIGNAL > 0).astype(float)
BOUNDS = (0, 300, 300, 600, N)


def train(rank, params=None, rounds=2, fields=None, **options):
    matrix = share(BOUNDS, rank, X, **{"label": BINARY} | (fields or {}))
    options = {"evals": [(matrix, "own")], "verbose_eval": False} | options
    return hornbeam.train({"nthread": 1, "max_depth": 2} | (params or {}), matrix, rounds, **options)


def refused(work, text):
    for message in messages(4, work):
        assert text in message


@pytest.mark.parametrize(
    ("params", "text"),
    [
        ({"objective": "survival:cox"}, "survival:cox across workers"),
        ({"tree_method": "exact"}, "tree_method='exact' across workers"),
        ({"tree_method": "approx"}, "tree_method='approx' across workers"),
        ({"device": "cuda"}, "device='cuda' across workers"),
        ({"eval_metric": "cox-nloglik"}, "cox-nloglik across workers"),
        ({"eval_metric": "ams@0.1"}, "ams@0.1 across workers"),
        ({"objective": "rank:ndcg"}, "needs groups"),
        ({"eval_metric": "ndcg"}, "needs groups"),
    ],
)
def test_what_needs_one_machine(params, text):
    refused(lambda rank: train(rank, params), text)


def test_revising_a_model_needs_one_machine():
    earlier = hornbeam.train({"nthread": 1, "max_depth": 2}, hornbeam.DMatrix(X, BINARY), 2)
    params = {"process_type": "update", "updater": "refresh"}
    refused(lambda rank: train(rank, params, xgb_model=earlier), "process_type='update' across workers")


def test_cv_needs_one_machine():
    refused(lambda rank: hornbeam.cv({}, share(BOUNDS, rank, X, label=BINARY)), "cv across workers")


def test_labels():
    logistic = {"objective": "binary:logistic"}
    refused(lambda rank: train(rank, logistic, fields={"label": BINARY + 5 * (np.arange(N) == 607)}), "in row 7")
    refused(lambda rank: train(rank, logistic, fields={"label": 0 * BINARY}), "all 900 rows")
    refused(lambda rank: hornbeam.train({}, collective.empty_matrix()), "the data is empty")


def test_a_group_on_two_workers():
    for qid in (np.arange(N) // 7, np.arange(N) % 50):
        refused(lambda rank, qid=qid: train(rank, {"objective": "rank:ndcg"}, fields={"qid": qid}), "several workers")


def test_workers_that_were_given_different_jobs():
    earlier = hornbeam.train({"nthread": 1, "max_depth": 2}, hornbeam.DMatrix(X, BINARY), 1)
    refused(lambda rank: train(rank, {"eta": 0.1 if rank else 0.2}), "the parameter learning_rate")
    refused(lambda rank: train(rank, rounds=2 + (rank == 3)), "the number of rounds")
    refused(lambda rank: train(rank, xgb_model=None if rank else earlier), "the model to start from")
    refused(lambda rank: train(rank, fields={"weight": 1 + BINARY} if rank else {}), "the field weight")
    refused(lambda rank: train(rank, callbacks=[LearningRateScheduler([0.1 + rank] * 2)]), "the trees just grown")


@pytest.mark.parametrize(("odd", "text"), [({"a": ["x", "y"]}, "one type"), ({"b": [1, 2]}, "same columns")])
def test_tables_that_differ(odd, text):
    frames = [pd.DataFrame({"a": [1, 2]})] * 3 + [pd.DataFrame(odd)]
    refused(lambda rank: hornbeam.train({}, hornbeam.DMatrix(frames[rank], [0, 1])), text)


def test_a_failure_in_a_later_round_reaches_all():
    class Faulty(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 1 and collective.get_rank() == 2:
                raise ValueError("the disk is full")

    refused(lambda rank: train(rank, callbacks=[Faulty()]), "the disk is full")


def test_one_worker_stops_all_and_one_prints(capsys):
    class Impatient(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            return epoch == 2 and collective.get_rank() == 3

    boosters = results(4, lambda rank: train(rank, rounds=9, callbacks=[Impatient()], verbose_eval=True))
    assert [booster.num_boosted_rounds() for booster in boosters] == [3] * 4
    assert [line[:3] for line in capsys.readouterr().out.splitlines()] == ["[0]", "[1]", "[2]"]


def test_a_custom_metric_is_a_mean_or_combines_its_own_sums():
    def local_root(predictions, matrix):
        return "root", np.sqrt(np.mean((predictions - matrix.get_label()) ** 2))

    def shared_root(predictions, matrix):
        errors = (predictions - matrix.get_label()) ** 2
        total, count = collective.allreduce(np.array([errors.sum(), len(errors)], float), collective.Op.SUM)
        return "root", np.sqrt(total / count)

    def scores(rank):
        log = {}
        train(rank, custom_metric=shared_root, evals_result=log, early_stopping_rounds=2)
        return log["own"]

    refused(lambda rank: train(rank, custom_metric=local_root), "'root' is not a mean over rows")
    for log in results(4, scores):
        assert log["root"] == pytest.approx(log["rmse"], rel=1e-6)
