"""The approximate method: the histogram method, on cuts at the quantiles of each tree's hessians."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.recut import Recutter
from hornbeam.data.table import Table
from hornbeam.learner.cpu.grower import CpuGrower
from hornbeam.learner.growth.grower import Lines
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.runtime.parallel.team import Team


class ApproxGrower(CpuGrower):
    """Hessians that equal the sample weights, as squared error's do, keep the first cuts. So do vector leaves."""

    def __init__(
        self, table: Table, weights: NDArray[np.float32] | None, max_bin: int, binned: Binned, team: Team
    ) -> None:
        self._recutter = Recutter(table, binned, max_bin, team)
        self._cut_by = np.ones(table.n_rows, np.float32) if weights is None else weights.astype(np.float32)
        super().__init__(self._recutter.binned, team)

    def _gains_abreast(self, settings: TreeSettings, n_outputs: int) -> bool:
        return False  # the trees would need a set of cuts each

    def _take_steps(self, lines: Lines) -> None:
        hessian = lines.hessian
        if hessian.ndim == 1 and not np.array_equal(hessian, self._cut_by) and np.isfinite(hessian).all():
            self._cut_by[:] = hessian
            self._recutter.recut(hessian)
        super()._take_steps(lines)
