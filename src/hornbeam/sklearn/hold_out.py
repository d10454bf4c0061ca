"""The rows that ``validation_fraction`` keeps from training."""

import numpy as np

from hornbeam.api.matrix import DMatrix
from hornbeam.api.training.folds import slice_with_queries
from hornbeam.learner.params.readers import number

_FRACTION = number("between 0 and 1", lambda value: 0 < value < 1)


def hold_out(matrix: DMatrix, fraction: float, seed: int, stratify: bool) -> tuple[DMatrix, DMatrix]:
    """The training part and the held-out part.

    Queries stay whole, as do rows that repeat one another, and every class keeps a training row.
    """
    from hornbeam.automl.fitting.splits import Splitter  # which imports polars, as few fits need to

    fraction = _FRACTION("validation_fraction", fraction)
    info = matrix._data.info
    seed = seed % 2**64
    queries = info.group_numbers
    if queries is None:
        splitter = Splitter.at_random(matrix, stratify and info.label is not None and info.label.ndim == 1, seed)
    else:
        splitter = Splitter("random", np.zeros(info.n_rows, np.int64), seed, together=queries)
    kept, held = splitter.share(fraction)
    if not len(held):
        raise ValueError(f"validation_fraction finds nothing to hold out of these {info.n_rows} rows; use more data")
    return slice_with_queries(matrix, kept, queries), slice_with_queries(matrix, held, queries)
