"""The methods of the ``Booster`` that show what is in a model."""

import os
from importlib.util import find_spec
from typing import Any, TextIO

import numpy as np

from hornbeam.api.booster.state import State
from hornbeam.errors import unknown
from hornbeam.model.formats.atomic import write_atomically
from hornbeam.model.formats.dumps.table import trees_table
from hornbeam.model.formats.dumps.text import dump_trees, join_dumps
from hornbeam.model.formats.feature_map import FeatureMap, feature_name, feature_type, with_feature_map
from hornbeam.model.importance import MEANINGS, importances, thresholds_of
from hornbeam.runtime.optional import require


class Inspecting(State):
    """Dumps and importance. ``fmap`` is always the path of a feature map, which renames the features."""

    def get_dump(self, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text") -> list[str]:
        """Each tree as "text", "json" or "dot". ``with_stats`` adds gains and covers."""
        schema = with_feature_map(self._model.schema, fmap)
        return dump_trees(schema, self._model.forest.trees, dump_format, bool(with_stats))

    def dump_model(
        self,
        fout: str | os.PathLike[str] | TextIO,
        fmap: FeatureMap = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Write ``get_dump`` to a path or an open file. A dump is for reading: only ``save_model``'s files load."""
        text = join_dumps(self.get_dump(fmap, with_stats, dump_format), dump_format)
        if isinstance(fout, str | os.PathLike):
            write_atomically(fout, text.encode())
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: FeatureMap = "") -> Any:
        """A pandas table of all nodes. At a leaf, the column ``Gain`` holds the leaf's value."""
        return trees_table(with_feature_map(self._model.schema, fmap), self._model.forest.trees)

    def get_score(self, fmap: FeatureMap = "", importance_type: str = "weight") -> dict[str, float]:
        """Each used feature's "weight" (number of splits), "gain", "cover", "total_gain" or "total_cover"."""
        if importance_type not in MEANINGS:
            raise ValueError(f"importance_type must be one of {', '.join(MEANINGS)}, not {importance_type!r}")
        schema = with_feature_map(self._model.schema, fmap)
        scores = importances(self._model.forest)[importance_type]
        return {feature_name(schema, feature): score for feature, score in scores.items()}

    def get_fscore(self, fmap: FeatureMap = "") -> dict[str, float]:
        """Each used feature's number of splits."""
        return self.get_score(fmap)

    def get_split_value_histogram(
        self, feature: str, fmap: FeatureMap = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """The upper edge (``SplitValue``) and ``Count`` of each bin that holds some of a feature's finite thresholds.

        There are as many bins as distinct thresholds, or ``bins`` if that is fewer. Without pandas it is an array.
        """
        schema = with_feature_map(self._model.schema, fmap)
        names = [feature_name(schema, j) for j in range(schema.n_features)]
        if feature not in names:
            raise unknown("feature", feature, names)
        number = names.index(feature)
        if number in schema.categories:
            raise ValueError(f"{feature!r} is categorical, so its splits have no thresholds; see trees_to_dataframe")
        values = thresholds_of(self._model.forest, number)
        values = np.ceil(values) if feature_type(schema, number) == "int" else values
        values = values[np.isfinite(values)]
        n_distinct = len(np.unique(values))
        counts, edges = np.histogram(values, max(n_distinct if bins is None else min(n_distinct, bins), 1))
        table = np.column_stack([edges[1:], counts])[counts > 0]
        if as_pandas and find_spec("pandas"):
            return require("pandas", "as_pandas").DataFrame(table, columns=["SplitValue", "Count"])
        return table
