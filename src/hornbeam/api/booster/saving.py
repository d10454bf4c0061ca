"""The methods of the ``Booster`` that write it to a file, pickle it, and copy all or some of its rounds."""

import copy
import os
from collections.abc import Iterator, Mapping
from typing import Any, Self

from hornbeam.api.booster.state import State
from hornbeam.learner.boosting.stored import intercept_of
from hornbeam.learner.params.parse import build_params
from hornbeam.model.formats import export, files
from hornbeam.model.model import Model


class Saving(State):
    """Files and copies."""

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write the model in XGBoost's JSON if the name ends in .json, else UBJSON. A failure keeps any old file."""
        files.save(self._model, fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """The bytes of a model file, as "ubj" or "json"."""
        return bytearray(files.dumps(self._model, raw_format))

    def to_xgboost(self) -> Any:
        """The model as an ``xgboost.Booster``. One that XGBoost would score differently is refused, with the cause."""
        return export.to_xgboost(self._model)

    def _take(self, model: Model | None, attributes: Mapping[str, str], values: Mapping[str, Any]) -> None:
        """Start from a model that nothing else holds, and from copies of the rest."""
        self._params = build_params(values)
        self._values = dict(values)
        self._unvisited = None
        self._attributes = dict(attributes)
        self._trainer = None
        self._model_or_none = model
        self._cached = None
        if model is not None:
            model.attributes = self._attributes
            model.objective_block = self._params.objective.file_block() | model.objective_block  # 3.5 omits some

    def _copy_of_model(self) -> Model | None:
        return None if self._model_or_none is None else self._model_or_none.copy()

    def _added_by_user(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds a model file and none of Hornbeam's inner classes, so that later versions can read it."""
        file = self._model_or_none and files.dumps(self._model_or_none, "ubj", warn=False)
        values = {name: value for name, value in self._values.items() if name != "device"}  # the reader may have none
        return {"file": file, "attributes": self._attributes, "values": values, "added": self._added_by_user()}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._take(state["file"] and files.load(state["file"], intercept_of), state["attributes"], state["values"])
        vars(self).update(state["added"])

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin._take(self._copy_of_model(), self._attributes, self._values)
        vars(twin).update(self._added_by_user())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(self._added_by_user(), memo))
        return twin

    def copy(self) -> Self:
        """A booster that trains on independently of this one."""
        return copy.copy(self)

    def __getitem__(self, rounds: int | slice) -> Self:
        """A booster of some of the rounds, with the same intercept."""
        n_rounds = self.num_boosted_rounds()
        if isinstance(rounds, slice) and (rounds.stop or 0) > n_rounds:
            raise IndexError(f"rounds up to {rounds.stop} were asked for, but the model has {n_rounds}")
        chosen = range(n_rounds)[rounds]
        part = self.copy()
        part._model.forest = self._model.forest.sliced(
            chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
        )
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[number] for number in range(self.num_boosted_rounds()))
