"""One worker's rows of a data set."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix.matrix import DMatrix, checked_max_bin
from hornbeam.data.batches import DataIter
from hornbeam.distributed.collective import empty_matrix
from hornbeam.runtime.parallel.current import current_reducer

Part = dict[str, Any]
"""A partition or a batch: ``data``, and the other arguments of ``DMatrix`` that have an entry for each row."""


def count_rows(part: Part) -> int:
    return int(part["data"].shape[0])


class _Parts(DataIter):
    _is_one_table = True

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts

    def reset(self) -> None:
        self._rest = iter(self._parts)

    def next(self, input_data: Callable[..., None]) -> bool:
        part = next(self._rest, None)
        if part is not None:
            input_data(**part)
        return part is not None


@dataclass
class LocalData:
    """Parts, of which there may be none, and the arguments of ``QuantileDMatrix`` that hold for all of them."""

    parts: list[Part]
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.parts = [part for part in self.parts if count_rows(part)]

    def take_labels(self) -> NDArray[Any]:
        """Remove the labels from the parts. Without rows, they have the type and width of another worker's."""
        columns = [np.asarray(part["label"]) for part in self.parts]
        self.parts = [part | {"label": None} for part in self.parts]
        labels = np.concatenate(columns) if columns else None
        forms = current_reducer().gather(None if labels is None else (labels.shape[1:], labels.dtype.str))
        if not any(forms):
            raise ValueError("the data is empty: no worker has a row of it")
        shape, kind = next(filter(None, forms))
        return np.empty((0, *shape), kind) if labels is None else labels

    def take_matrix(self, **further: Any) -> DMatrix:
        """Join the parts, and let go of them."""
        parts = self.parts
        self.parts = []
        options = self.options | further
        if not parts:
            return empty_matrix()
        max_bin = checked_max_bin(options.pop("max_bin", None), None)
        matrix: DMatrix = DMatrix(_Parts(parts), **options)
        matrix.max_bin = max_bin
        return matrix
