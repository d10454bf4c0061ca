"""The rows that ``validation_fraction`` keeps from training."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.dmatrix import DMatrix
from hornbeam.params.readers import number

_FRACTION = number("between 0 and 1", lambda value: 0 < value < 1)


def hold_out(matrix: DMatrix, fraction: float, seed: int, stratify: bool) -> tuple[DMatrix, DMatrix]:
    """The training part and the held-out part. Groups stay whole, and every class keeps a training row."""
    info, random = matrix.info, np.random.default_rng(seed % 2**64)
    fraction = _FRACTION("validation_fraction", fraction)
    groups = info.group_numbers
    if groups is not None:
        strata = [np.unique(groups)]
    elif stratify and info.label is not None and info.label.ndim == 1:
        strata = [np.flatnonzero(info.label == label) for label in np.unique(info.label)]
    else:
        strata = [np.arange(info.n_rows)]
    chosen = [
        random.permutation(units)[: min(max(round(fraction * len(units)), 1), len(units) - 1)] for units in strata
    ]
    held = np.isin(np.arange(info.n_rows) if groups is None else groups, np.concatenate(chosen))
    if not held.any():
        raise ValueError(f"validation_fraction finds nothing to hold out of these {info.n_rows} rows; use more data")
    return _part(matrix, ~held, groups), _part(matrix, held, groups)


def _part(matrix: DMatrix, kept: NDArray[np.bool_], groups: NDArray[np.intp] | None) -> DMatrix:
    part = matrix.slice(np.flatnonzero(kept), allow_groups=True)
    if groups is not None:
        part.set_info(qid=groups[kept])
    return part
