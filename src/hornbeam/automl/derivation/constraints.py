"""Keeps a user's constraints true of a model with derived features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.data.derived.features import DerivedFeature
from hornbeam.data.schema import Schema
from hornbeam.learner.growth.settings import TreeSettings, interaction_groups, monotone_directions


class Constraints:
    """The constraints in ``settings``, on the columns of ``schema``.

    No derived feature may read a monotone column, since few would be monotone in it. A feature of several columns
    makes them interact, so they must share a group, and the feature is then a member of each group that has them all.
    """

    def __init__(self, settings: TreeSettings, schema: Schema) -> None:
        self._n_columns = schema.n_features
        self._directions = monotone_directions(settings.monotone_constraints, schema)
        self.monotone_columns: frozenset[int] = frozenset(np.flatnonzero(self._directions).tolist())
        self._groups: list[frozenset[int]] = []
        if settings.interaction_constraints:
            starts, members = interaction_groups(settings.interaction_constraints, schema)
            self._groups = [frozenset(group.tolist()) for group in np.split(members, starts[1:-1])]
            alone = set(range(schema.n_features)).difference(members.tolist())
            self._groups += [frozenset([j]) for j in sorted(alone)]

    def allows(self, feature: DerivedFeature) -> bool:
        is_in_a_group = not self._groups or any(group.issuperset(feature.columns) for group in self._groups)
        return is_in_a_group and self.monotone_columns.isdisjoint(feature.columns)

    def parameters(self, features: Sequence[DerivedFeature] = ()) -> dict[str, Any]:
        """The constraints by number, for trees that read the columns and then these features."""
        found: dict[str, Any] = {}
        if self.monotone_columns:
            found["monotone_constraints"] = tuple(self._directions.tolist())
        if self._groups:
            numbered = list(enumerate(features, self._n_columns))
            found["interaction_constraints"] = [
                [*sorted(group), *(number for number, feature in numbered if group.issuperset(feature.columns))]
                for group in self._groups
            ]
        return found
