"""Draws small sets of columns at random, and favours the useful ones."""

import numpy as np
from numpy.typing import NDArray


def draw_sets(odds: NDArray[np.float64], size: int, random: np.random.Generator) -> NDArray[np.intp]:
    """(sets, size) positions, drawn without replacement. ``odds`` is (sets, positions), and not negative.

    Each position gets an exponential waiting time at the rate of its odds, and the earliest are taken.
    """
    with np.errstate(divide="ignore"):
        waiting_times = random.exponential(size=odds.shape) / odds
    return waiting_times.argsort(axis=1, kind="stable")[:, :size]
