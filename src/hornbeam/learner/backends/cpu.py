"""All that the rest of the package asks of the CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.binner import MakeBinner, TableBinner
from hornbeam.data.binning.pages import Pages
from hornbeam.learner.cpu.grower import CpuGrower
from hornbeam.learner.cpu.paged import PagedGrower
from hornbeam.learner.growth.grower import Grower
from hornbeam.learner.objectives.base import Floats, LossGradients, Objective, TrainingLabels
from hornbeam.model.prediction.predictor import run_trees
from hornbeam.model.prediction.running_margins import RunningMargins
from hornbeam.model.shap.explain import fill_values
from hornbeam.runtime.parallel.team import Team


class Processor:
    """The CPU. The other processors derive from it."""

    def __init__(self) -> None:
        self.binner: MakeBinner = TableBinner
        self.run_trees: Callable[..., None] = run_trees
        self.fill_shap: Callable[..., None] = fill_values
        self.running_margins: Callable[..., RunningMargins] = RunningMargins
        self.copy_in: Callable[[Any, Floats], None] = np.copyto  # from the host, to one of this processor's arrays
        self.on_host: Callable[[Any], Floats] = np.asarray  # one of those arrays, or a copy if the host cannot read it

    def grower(self, binned: Binned, threads: Team) -> Grower:
        return PagedGrower(binned, threads) if isinstance(binned.codes, Pages) else CpuGrower(binned, threads)

    def gradients(self, objective: Objective, margins: Floats, targets: TrainingLabels) -> LossGradients:
        return objective.bind(margins, targets)


CPU = Processor()
