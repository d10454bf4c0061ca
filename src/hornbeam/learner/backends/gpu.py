"""The GPU's back end. It is imported only when ``device`` asks for it."""

from functools import partial

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.backends.cpu import Backend
from hornbeam.learner.gpu.binned import DeviceBinner
from hornbeam.learner.gpu.device import Device
from hornbeam.learner.gpu.gradients import DeviceGradients, HostGradients
from hornbeam.learner.gpu.grow.rows import GpuRowStore
from hornbeam.learner.gpu.predictor import DeviceMargins, run_trees
from hornbeam.learner.gpu.shap import fill_values
from hornbeam.learner.growth.grower import Grower
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.objectives.base import Floats, LossGradients, Objective, TrainingLabels
from hornbeam.learner.objectives.missing_labels import has_missing_labels
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team


class GpuBackend(Backend):
    """Making one raises a ``ValueError`` if there is no GPU to use."""

    def __init__(self, name: str) -> None:
        self._device = device = Device(name)
        self.binner = partial(DeviceBinner, device=device)
        self.run_trees = partial(run_trees, device=device)
        self.fill_shap = partial(fill_values, device=device)
        self.running_margins = partial(DeviceMargins, device=device)
        self.copy_in = device.copy_in
        self.on_host = device.download

    def hist_grower(self, binned: Binned, threads: Team, reducer: Reducer) -> Grower:
        def make_store(settings: TreeSettings, n_outputs: int) -> GpuRowStore:
            return GpuRowStore(binned, settings, threads, self._device)

        return Grower(binned, threads, make_store, self._device)

    def gradients(self, objective: Objective, margins: Floats, targets: TrainingLabels) -> LossGradients:
        needs_float64 = targets.offset is not None and objective.inverse_link_kernel is not None
        if objective.row_by_row and not needs_float64 and not has_missing_labels(targets.labels, objective.reducer):
            return DeviceGradients(objective, margins, targets, self._device)
        return HostGradients(objective, margins, targets, self._device)
