"""XGBoost's ``Booster``: a model, its parameters, and the link."""

import copy
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self

from hornbeam.booster.inspecting import Inspecting
from hornbeam.booster.predicting import Predicting
from hornbeam.boosting.cluster import across, match_fields
from hornbeam.boosting.config import read_config, write_config
from hornbeam.boosting.custom import CustomObjective, UserMetric, UserObjective, by_row, whole_margins
from hornbeam.boosting.dropout import DropoutTrainer
from hornbeam.boosting.revising import RevisingTrainer, check_revision, without_revision
from hornbeam.boosting.shared_scores import shared_scores
from hornbeam.boosting.stored import intercept_of, store_params, stored_params
from hornbeam.boosting.tracked import TrackedSet
from hornbeam.boosting.trainer import Trainer
from hornbeam.data.categories import FeatureCategories
from hornbeam.data.inputs.tables import with_names, with_types
from hornbeam.data.table import Table
from hornbeam.display.notebook import model_html
from hornbeam.display.words import counted
from hornbeam.dmatrix import DMatrix
from hornbeam.dmatrix.matrix import require_matrix
from hornbeam.forest.model import Model
from hornbeam.forest.tree import Tree
from hornbeam.formats import export, files
from hornbeam.network.current import current_reducer
from hornbeam.objectives.base import Floats
from hornbeam.params.parse import UserParams, build_params, read_params, warn_of_idle
from hornbeam.params.table import OF_ONE_RUN
from hornbeam.runtime.team import Team, team


class _SavesRaw(Protocol):
    def save_raw(self, raw_format: str = ...) -> bytearray: ...


class _HasBooster(Protocol):
    def get_booster(self) -> Any: ...


ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | _SavesRaw | _HasBooster
"""A model file's path or bytes, a Booster of either library, or an estimator."""

Evals = Sequence[tuple[DMatrix, str]]


class Booster(Predicting, Inspecting):
    """A model of boosted trees, as ``train`` returns it or a file holds it.

        booster = Booster(model_file="model.json")
        predictions = booster.inplace_predict(frame)

    Any number of threads may predict at once. Without a file, the first matrix in ``cache`` gives
    the features and the base score, so that ``predict`` works before the first ``boost``.
    """

    def __init__(self, params: UserParams = None, cache: Any = None, model_file: ModelSource | None = None) -> None:
        self._model: Model | None = None
        self._trainer: Trainer | None = None
        self._attributes: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self._unvisited: list[list[Tree]] | None = None  # the old rounds, once process_type="update" has begun
        self._cached: weakref.ref[DMatrix] | None = None
        if model_file is not None:
            self.load_model(model_file)
        self.set_param(params)
        if model_file is None:
            warn_of_idle(self._values, self._params.objective)
        self._cached = weakref.ref(cache[0]) if cache and model_file is None else None

    @property
    def model(self) -> Model:
        """The schema, the trees and all else that a file holds."""
        if self._model is None and self._cached and (matrix := self._cached()) is not None:
            self.trainer(matrix)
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
            store_params(self._model, without_revision(values), built, changed)
        if not changed <= vars(built.tree).keys():
            self.reset()
        if "process_type" in changed:
            self._unvisited = None
        self._values, self._params = values, built

    def save_config(self) -> str:
        """All parameters, defaults included, in XGBoost's nested JSON."""
        return write_config(self._values, self._model)

    def load_config(self, config: str) -> None:
        """Set the parameters from either library's ``save_config``."""
        wanted, present = (read_config(text, self._model is not None) for text in (config, self.save_config()))
        self.set_param({name: value for name, value in wanted.items() if value != present.get(name)})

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

    @feature_types.setter
    def feature_types(self, types: Iterable[str] | None) -> None:
        schema = self.model.schema
        if types is not None:
            types = [types] * schema.n_features if isinstance(types, str) else list(types)
            for j in {j for j, kind in enumerate(types) if kind == "c"} ^ schema.categories.keys():
                raise ValueError(f"feature_types cannot change whether a trained model's feature {j} is categorical")
        self.model.schema = with_types(Table(schema, 0), types).schema
        self.reset()

    def get_categories(self, export_to_arrow: bool = False) -> FeatureCategories:
        """As ``DMatrix.get_categories``."""
        return FeatureCategories(self.model.schema)

    def num_features(self) -> int:
        return self.model.schema.n_features

    def num_boosted_rounds(self) -> int:
        return 0 if self._model is None else self._model.forest.n_rounds

    # Training, round by round

    def trainer(self, dtrain: DMatrix, fobj: UserObjective | None = None, threads: Team | None = None) -> Trainer:
        """The state for training on a matrix. It is kept until another is used, or ``reset``."""
        require_matrix(dtrain, "dtrain")
        if self._trainer is None or not self._trainer.training_set.describes(dtrain):
            self.reset()
            custom = None if fobj is None else CustomObjective(fobj, dtrain, 0)
            self._trainer = self._new_trainer(dtrain, custom, threads)
            self._model = self._trainer.model
            self._model.attributes = self._attributes
            store_params(self._model, without_revision(self._values), self._params, set())
            self.set_attr(best_iteration=None, best_score=None)  # they would hide the rounds to come
        return self._trainer

    def _new_trainer(self, dtrain: DMatrix, custom: CustomObjective | None, threads: Team | None) -> Trainer:
        check_revision(self._values, self._params, self._model)
        params = across(current_reducer(), self._params, self._values, self._model)
        if not params.revisions:
            kind = DropoutTrainer if params.dropout.is_active else Trainer
            return kind(self._model, params, dtrain, custom, threads)
        model, unvisited = self.model, self._unvisited
        if unvisited is None:
            unvisited = [model.forest.trees_of(range(i, i + 1)) for i in range(model.forest.n_rounds)]
            model = replace(model, forest=model.forest.sliced(range(0)))
        trainer = RevisingTrainer(model, replace(params, device="cpu"), dtrain, custom, threads)
        trainer.unvisited = self._unvisited = unvisited
        return trainer

    def end_revision(self) -> None:
        """Forget ``process_type="update"`` and the rounds that it did not reach, so that training on adds trees."""
        self._values, self._unvisited = without_revision(self._values), None
        self._params = build_params(self._values)

    def update(self, dtrain: DMatrix, iteration: int = 0, fobj: UserObjective | None = None) -> None:
        """Add one round. Samples are drawn by the model's own count of rounds, not by ``iteration``."""
        trainer = self.trainer(dtrain, fobj)
        try:
            trainer.add_round(self._params.tree, None if fobj is None else CustomObjective(fobj, dtrain, iteration))
        except BaseException:
            self.reset()
            raise

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int = 0,
        grad: Any = None,
        hess: Any = None,
        *,
        fobj: UserObjective | None = None,
    ) -> None:
        """Add one round, fitted to the given gradients and hessians or to those of ``fobj``."""
        if not (grad is None) == (hess is None) == (fobj is not None):
            raise ValueError("boost takes either grad and hess, or fobj: boost(dtrain, iteration, grad=g, hess=h)")
        self.update(dtrain, iteration, (lambda margins, matrix: (grad, hess)) if fobj is None else fobj)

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

    def scores(self, data: DMatrix, custom: UserMetric | None = None, output_margin: bool = False) -> dict[str, float]:
        """Each metric's value on a labelled matrix. Those of a custom metric come last."""
        require_matrix(data, "an evaluation set")
        metrics = self._params.metrics
        if self._trainer is not None:
            values = self._trainer.score(data)
        else:
            params = across(current_reducer(), self._params, self._values, self.model)
            match_fields(data, params.reducer)
            tracked = TrackedSet(self.model, params, data)
            with team(self._params.nthread) as threads:
                tracked.catch_up(data, threads)
                values = tracked.score(metrics, threads)
        own = {}
        if custom is not None:
            own = shared_scores(custom, self.running_predictions(data, output_margin), data, current_reducer())
        return {each.name: value for each, value in zip(metrics, values, strict=True) if each.name not in own} | own

    def running_predictions(self, data: DMatrix, output_margin: bool) -> Floats:
        """As ``predict`` gives for an evaluation set. During training they need only the newest trees."""
        if self._trainer is None:
            return self.predict(data, output_margin=output_margin)
        margins = whole_margins(self._trainer.current(data).margins, self.model.forest)
        return by_row(margins if output_margin else self._params.objective.predict(margins, self._params.nthread))

    def eval_set(
        self, evals: Evals, iteration: int = 0, feval: UserMetric | None = None, output_margin: bool = True
    ) -> str:
        """A line of scores, such as ``[0]\\ttest-rmse:0.25``. ``output_margin`` says what ``feval`` is given."""
        parts = (
            f"\t{name}-{metric}:{value!r}"
            for data, name in evals
            for metric, value in self.scores(data, feval, output_margin).items()
        )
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

    def to_xgboost(self) -> Any:
        """The model as an ``xgboost.Booster``. One that XGBoost would score differently is refused, with the cause."""
        return export.to_xgboost(self.model)

    def load_model(self, fname: ModelSource) -> None:
        """Take a model, with its training parameters, from a path, a file's bytes, a Booster or an estimator."""
        model: Model | None
        if isinstance(fname, str | os.PathLike | bytes | bytearray | memoryview):
            model = files.load(fname, intercept_of)
            attributes, values = model.attributes, stored_params(model)
        else:
            from hornbeam.interop import as_booster  # it imports this module

            source = as_booster(fname)
            model, attributes, values = source._model, source._attributes, source._values
        kept = {name: value for name, value in self._values.items() if self._model is None or name in OF_ONE_RUN}
        self._take(model, attributes, kept | values)

    def _take(self, model: Model | None, attributes: Mapping[str, str], values: Mapping[str, Any]) -> None:
        """Start from copies of all that can change."""
        self._params, self._values, self._unvisited = build_params(values), dict(values), None
        self._attributes, self._trainer, self._model, self._cached = dict(attributes), None, None, None
        if model is not None:
            forest, extras = model.forest.sliced(range(model.forest.n_rounds)), copy.deepcopy(model.extras)
            self._model = replace(model, forest=forest, attributes=self._attributes, extras=extras)
            self._model.objective_block = self._params.objective.file_block() | model.objective_block  # 3.5 omits some

    def _added_by_user(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds a model file and none of Hornbeam's inner classes, so that later versions can read it."""
        file = self._model and files.dumps(self._model, "ubj", warn=False)
        values = {name: value for name, value in self._values.items() if name != "device"}  # the reader may have none
        return {"file": file, "attributes": self._attributes, "values": values, "added": self._added_by_user()}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._take(state["file"] and files.load(state["file"], intercept_of), state["attributes"], state["values"])
        vars(self).update(state["added"])

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin._take(self._model, self._attributes, self._values)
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
        part.model.forest = self.model.forest.sliced(chosen if isinstance(chosen, range) else range(chosen, chosen + 1))
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[number] for number in range(self.num_boosted_rounds()))

    # Displays

    def __repr__(self) -> str:
        if self._model is None:
            return "<hornbeam.Booster without a model>"
        size = f"{counted(self.num_boosted_rounds(), 'round')}, {counted(self.num_features(), 'feature')}"
        return f"<hornbeam.Booster: {self._model.objective}, {size}>"

    def _repr_html_(self) -> str | None:
        return None if self._model is None else model_html(self._model)
