"""Losses for a real-valued target."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.objectives.base import Floats, Objective
from hornbeam.objectives.pointwise import Pair, gradient_task
from hornbeam.runtime.elementary import ONE
from hornbeam.runtime.jit import helper

_BLURRED = 2**13  # at this ratio of centre to spread, float32 has about a thousand steps for the spread
_SAMPLE_ROWS = 1024
_LARGEST, _LEAST = 1e38, 1e-36  # differences of labels, and small fractions of them, must fit float32


@helper
def squared_error(margin: np.float32, label: np.float32, option: np.float32) -> Pair:
    return margin - label, ONE


class SquaredError(Objective):
    name = "reg:squarederror"
    default_metric = "rmse"
    gradient_task = gradient_task(squared_error)

    def check_labels(self, labels: Floats) -> None:
        if max(labels.max(), -labels.min()) > _LARGEST:
            refuse_labels(self.name, labels, abs(labels) > _LARGEST, f"of at most {_LARGEST:g} in size")

    def check_learnable(self, labels: Floats) -> None:
        for spread in np.ptp(labels, axis=1):
            if 0 < spread < _LEAST:
                raise ValueError(f"the labels span only {spread:g}, too little for a float32 leaf; scale them up")

    def offset(self, labels: Floats) -> NDArray[np.float64] | None:
        offsets = np.array([_offset(column) for column in labels])
        return offsets if offsets.any() else None


def _offset(labels: Floats) -> float:
    """The median if the usual distance from it is tiny in comparison, else 0. Outliers sway neither."""
    sample = np.sort(labels[:: -(-len(labels) // _SAMPLE_ROWS)])
    tail = len(sample) // 20
    median, spread = float(sample[len(sample) // 2]), float(sample[-1 - tail] - sample[tail]) / 4
    return median if 0 < (spread or float(np.ptp(labels))) * _BLURRED < abs(median) else 0.0
