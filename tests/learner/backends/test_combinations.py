"""What does not combine is refused by name. ``tests/distributed`` covers workers, and what does combine."""

import numpy as np
import pytest

import hornbeam

X = np.random.default_rng(0).normal(size=(50, 3))
VECTORS = {"multi_strategy": "multi_output_tree"}


class OneBatch(hornbeam.DataIter):
    def reset(self):
        self.is_done = False

    def next(self, input_data):
        if self.is_done:
            return False
        input_data(data=X, label=X[:, :2])
        self.is_done = True
        return True


@pytest.mark.parametrize(
    ("params", "text"),
    [
        (VECTORS | {"tree_method": "exact"}, "tree_method='exact' with multi_strategy='multi_output_tree'"),
        (VECTORS | {"updater": "grow_histmaker"}, "tree_method='approx' with multi_strategy='multi_output_tree'"),
        (VECTORS | {"device": "cuda"}, "multi_strategy='multi_output_tree' on a GPU"),
    ],
)
def test_parameters_that_exclude_each_other_are_refused_before_any_data(params, text):
    with pytest.raises(ValueError, match=text):
        hornbeam.Booster(params)


@pytest.mark.parametrize(
    ("params", "text"),
    [
        ({"tree_method": "exact"}, "tree_method='exact'"),
        ({"tree_method": "approx"}, "tree_method='approx'"),
        ({"device": "cuda"}, "device='cuda'"),
        ({"process_type": "update", "updater": "refresh"}, "process_type='update'"),
    ],
)
def test_what_needs_the_rows_in_memory(params, text, tmp_path):
    pages = hornbeam.ExtMemQuantileDMatrix(OneBatch(str(tmp_path)))
    earlier = hornbeam.train({}, pages, 1)
    with pytest.raises(ValueError, match=f"{text} on pages on disk; use a QuantileDMatrix"):
        hornbeam.train(params, pages, 1, xgb_model=earlier)
