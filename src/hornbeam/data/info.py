"""What a matrix holds beside its features: labels, weights, margins and groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.inputs.tables import to_numbers
from hornbeam.data.query_ids import QueryIds, read_query_ids

ROW_FIELDS = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")
"""The fields of floats that go with the rows."""

FLOAT_FIELDS = (*ROW_FIELDS, "feature_weights")
_NO_GROUPS = dict.fromkeys(("group_starts", "group_order", "qid", "group_ids"))


@dataclass(frozen=True, eq=False)
class Info:
    """Validated, C-contiguous copies of the user's values. ``updated`` is the way to set them."""

    n_rows: int
    n_features: int

    label: NDArray[Any] | None = None
    """(rows,), finite; or (rows, targets), with NaN where one is missing. Float64 if float32 cannot hold the type."""

    weight: NDArray[np.float32] | None = None
    """One for each row or, as XGBoost's ranking has it, for each group: see ``row_weights``."""

    base_margin: NDArray[Any] | None = None
    """(rows,) or (rows, outputs), finite, and typed as the label is."""

    group_starts: NDArray[np.int64] | None = None
    """Where each group starts, and then the number of rows. Rows count in ``group_order``."""

    group_order: NDArray[np.intp] | None = None
    """The rows by ascending ``qid``, or None if the groups already lie in that order."""

    qid: NDArray[Any] | None = None
    """For each row, a number that sorts and ties as its query's id does."""

    label_lower_bound: NDArray[Any] | None = None
    label_upper_bound: NDArray[Any] | None = None
    feature_weights: NDArray[np.float32] | None = None

    group_ids: NDArray[Any] | None = None
    """For each group, its ``qid`` as the user gave it."""

    @property
    def awaits_groups(self) -> bool:
        """Whether there are fewer weights than rows, and as yet no groups that they could belong to."""
        return self.weight is not None and len(self.weight) < self.n_rows and self.group_starts is None

    @property
    def row_weights(self) -> NDArray[np.float32] | None:
        """One weight for each row, also where they were given by group."""
        if self.weight is None or len(self.weight) == self.n_rows:
            return self.weight
        self._check_weight_count()
        return self.weight[self.group_numbers]

    @property
    def group_numbers(self) -> NDArray[np.intp] | None:
        """Each row's group, counted from 0."""
        if self.group_starts is None:
            return None
        numbers = np.empty(self.n_rows, np.intp)
        sizes = np.diff(self.group_starts)
        numbers[slice(None) if self.group_order is None else self.group_order] = np.arange(len(sizes)).repeat(sizes)
        return numbers

    def updated(self, **fields: Any) -> "Info":
        """With fields set from user input, under XGBoost's names. None keeps a field and [] clears it."""
        given = {name: value for name, value in fields.items() if value is not None}
        if "group" in given and "qid" in given:
            raise ValueError("give either group or qid, not both")
        changes: dict[str, Any] = {}
        for name, value in given.items():
            if name == "qid":
                changes |= _NO_GROUPS | self._groups_by_id(read_query_ids(value))
            elif name == "group":
                changes |= _NO_GROUPS | self._groups_by_size(read_floats(name, value))
            else:
                values = read_floats(name, value)
                changes[name] = self._checked(name, values) if values.size else None
        info = replace(self, **changes)
        if not info.awaits_groups:
            info._check_weight_count()
        return info

    def take(self, rows: NDArray[np.intp]) -> "Info":
        """The given rows, without groups."""
        fields = {name: getattr(self, name) for name in ROW_FIELDS} | {"weight": self.row_weights}
        taken: dict[str, Any] = {name: values[rows] for name, values in fields.items() if values is not None}
        return Info(len(rows), self.n_features, feature_weights=self.feature_weights, **taken)

    def _checked(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        if name == "base_margin":
            values = margins_by_row(values, self.n_rows)
        _check_dimensions(name, values, 2 if name in ("label", "base_margin") else 1)
        if name == "feature_weights":
            _check_length(name, values, self.n_features, "columns")
        elif name != "weight":
            _check_length(name, values, self.n_rows, "rows")
        if name in ("weight", "feature_weights"):
            in_range = (values >= 0) & (values <= np.finfo(np.float32).max)
            _require(in_range, name, values, "negative, missing or too large for float32")
            values = values.astype(np.float32, copy=False)
            if not values.any():
                raise ValueError(f"{name} is zero throughout, at float32 precision; some must be positive")
        elif name == "label" and values.ndim == 2:
            _require(~np.isinf(values), name, values, "infinite")
        elif name in ("label", "base_margin"):
            _require(np.isfinite(values), name, values, "missing or infinite")
        else:
            _require(~np.isnan(values), name, values, "missing (an open end is 0 or infinity)")
        return values

    def _groups_by_size(self, sizes: NDArray[Any]) -> dict[str, Any]:
        if not sizes.size:
            return {}
        _check_dimensions("group", sizes, 1)
        _require((sizes >= 0) & (sizes == np.floor(sizes)), "group", sizes, "not a count of rows")
        check_group_sizes(sizes, self.n_rows)
        return {"group_starts": np.append(0, sizes.astype(np.int64).cumsum())}

    def _groups_by_id(self, queries: QueryIds) -> dict[str, Any]:
        ids, keys = queries
        if not keys.size:
            return {}
        _check_dimensions("qid", keys, 1)
        _check_length("qid", keys, self.n_rows, "rows")
        _require(~np.isnan(keys), "qid", keys, "missing")
        order = None if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
        ordered = keys if order is None else keys[order]
        starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        first_rows = starts[:-1] if order is None else order[starts[:-1]]
        return {"group_starts": starts, "group_order": order, "qid": keys, "group_ids": ids[first_rows]}

    def _check_weight_count(self) -> None:
        if self.weight is None or len(self.weight) == self.n_rows:
            return
        sizes = f"weight has {len(self.weight)} entries, but the data has {self.n_rows} rows"
        if self.group_starts is None:
            raise ValueError(f"{sizes} and no groups; give a weight for each row, or set the groups")
        if len(self.weight) != len(self.group_starts) - 1:
            raise ValueError(f"{sizes} in {len(self.group_starts) - 1} groups")


def _numbers(name: str, data: Any) -> NDArray[Any]:
    try:
        values = np.atleast_1d(to_numbers(data))
    except ValueError as error:
        raise ValueError(f"{name} cannot be used: {error}") from error
    return values[:, 0] if values.shape[1:] == (1,) else values


def read_floats(name: str, data: Any) -> NDArray[Any]:
    values = _numbers(name, data)
    return np.array(values, np.result_type(values.dtype, np.float32), order="C")


def margins_by_row(values: NDArray[Any], n_rows: int) -> NDArray[Any]:
    """XGBoost takes several outputs flat, row after row."""
    is_flat = values.ndim == 1 and len(values) > n_rows and not len(values) % n_rows
    return values.reshape(n_rows, -1) if is_flat else values


def check_group_sizes(sizes: NDArray[Any], n_rows: int) -> None:
    if (total := sizes.sum(dtype=np.float64)) != n_rows:
        raise ValueError(f"the sizes in group add up to {total:.0f}, but the data has {n_rows} rows")


def _check_dimensions(name: str, values: NDArray[Any], most: int) -> None:
    if values.ndim > most:
        raise ValueError(f"{name} has too many dimensions: its shape is {values.shape}")


def _check_length(name: str, values: NDArray[Any], expected: int, unit: str) -> None:
    if len(values) != expected:
        raise ValueError(f"{name} has {len(values)} entries, but the data has {expected} {unit}")


def _require(good: NDArray[np.bool_], name: str, values: NDArray[Any], fault: str) -> None:
    if not good.all():
        wrong = np.argwhere(~good)
        place = "position" if name in ("feature_weights", "group") else "row"
        raise ValueError(
            f"{name} is {fault} in {len(wrong)} of {good.size} entries; "
            f"the first is {values[tuple(wrong[0])]}, at {place} {wrong[0][0]}"
        )
