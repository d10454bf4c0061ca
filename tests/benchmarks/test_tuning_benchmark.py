import math

import pytest

from benchmarks.generated import claims_table
from benchmarks.libraries import Settings
from benchmarks.tuning import Record, compare


def test_both_sides_reach_the_same_error_and_a_record_is_not_measured_again(xgboost, tmp_path):
    table, settings = claims_table(1000).filter(regex="cont|loss"), Settings(threads=1, rounds=3)
    results = compare(table, settings, Record(tmp_path / "record.json", math.inf))
    assert results["hornbeam"]["baseline"] == pytest.approx(results["xgboost"]["baseline"], rel=0.02)
    assert compare(table, settings, Record(tmp_path / "record.json", deadline=0)) == results
