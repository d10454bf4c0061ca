"""XGBoost's getters and setters for a matrix's labels, weights, margins and groups."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.info import FLOAT_FIELDS, Info


class FieldAccess:
    """All of them read ``info``, and write through ``set_info``."""

    info: Info
    set_info: Callable[..., None]

    def get_float_info(self, field: str) -> NDArray[Any]:
        """A copy of a field, which is empty if it is not set."""
        values = getattr(self.info, _known(field, FLOAT_FIELDS))
        return np.empty(0, np.float32) if values is None else np.array(values)

    def set_float_info(self, field: str, data: Any) -> None:
        self.set_info(**{_known(field, FLOAT_FIELDS): data})

    set_float_info_npy2d = set_float_info

    def get_uint_info(self, field: str) -> NDArray[np.uint32]:
        """For ``"group_ptr"``: where each group starts, and then the number of rows."""
        _known(field, ("group_ptr",))
        starts = self.info.group_starts
        return np.empty(0, np.uint32) if starts is None else starts.astype(np.uint32)

    def set_uint_info(self, field: str, data: Any) -> None:
        if _known(field, ("group", "group_ptr", "qid")) == "group_ptr":
            field = "group"
            data = np.diff(np.asarray(data, np.int64))
        self.set_info(**{field: data})

    def get_label(self) -> NDArray[Any]:
        return self.get_float_info("label")

    def set_label(self, label: Any) -> None:
        self.set_info(label=label)

    def get_weight(self) -> NDArray[np.float32]:
        return self.get_float_info("weight")

    def set_weight(self, weight: Any) -> None:
        self.set_info(weight=weight)

    def get_base_margin(self) -> NDArray[Any]:
        return self.get_float_info("base_margin")

    def set_base_margin(self, margin: Any) -> None:
        self.set_info(base_margin=margin)

    def get_group(self) -> NDArray[np.uint32]:
        """The number of rows in each group."""
        return np.diff(self.get_uint_info("group_ptr"))

    def set_group(self, group: Any) -> None:
        self.set_info(group=group)


def _known(field: str, fields: tuple[str, ...]) -> str:
    if field not in fields:
        raise ValueError(f"the field must be one of {', '.join(fields)}, not {field!r}")
    return field
