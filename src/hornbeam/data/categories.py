"""The levels of a matrix's or a model's features, as XGBoost's ``get_categories`` returns them."""

from collections.abc import Iterator
from typing import Any

from hornbeam.data.schema import Schema
from hornbeam.runtime.optional import require


class FeatureCategories:
    """The levels of the categorical features of a matrix or a model, as ``get_categories`` returns them.

    It can be passed as a matrix's ``feature_types``. Levels are matched by label with or without that.

    Parameters
    ----------
    schema : Schema
        The description of the columns, which ``get_categories`` supplies.

    Examples
    --------
    >>> import hornbeam
    >>> import pandas as pd
    >>> data = hornbeam.DMatrix(pd.DataFrame({"town": ["Bath", "Ayr", "Bath"]}))
    >>> {name: levels.to_pylist() for name, levels in data.get_categories().to_arrow()}
    {'town': ['Ayr', 'Bath']}
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def __iter__(self) -> Iterator[str]:
        schema = self._schema
        return iter(schema.types or ("c" if j in schema.categories else "q" for j in range(schema.n_features)))

    def empty(self) -> bool:
        """Tell whether there are no levels at all.

        Returns
        -------
        bool
            True if no feature is categorical.
        """
        return not self._schema.categories

    def to_arrow(self) -> list[tuple[str, Any]]:
        """List each feature's levels. It needs pyarrow.

        Returns
        -------
        list of (str, pyarrow.Array or None) pairs
            Each feature's name with its labels, or with None if it is numeric.
        """
        schema = self._schema
        arrow = require("pyarrow", "to_arrow")
        labels = {j: arrow.array(levels.labels.tolist()) for j, levels in schema.categories.items()}
        return [(name, labels.get(j)) for j, name in enumerate(schema.names or map(str, range(schema.n_features)))]
