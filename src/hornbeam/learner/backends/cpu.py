"""The CPU's back end: all that training, prediction and SHAP ask of a device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.binner import MakeBinner, TableBinner
from hornbeam.learner.cpu.grower import CpuGrower
from hornbeam.learner.growth.grower import Grower
from hornbeam.learner.objectives.base import Floats, LossGradients, Objective, TrainingLabels
from hornbeam.learner.objectives.missing_labels import bind_objective
from hornbeam.model.prediction.predictor import run_trees
from hornbeam.model.prediction.running_margins import RunningMargins
from hornbeam.model.shap.explain import fill_values
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team


class Backend:
    """The CPU. Another device's back end derives from this, and replaces every attribute and method."""

    def __init__(self) -> None:
        self.binner: MakeBinner = TableBinner
        self.run_trees: Callable[..., None] = run_trees
        self.fill_shap: Callable[..., None] = fill_values
        self.running_margins: Callable[..., RunningMargins] = RunningMargins
        self.copy_in: Callable[[Any, Floats], None] = np.copyto  # from the host, to one of this backend's arrays
        self.on_host: Callable[[Any], Floats] = np.asarray  # one of those arrays, or a copy if the host cannot read it

    def hist_grower(self, binned: Binned, threads: Team, reducer: Reducer) -> Grower:
        """The grower for ``tree_method="hist"``, on bins that this back end's ``binner`` made."""
        return CpuGrower(binned, threads, reducer)

    def gradients(self, objective: Objective, margins: Floats, targets: TrainingLabels) -> LossGradients:
        """What computes the objective's gradients from the margins, on this device."""
        return bind_objective(objective, margins, targets)


CPU = Backend()
