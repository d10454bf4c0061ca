"""Kernels check no index, so a selection of the tests runs again with Numba's checks on."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Struct
from hornbeam.runtime.parallel.team import Team

CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
SELECTION = [
    "learner/growth/test_bounds.py::test_the_checks_reach_into_helpers",
    "learner/growth/test_integer_sums.py",
    "learner/growth/test_repeatable.py::test_training_margins_are_predictions",
    "learner/growth/test_repeatable.py::test_training_margins_are_predictions_in_every_storage",
    "learner/growth/test_repeatable.py::test_running_out_of_histograms_changes_no_bit",
    "learner/growth/test_repeatable.py::test_the_size_of_shards_changes_no_bit",
    "learner/growth/test_repeatable.py::test_growing_trees_one_to_a_thread_changes_no_bit",
    "learner/growth/test_hard_tables.py::test_features_that_cannot_split_give_the_mean",
    "learner/growth/test_hard_tables.py::test_only_the_order_of_values_matters",
    "learner/growth/test_hard_tables.py::test_without_limits_every_row_gets_a_leaf",
    "learner/growth/test_many_levels.py::test_when_levels_are_split_into_sets",
    "learner/growth/test_exact.py::test_margins_are_predictions_on_any_number_of_threads",
    "learner/growth/test_exact.py::test_each_form_of_sums_gives_the_same_trees",
    "learner/growth/test_exact.py::test_any_two_values_can_be_parted",
    "learner/growth/test_exact.py::test_features_that_cannot_split_give_the_mean",
    "learner/growth/test_approx.py::test_new_codes_are_those_of_a_fresh_encoding",
    "data/test_binned.py",
    "data/test_summary.py::test_counting_few_values_gives_what_sorting_them_does",
    "model/test_predictor.py::test_sifting_gives_the_margins_of_a_prediction",
    "properties/test_laws.py::test_random_problems_give_xgboosts_trees",
]


class Cells(Struct):
    values = Array(np.int64)


@helper
def write_past_the_end(values):
    values[len(values)] = 1


@task
def overrun(cells: Cells, item, worker):
    write_past_the_end(cells.values)


def test_the_checks_reach_into_helpers():
    memory = np.zeros(2, np.int64)
    if CHECKED:
        with pytest.raises(RuntimeError, match="overrun failed"):
            Team(1).run(overrun, Cells(values=memory[:1]))
    else:
        Team(1).run(overrun, Cells(values=memory[:1]))
    assert memory[1] == (not CHECKED)


def test_no_index_is_out_of_bounds():
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *SELECTION],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
