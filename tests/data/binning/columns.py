"""Generated columns that several tests of binning share."""

import numpy as np


def delays(random, n_rows):
    """Whole minutes, as of flights: most are tied near zero, and a few hundred values make a long tail."""
    late = random.lognormal(3.3, 1.0, n_rows) * (random.random(n_rows) < 0.3)
    return np.round(random.normal(-3, 4, n_rows) + late)
