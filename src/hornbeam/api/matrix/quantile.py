"""The matrix that borrows its features and is binned at once."""

from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import find_spec
from typing import Any

from hornbeam.api.matrix.matrix import DMatrix, checked_max_bin
from hornbeam.data.fingerprint import fingerprint
from hornbeam.data.table import Table
from hornbeam.learner.backends.cpu import CPU
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.runtime.parallel.team import team


class QuantileDMatrix(DMatrix):
    """A matrix that is binned at once and makes no copy of the features.

        train = QuantileDMatrix(X, y)
        valid = QuantileDMatrix(X_valid, y_valid, ref=train)

    It borrows the user's memory, so its predictions are exact. Using values that have changed
    since is an error. With ``ref`` it is taken for an evaluation set, which needs no bins.
    Where CuPy is installed, binning waits until training has chosen its device.
    From a ``DataIter`` it keeps only the bins, and runs the iterator again to predict.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        data_split_mode: int = 0,
    ) -> None:
        self.max_bin = checked_max_bin(max_bin, ref)
        super().__init__(
            data,
            label,
            weight=weight,
            base_margin=base_margin,
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types,
            nthread=nthread,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
            data_split_mode=data_split_mode,
        )
        if ref is None and not _gpu_may_train() and current_reducer().size == 1:
            with team(nthread) as threads:
                self._bin(self._table, threads, self.max_bin, self.fitted_schema(), CPU)

    def _secure(self, table: Table) -> Table:
        self._fingerprint = fingerprint(table, self.nthread)
        return table.copy() if table.is_on_gpu else table  # there, a copy takes no time

    def _retitle(self, change: Callable[[Table], Table]) -> None:
        super()._retitle(lambda table: self._secure(change(table)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._secure(self._table)  # pickling may change the layout

    @property
    def table(self) -> Table:
        """The feature values, once they are known to be unchanged. The check reads them all."""
        if fingerprint(self._table, self.nthread) != self._fingerprint:
            raise ValueError(
                "the data of this QuantileDMatrix has changed since it was made; it borrows that memory, "
                "so make it again, or use a DMatrix, which keeps a copy"
            )
        return self._table


@cache
def _gpu_may_train() -> bool:
    return find_spec("cupy") is not None
