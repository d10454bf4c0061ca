"""Where boosting starts: a model without trees, and a matrix's labels and margins in its terms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.info import Info
from hornbeam.data.schema import Schema
from hornbeam.learner.objectives.aft import log_bounds
from hornbeam.learner.objectives.base import Floats, Objective
from hornbeam.learner.objectives.missing_labels import best_constants, with_gaps_filled
from hornbeam.learner.params.parse import Params
from hornbeam.model.forest import Forest
from hornbeam.model.metadata import Metadata
from hornbeam.model.model import Model


def checked_labels(info: Info, objective: Objective, n_outputs: int | None) -> Floats:
    """(columns, rows) labels that suit the objective and, if that is known, the number of outputs."""
    if objective.takes_bounds:
        return log_bounds(info.label_lower_bound, info.label_upper_bound)
    if info.label is None:
        raise ValueError("the DMatrix has no label; pass one to it, as in DMatrix(X, label=y)")
    labels = np.ascontiguousarray(np.atleast_2d(info.label.T))
    expected = 1 if objective.n_outputs else n_outputs or len(labels)
    if len(labels) != expected:
        raise ValueError(f"the label has {len(labels)} columns, but this {objective.name} model takes {expected}")
    objective.check_labels(labels)
    return labels.repeat(objective.n_outputs, axis=0) if objective.n_outputs > 1 and not objective.n_classes else labels


def new_model(schema: Schema, labels: Floats, weights: Floats | None, params: Params) -> Model:
    """A model without trees, which predicts the base score."""
    objective = params.objective
    n_outputs = objective.n_outputs or len(labels)
    offset = objective.offset(with_gaps_filled(labels, objective.reducer))
    if params.base_score is None and params.boost_from_average:
        base_score = best_constants(objective, labels, weights)
    elif len(given := params.base_score or [0.5]) in (1, n_outputs):
        base_score = np.resize(given, n_outputs)
    else:
        raise ValueError(f"base_score has {len(given)} entries, but the model has {n_outputs} outputs")
    intercept = less_offset(objective.to_margin(base_score)[:, None], offset)[:, 0]
    stored = base_score.astype(np.float32)
    forest = Forest(intercept, offset)
    metadata = Metadata(log_shift=objective.log_shift)
    return Model(schema, forest, objective.name, objective.file_block(), stored, objective.n_classes, metadata=metadata)


def less_offset(values: Floats, offset: NDArray[np.float64] | None) -> NDArray[np.float32]:
    """(outputs, rows) values less the forest's float64 offset, as the float32 that kernels work on."""
    return np.ascontiguousarray(values if offset is None else values - offset[:, None], np.float32)


def base_margins(model: Model, given: NDArray[Any] | None) -> NDArray[np.float32] | None:
    """A user's base margin as (outputs, rows), less the model's offset."""
    if given is None:
        if model.metadata.needs_base_margin:
            raise ValueError(
                "the model was trained with a base_margin, but this data has none; "
                "set its base_margin, to zeros if the trees alone are wanted"
            )
        return None
    margins = np.atleast_2d(given.T)
    n_outputs = model.forest.n_outputs
    if len(margins) != n_outputs:
        raise ValueError(f"base_margin has {len(margins)} columns, but the model has {n_outputs} outputs")
    return less_offset(margins, model.forest.offset)
