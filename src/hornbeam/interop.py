"""Taking in models from XGBoost, which is never imported for that, and fitting ours to other tools."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster, as_booster
from hornbeam.api.docstrings import with_entries_of
from hornbeam.data.schema import Categories
from hornbeam.model.formats.feature_map import feature_name

__all__ = ["as_booster", "without_labels"]


@with_entries_of(as_booster)
def without_labels(model: Any) -> tuple[Booster, dict[str, list[Any]]]:
    """Make a copy of a model that takes numbers only, for tools such as treelite that cannot read category labels.

    Such tools cannot compute derived features either. So the copy takes any of those as further columns, as an Auto
    estimator's ``features(X)`` gives them.

    Parameters
    ----------
    model
        As for ``as_booster``.

    Returns
    -------
    booster : Booster
        The copy. It takes each label's position in its list as the code, and NaN for a label that is not there.
    labels : dict of str to list
        The labels of each categorical feature, by the feature's name.

    Examples
    --------
    >>> import hornbeam
    >>> import pandas as pd
    >>> data = hornbeam.DMatrix(pd.DataFrame({"town": ["Bath", "Ayr", "Bath"]}), label=[3, 1, 4])
    >>> coded, labels = hornbeam.interop.without_labels(hornbeam.train({}, data))
    >>> labels
    {'town': ['Ayr', 'Bath']}
    >>> prediction_for_bath = coded.inplace_predict([[1]])
    """
    booster = as_booster(model).copy()
    schema = booster._model.tree_schema
    booster._model.derived = None
    labels = {j: levels.labels.tolist() for j, levels in schema.categories.items() if not levels.coded}
    coded = {j: Categories(np.arange(len(listed)), coded=True) for j, listed in labels.items()}
    booster._model.schema = replace(schema, categories=schema.categories | coded)
    return booster, {feature_name(schema, j): listed for j, listed in labels.items()}
