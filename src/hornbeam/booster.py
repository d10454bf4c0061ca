"""XGBoost's ``Booster``: a model, its parameters, and the link."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from hornbeam.boosting.stored import intercept_of, store_params, stored_params
from hornbeam.boosting.tracked import TrackedSet
from hornbeam.boosting.trainer import Trainer
from hornbeam.data.inputs import with_names
from hornbeam.data.table import Table
from hornbeam.dmatrix import DMatrix
from hornbeam.errors import unsupported
from hornbeam.forest.model import Model
from hornbeam.formats import files
from hornbeam.params.parse import UserParams, build_params, read_params
from hornbeam.predicting import Predicting, require_matrix
from hornbeam.runtime.team import team

ModelSource = str | os.PathLike[str] | bytes | bytearray
Evals = Sequence[tuple[DMatrix, str]]


class Booster(Predicting):
    """A model of boosted trees, as ``train`` returns it or a file holds it.

        booster = Booster(model_file="model.json")
        predictions = booster.inplace_predict(frame)

    Any number of threads may predict at once. ``cache`` has no effect.
    """

    def __init__(
        self, params: UserParams = None, cache: Any = None, model_file: "Booster | ModelSource | None" = None
    ) -> None:
        self._model: Model | None = None
        self._trainer: Trainer | None = None
        self._attributes: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        if isinstance(model_file, Booster):
            self.__setstate__(model_file.__getstate__())
        elif model_file is not None:
            self.load_model(model_file)
        self.set_param(params)

    @property
    def model(self) -> Model:
        """The schema, the trees and all else that a file holds."""
        if self._model is None:
            raise ValueError("this Booster has no model yet; train it, or call load_model")
        return self._model

    # Parameters and attributes

    def set_param(self, params: UserParams | str, value: Any = None) -> None:
        """Change some parameters, given as for ``train`` or as one name and its value."""
        changes = read_params({params: value} if isinstance(params, str) else params)
        changed = {name for name in changes if self._values.get(name) != changes[name]}
        values = self._values | changes
        built = build_params(values)
        if self._model is not None:
            store_params(self._model, values, built, changed)
        if not changed <= vars(built.tree).keys():
            self.reset()
        self._values, self._params = values, built

    def attr(self, key: str) -> str | None:
        """An attribute, or None."""
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        """All attributes. They are saved with the model."""
        return dict(self._attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Set attributes, which are kept as text. None removes one."""
        if "hornbeam" in attributes:
            raise ValueError("the attribute 'hornbeam' is reserved for the model file; choose another name")
        for key, value in attributes.items():
            if value is None:
                self._attributes.pop(key, None)
            else:
                self._attributes[key] = str(value)

    def _from_early_stopping(self, key: str) -> str:
        if key not in self._attributes:
            raise AttributeError(f"{key} is set only by early stopping")
        return self._attributes[key]

    @property
    def best_iteration(self) -> int:
        """The round, counted from 0, at which early stopping saw the best score."""
        return int(self._from_early_stopping("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The best score that early stopping saw."""
        return float(self._from_early_stopping("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def feature_names(self) -> list[str] | None:
        names = self._model and self._model.schema.names
        return list(names) if names else None

    @feature_names.setter
    def feature_names(self, names: Iterable[str] | None) -> None:
        self.model.schema = with_names(Table(self.model.schema, 0), names).schema
        self.reset()

    @property
    def feature_types(self) -> list[str] | None:
        types = self._model and self._model.schema.types
        return list(types) if types else None

    def num_features(self) -> int:
        return self.model.schema.n_features

    def num_boosted_rounds(self) -> int:
        return 0 if self._model is None else self._model.forest.n_rounds

    # Training, round by round

    def trainer(self, dtrain: DMatrix) -> Trainer:
        """The state for training on a matrix. It is kept until another is used, or ``reset``."""
        require_matrix(dtrain, "dtrain")
        if self._trainer is None or not self._trainer.training_set.describes(dtrain):
            self.reset()
            self._trainer = Trainer(self._model, self._params, dtrain)
            self._model = self._trainer.model
            self._model.attributes = self._attributes
            store_params(self._model, self._values, self._params, set())
            self.set_attr(best_iteration=None, best_score=None)  # they would hide the rounds to come
        return self._trainer

    def update(self, dtrain: DMatrix, iteration: int = 0, fobj: Any = None) -> None:
        """Add one round. Samples are drawn by the model's own count of rounds, not by ``iteration``."""
        if fobj is not None:
            raise unsupported("custom objectives")
        trainer = self.trainer(dtrain)
        try:
            trainer.add_round(self._params.tree)
        except BaseException:
            self.reset()
            raise

    def reset(self) -> Self:
        """Let go of the training data and buffers that ``update`` keeps."""
        if self._trainer is not None:
            self._trainer.close()
            self._trainer = None
        return self

    def check_scorable(self, data: DMatrix) -> None:
        """Raise now whatever error scoring a matrix during training would raise."""
        require_matrix(data, "an evaluation set")
        if self._trainer is not None:
            self._trainer.track(data).bind(self._params.metrics)

    def scores(self, data: DMatrix) -> dict[str, float]:
        """Each metric's value on a labelled matrix."""
        require_matrix(data, "an evaluation set")
        metrics = self._params.metrics
        if self._trainer is not None:
            values = self._trainer.score(data)
        else:
            tracked = TrackedSet(self.model, self._params, data)
            with team(self._params.nthread) as threads:
                tracked.catch_up(data, threads)
                values = tracked.score(metrics, threads)
        return {metric.name: value for metric, value in zip(metrics, values, strict=True)}

    def eval_set(self, evals: Evals, iteration: int = 0, feval: Any = None, output_margin: bool = True) -> str:
        """A line of scores, such as ``[0]\\ttest-rmse:0.25``."""
        if feval is not None:
            raise unsupported("custom metrics")
        parts = (f"\t{name}-{metric}:{value!r}" for data, name in evals for metric, value in self.scores(data).items())
        return f"[{iteration}]" + "".join(parts)

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """A line of scores for one matrix."""
        return self.eval_set([(data, name)], iteration)

    # Files and copies

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write the model in XGBoost's JSON if the name ends in .json, else UBJSON. A failure keeps any old file."""
        files.save(self.model, fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """The bytes of a model file, as "ubj" or "json"."""
        return bytearray(files.dumps(self.model, raw_format))

    def load_model(self, fname: ModelSource) -> None:
        """Read a model, with its training parameters, from a path or from a file's bytes."""
        model = files.load(fname, intercept_of)
        kept = {name: value for name, value in self._values.items() if self._model is None or name == "nthread"}
        self.__setstate__({"model": model, "attributes": model.attributes, "values": kept | stored_params(model)})

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self._model, "attributes": self._attributes, "values": self._values}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """Take copies of all that can change, so that a state may be shared."""
        self._params, self._values = build_params(state["values"]), dict(state["values"])
        self._attributes, self._trainer, self._model = dict(state["attributes"]), None, None
        if (model := state["model"]) is not None:
            forest, extras = model.forest.sliced(range(model.forest.n_rounds)), copy.deepcopy(model.extras)
            self._model = replace(model, forest=forest, attributes=self._attributes, extras=extras)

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
        part.model.forest = self.model.forest.sliced(chosen if isinstance(chosen, range) else range(chosen, chosen + 1))
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[number] for number in range(self.num_boosted_rounds()))
