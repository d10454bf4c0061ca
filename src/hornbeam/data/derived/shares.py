"""Credits what is measured of a derived feature, such as its gain or its SHAP value, to the columns that it reads."""

from typing import TYPE_CHECKING

import numpy as np

from hornbeam.data.derived.features import DerivedFeatures, Projection

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def column_shares(derived: DerivedFeatures, n_columns: int) -> "csr_array":
    """(columns + derived features, columns): each column's share of each of the trees' features.

    A row adds up to 1. A projection is divided by the sizes of its weights, and any other feature equally.
    """
    from scipy.sparse import csr_array

    shares = [np.ones(n_columns)]
    for feature in derived.features:
        sizes = np.abs(feature.weights) if isinstance(feature, Projection) else np.ones(len(feature.columns))
        shares.append(sizes / sizes.sum())
    columns = np.concatenate([np.arange(n_columns), *(feature.columns for feature in derived.features)])
    starts = np.cumsum([0, *[1] * n_columns, *map(len, shares[1:])])
    return csr_array((np.concatenate(shares), columns, starts), shape=(n_columns + len(derived), n_columns))
