"""An objective's gradients on the device, from the task that the CPU runs."""

from typing import Any

import numpy as np

from hornbeam.learner.gpu.device import Device
from hornbeam.learner.objectives.base import Floats, LossGradients, Objective, TrainingLabels
from hornbeam.learner.objectives.missing_labels import bind_objective
from hornbeam.runtime.parallel.team import Team


class DeviceGradients(LossGradients):
    """Holds its own copy of the margins. Its blocks are single rows, one to a thread."""

    def __init__(self, objective: Objective, margins: Floats, targets: TrainingLabels, device: Device) -> None:
        labels = targets.labels
        weights = targets.weights
        super().__init__(objective, margins[:, :0].copy(), labels, None)
        objective.fit_constants(self, targets)
        self.parameters = device.upload(self.parameters)
        self.scales = device.upload(self.scales)
        self._device = device
        self._host_margins = margins
        self.n_rows = margins.shape[1]
        self.block_rows = 1
        self.weight_step = weights is not None
        self.weights = device.upload(np.ones(1, np.float32) if weights is None else weights)
        self.margins = device.upload(margins)
        self.labels = device.upload(labels)
        self.gradients, self.hessians = (device.empty(margins.shape, np.float32) for _ in range(2))
        self.scratch = device.empty((self.n_rows, 2, 1), np.float32)

    def run(self, threads: Team) -> None:
        self._device.run(self._work, self, self.n_rows)

    def share_margins(self) -> None:
        self._device.copy_out(self._host_margins, self.margins)


class HostGradients(LossGradients):
    """For gradients that the device cannot compute: each round, the margins go to the CPU and the gradients return."""

    def __init__(self, objective: Objective, margins: Floats, targets: TrainingLabels, device: Device) -> None:
        super().__init__(objective, margins[:, :0].copy(), targets.labels, None)
        self._device = device
        self._on_host = bind_objective(objective, margins, targets)
        self.line_search = self._on_host.line_search
        self.margins = device.upload(margins)
        self.gradients, self.hessians = (device.empty(margins.shape, np.float32) for _ in range(2))

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        self.share_margins()
        self._on_host.compute(threads, round_number, seed)
        self._device.copy_in(self.gradients, self._on_host.gradients)
        self._device.copy_in(self.hessians, self._on_host.hessians)

    def learned(self) -> dict[str, Any]:
        return self._on_host.learned()

    def share_margins(self) -> None:
        self._device.copy_out(self._on_host.margins, self.margins)
