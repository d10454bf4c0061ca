"""Different queries stay apart, whatever the type of their ids and however the rows arrive."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam as hb
from hornbeam.distributed.local_data import LocalData
from tests.api.matrix.test_from_batches import Listed

STEPS = [0, 0, 2, 1, 1, 2]
LONG = [2**64 - 9 + step for step in STEPS]
TIMES = np.datetime64("2024-01-01", "ns") + np.array(STEPS)
NEARBY_IDS = {
    "uint64": np.array(LONG, np.uint64),
    "column": np.array(LONG, np.uint64)[:, None],
    "list": LONG,
    "signs": [-1, -1, 2**63 + 1, 2**63, 2**63, 2**63 + 1],
    "128 bits": [2**100 + step for step in STEPS],
    "decimals": np.array(list(map(Decimal, LONG))),
    "pandas": pd.Series(LONG, dtype="UInt64"),
    "frame": pd.DataFrame({"qid": np.array(LONG, np.uint64)}),
    "polars": pl.Series(LONG, dtype=pl.UInt64),
    "polars decimals": pl.Series(list(map(Decimal, LONG))),
    "arrow": pa.array(LONG, pa.uint64()),
    "nanoseconds": TIMES,
    "zoned": pd.Series(TIMES).dt.tz_localize("UTC"),
}


def batches(*query_ids):
    return [{"data": np.arange(len(ids))[:, None], "qid": ids} for ids in query_ids]


@pytest.mark.parametrize("form", NEARBY_IDS)
def test_long_ids_that_differ_in_the_last_digit_are_different_queries(form, tmp_path):
    ids = NEARBY_IDS[form]
    matrix = hb.DMatrix(np.eye(6), qid=ids)
    matrix.save_binary(tmp_path / "matrix")
    for each in (matrix, hb.DMatrix(tmp_path / "matrix"), hb.DMatrix(Listed(batches(ids[:2], ids[2:])))):
        assert each._data.info.group_numbers.tolist() == STEPS


def test_signed_and_unsigned_batches_are_joined_exactly():
    source = Listed(batches(np.array([2**62, 2**62 + 1]), np.array([2**62 + 2, 2**63], np.uint64)))
    assert hb.DMatrix(source).get_group().tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("ids", [np.array(LONG, float), np.float32(20240101 + np.array(STEPS)), [1, 2, 3, 4, 5, 1e18]])
def test_ids_that_a_float_type_has_rounded_are_refused(ids):
    with pytest.raises(ValueError, match=r"qid is \d+ in row \d.*integers or as text"):
        hb.DMatrix(np.eye(6), qid=ids)


@pytest.mark.parametrize("kind", [hb.DMatrix, hb.QuantileDMatrix, hb.ExtMemQuantileDMatrix])
@pytest.mark.parametrize(
    "query_ids",
    [[np.arange(10).repeat(4)] * 5, [[3, 1, 2, 1], [1, 2, 3]], [["a", "b"], ["c"], ["a"]], [[0, 0], [0, 0, 0]]],
    ids=["from 0", "shuffled", "text", "one each"],
)
def test_ids_that_restart_in_a_batch_are_refused(kind, query_ids):
    with pytest.raises(ValueError, match=r"qid.*numbers its own queries.*set_info"):
        kind(Listed(batches(*query_ids)))


def test_a_query_may_go_on_through_several_batches():
    assert hb.DMatrix(Listed(batches([5, 7], [7, 7], [7, 2]))).get_group().tolist() == [1, 1, 4]


def test_scattered_queries_are_set_on_the_matrix_or_come_from_one_table():
    matrix = hb.QuantileDMatrix(Listed([{"data": np.eye(3)}] * 2))
    matrix.set_info(qid=[1, 2, 3, 1, 2, 3])
    assert matrix.get_group().tolist() == [2, 2, 2]
    assert LocalData.from_parts(batches([1, 2, 3], [1, 2, 3]), {}).take_matrix().get_group().tolist() == [2, 2, 2]
