"""XGBoost's ``Booster``, put together from its parts, and the ways to get one.

Pickles name the class by this module, so it is defined here.
"""

import math
import os
import weakref
from dataclasses import replace
from typing import Any, Protocol

from hornbeam.api.booster.inspecting import Inspecting
from hornbeam.api.booster.predicting import up_to_best
from hornbeam.api.booster.rounds import Rounds
from hornbeam.api.booster.saving import Saving
from hornbeam.learner.boosting.stored import intercept_of, stored_params
from hornbeam.learner.params.parse import UserParams, warn_of_idle
from hornbeam.learner.params.table import OF_ONE_RUN, OF_THE_LOSS
from hornbeam.model.display.notebook import model_html
from hornbeam.model.display.words import counted
from hornbeam.model.formats import files
from hornbeam.model.model import Model


class _SavesRaw(Protocol):
    def save_raw(self, raw_format: str = ...) -> bytearray: ...


class _HasBooster(Protocol):
    def get_booster(self) -> Any: ...


ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | _SavesRaw | _HasBooster
"""A model file's path or bytes, a Booster of either library, or an estimator."""


class Booster(Rounds, Saving, Inspecting):
    """A model of boosted trees, as ``train`` returns it or a file holds it.

        booster = Booster(model_file="model.json")
        predictions = booster.inplace_predict(frame)

    Any number of threads may predict at once. Without a file, the first matrix in ``cache`` gives
    the features and the base score, so that ``predict`` works before the first ``boost``.
    """

    def __init__(self, params: UserParams = None, cache: Any = None, model_file: ModelSource | None = None) -> None:
        super().__init__()
        if model_file is not None:
            self.load_model(model_file)
        self.set_param(params)
        if model_file is None:
            warn_of_idle(self._values, self._params.objective)
        self._cached = weakref.ref(cache[0]) if cache and model_file is None else None

    def load_model(self, fname: ModelSource) -> None:
        """Take a model, with its training parameters, from a path, a file's bytes, a Booster or an estimator.

        A booster that has no model yet keeps the parameters that it was given, but for those of the objective.
        """
        model: Model | None
        if isinstance(fname, str | os.PathLike | bytes | bytearray | memoryview):
            model = files.load(fname, intercept_of)
            attributes = model.attributes
            values = stored_params(model)
        else:
            source = as_booster(fname)
            model = source._copy_of_model()
            attributes = source._attributes
            values = source._values
        kept = {
            name: value for name, value in self._values.items() if self._model_or_none is None or name in OF_ONE_RUN
        }
        taken = {name: value for name, value in values.items() if name not in kept or name in OF_THE_LOSS}
        self._take(model, attributes, kept | taken)
        if kept.keys() - OF_ONE_RUN:
            self.set_param(None)  # puts them in the model, for its next file

    def __repr__(self) -> str:
        if self._model_or_none is None:
            return "<hornbeam.Booster without a model>"
        size = f"{counted(self.num_boosted_rounds(), 'round')}, {counted(self.num_features(), 'feature')}"
        return f"<hornbeam.Booster: {self._model_or_none.objective}, {size}>"

    def _repr_html_(self) -> str | None:
        return None if self._model_or_none is None else model_html(self._model_or_none)


def as_booster(model: Any) -> Booster:
    """Any model as a Hornbeam ``Booster``, which may be the caller's own object: copy it before changing it.

        fast = as_booster(xgboost_classifier)

    It takes a Booster of either library, an estimator with ``get_booster()``, a path, or a file's bytes.
    An estimator's booster predicts as the estimator does: up to its best round, and with its ``missing``.
    """
    if isinstance(model, Booster):
        return model
    if isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
        return Booster(model_file=model)
    if isinstance(model, type):
        raise ValueError(f"expected a trained model, but found the class {model.__name__}")
    if hasattr(model, "get_booster"):
        return _of_estimator(model)
    if hasattr(model, "save_raw"):
        return Booster(model_file=model.save_raw(raw_format="ubj"))
    raise ValueError(
        "expected a Booster from Hornbeam or XGBoost, an estimator with get_booster(), "
        f"or a model file's path or bytes, but found {type(model).__name__}"
    )


def _of_estimator(estimator: Any) -> Booster:
    inner = estimator.get_booster()
    booster = as_booster(inner)
    missing = getattr(estimator, "missing", None)
    if booster is not inner and missing is not None and not math.isnan(missing):
        booster._model.schema = replace(booster._model.schema, missing=float(missing))  # XGBoost's file lacks it
    if not (stop := up_to_best(booster)[1]):
        return booster
    best = booster[:stop]
    best.set_attr(**booster.attributes())
    return best
