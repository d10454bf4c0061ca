"""Credits what is measured of a derived feature, such as its gain or its SHAP value, to the columns that it reads."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import DerivedFeatures, Projection


def column_shares(derived: DerivedFeatures, n_columns: int) -> NDArray[np.float64]:
    """(columns + derived features, columns): each column's share of each of the trees' features.

    A row adds up to 1. A projection is divided by the sizes of its weights, and any other feature equally.
    """
    shares = np.eye(n_columns + len(derived), n_columns)
    for row, feature in zip(shares[n_columns:], derived.features, strict=True):
        sizes = np.abs(feature.weights) if isinstance(feature, Projection) else np.ones(len(feature.columns))
        row[list(feature.columns)] = sizes / sizes.sum()
    return shares
