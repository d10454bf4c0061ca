"""The levels of a matrix's or a model's features, as XGBoost's ``get_categories`` returns them."""

from collections.abc import Iterator
from typing import Any

from hornbeam.data.schema import Schema
from hornbeam.runtime.optional import require


class FeatureCategories:
    """It also serves as ``feature_types``. Levels are matched by label with or without that."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def __iter__(self) -> Iterator[str]:
        schema = self._schema
        return iter(schema.types or ("c" if j in schema.categories else "q" for j in range(schema.n_features)))

    def empty(self) -> bool:
        """Whether no feature is categorical."""
        return not self._schema.categories

    def to_arrow(self) -> list[tuple[str, Any]]:
        """Each feature's name, with an Arrow array of its labels, or None if it is numeric."""
        schema = self._schema
        arrow = require("pyarrow", "to_arrow")
        labels = {j: arrow.array(levels.labels.tolist()) for j, levels in schema.categories.items()}
        return [(name, labels.get(j)) for j, name in enumerate(schema.names or map(str, range(schema.n_features)))]
