"""Where boosting starts: a model without trees, and a matrix's labels and margins in its terms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.info import Info, read_floats
from hornbeam.data.schema import Schema
from hornbeam.learner.objectives.aft import log_bounds
from hornbeam.learner.objectives.base import Floats, LinkFunction, Objective
from hornbeam.learner.objectives.expectile import ExpectileError
from hornbeam.learner.objectives.missing_labels import best_constants, with_gaps_filled
from hornbeam.learner.params.parse import Params
from hornbeam.model.forest import Forest
from hornbeam.model.metadata import Metadata
from hornbeam.model.model import Model

_MOST_ROUNDING = 0.01  # of a margin that is stored as a float32 base score, which is coarse for a probability near 1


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


def start_from(model: Model, objective: Objective, margin: Any) -> None:
    """Make a user's margin the intercept, which serves all rows that come without a base margin.

    The base score follows it, so that XGBoost reads the same model from the file.
    """
    n_outputs = model.forest.n_outputs
    given = read_floats("the default base margin", margin).astype(np.float64)
    if given.shape not in ((1,), (n_outputs,)):
        raise ValueError(
            f"the default base margin has the shape {given.shape}; "
            f"give one number, or one for each of the model's {n_outputs} outputs"
        )
    margins = np.resize(given, n_outputs)
    with np.errstate(all="ignore"):
        base_score = _base_score_of(objective, margins).astype(np.float32)
    try:
        is_stored = np.allclose(objective.to_margin(base_score), margins, atol=_MOST_ROUNDING)
    except ValueError:  # the base score was rounded to the end of its range
        is_stored = False
    if not is_stored or not np.isfinite(margins).all():
        raise ValueError(
            f"the default base margin {given.tolist()} is not finite, or is too large for {objective.name}; "
            "give it on the scale of the margins, as base_margin is"
        )
    model.forest.intercept = less_offset(margins[:, None], model.forest.offset)[:, 0]
    model.base_score = base_score
    model.metadata.needs_base_margin = False


def _base_score_of(objective: Objective, margins: Floats) -> Floats:
    """The inverse of ``Objective.to_margin``."""
    if objective.link is LinkFunction.LOG:
        return np.exp(margins)
    if objective.link in (LinkFunction.LOG1P, LinkFunction.LOGIT) or isinstance(objective, ExpectileError):
        return objective.predict(margins[:, None].astype(np.float32), 1)[:, 0]
    return margins


def less_offset(values: Floats, offset: NDArray[np.float64] | None) -> NDArray[np.float32]:
    """(outputs, rows) values less the forest's float64 offset, as the float32 that kernels work on."""
    return np.ascontiguousarray(values if offset is None else values - offset[:, None], np.float32)


def base_margins(model: Model, given: NDArray[Any] | None) -> NDArray[np.float32] | None:
    """A user's base margin as (outputs, rows), less the model's offset."""
    if given is None:
        if model.metadata.needs_base_margin:
            raise ValueError(
                "the model was trained with a base_margin, but this data has none; "
                "set its base_margin, or call the model's set_default_base_margin, with 0 for the trees alone"
            )
        return None
    margins = np.atleast_2d(given.T)
    n_outputs = model.forest.n_outputs
    if len(margins) != n_outputs:
        raise ValueError(f"base_margin has {len(margins)} columns, but the model has {n_outputs} outputs")
    return less_offset(margins, model.forest.offset)
