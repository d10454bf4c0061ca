"""Monotone and interaction constraints, from names and numbers to arrays over a table's features."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.errors import unknown


def _features(parameter: str, entries: Sequence[int | str], schema: Schema) -> list[int]:
    names = {name: j for j, name in enumerate(schema.names or ())}
    for entry in entries:
        if isinstance(entry, str) and entry not in names:
            if not names:
                raise ValueError(f"{parameter} names {entry!r}, but the data's columns have no names; use numbers")
            raise unknown(f"column in {parameter}", entry, names)
        if isinstance(entry, int) and not 0 <= entry < schema.n_features:
            raise ValueError(f"{parameter} refers to column {entry}, but the data has {schema.n_features} columns")
    return [names[entry] if isinstance(entry, str) else entry for entry in entries]


def monotone_directions(constraints: Sequence[int] | Mapping[str, int], schema: Schema) -> NDArray[np.int8]:
    """1, -1 or 0 for each feature. A short list leaves the last features free, as in XGBoost."""
    directions = np.zeros(schema.n_features, np.int8)
    if not constraints:
        return directions
    if isinstance(constraints, Mapping):
        numbered = [int(key) if key.isdecimal() and key not in (schema.names or ()) else key for key in constraints]
        directions[_features("monotone_constraints", numbered, schema)] = list(constraints.values())
    elif len(constraints) > schema.n_features:
        raise ValueError(f"monotone_constraints has {len(constraints)} entries for {schema.n_features} columns")
    else:
        directions[: len(constraints)] = constraints
    for j in schema.categories:
        if directions[j]:
            raise ValueError(
                f"monotone_constraints orders {schema.describe(j)}, which is categorical; give its levels as numbers"
            )
    return directions


def interaction_groups(
    groups: Sequence[Sequence[int | str]], schema: Schema
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each group starts among the members, and the members."""
    members = [sorted(set(_features("interaction_constraints", group, schema))) for group in groups]
    return np.cumsum([0, *map(len, members)]), np.array([j for group in members for j in group], np.int64)
