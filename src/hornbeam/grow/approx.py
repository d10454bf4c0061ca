"""The approximate method: the histogram method, on cuts at the quantiles of each tree's hessians."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binned import Binned
from hornbeam.data.recut import Recutter
from hornbeam.data.table import Table
from hornbeam.grow.cpu.rows import CpuRows
from hornbeam.grow.fixed_point import Units
from hornbeam.grow.settings import TreeSettings
from hornbeam.runtime.team import Team


class ApproxRows(CpuRows):
    """See ``grower.Rows``. Hessians that equal the sample weights, as squared error's do, keep the first cuts."""

    def __init__(
        self,
        table: Table,
        weights: NDArray[np.float32] | None,
        max_bin: int,
        binned: Binned,
        settings: TreeSettings,
        team: Team,
    ) -> None:
        self._recutter = Recutter(table, binned, max_bin, team)
        self._cut_by = np.ones(table.n_rows, np.float32) if weights is None else weights.astype(np.float32)
        super().__init__(self._recutter.binned, settings, team)

    def round_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        hessian = self._state.hessian
        if not np.array_equal(hessian, self._cut_by):
            self._cut_by[:] = hessian
            self._recutter.recut(hessian)
        return super().round_gradients(units, row_key, keep_below)
