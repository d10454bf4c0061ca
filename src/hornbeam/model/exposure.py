"""The part of a row's margin that comes from its exposure."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table


def log_exposures(table: Table, feature: int) -> NDArray[np.float64]:
    """(rows,) from a table that conforms to the model, whose ``exposure_feature`` is ``feature``."""
    exposures = table.values(feature)
    if (is_faulty := ~np.isfinite(exposures) | (exposures <= 0)).any():
        first = exposures[is_faulty][0]
        raise ValueError(
            f"{table.schema.describe(feature)} is the model's exposure, which must be finite and above 0, but one is "
            f"{'missing' if np.isnan(first) else f'{first:g}'}; set it to 1 to predict a rate"
        )
    return np.log(exposures)
