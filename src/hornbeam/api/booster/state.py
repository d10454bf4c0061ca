"""What a ``Booster`` holds, and the methods that read and set it: parameters, attributes and features."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

from hornbeam.api.matrix import DMatrix
from hornbeam.data.categories import FeatureCategories
from hornbeam.data.inputs.tables import with_names, with_types
from hornbeam.data.table import Table
from hornbeam.learner.boosting.config import read_config, write_config
from hornbeam.learner.boosting.revising import without_revision
from hornbeam.learner.boosting.stored import store_params
from hornbeam.learner.boosting.trainer import Trainer
from hornbeam.learner.params.parse import Params, UserParams, build_params, read_params
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree


class State(ABC):
    """The base of the ``Booster``'s other parts."""

    _params: Params

    def __init__(self) -> None:
        self._model_or_none: Model | None = None
        self._trainer: Trainer | None = None
        self._attributes: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self._unvisited: list[list[Tree]] | None = None  # the old rounds, once process_type="update" has begun
        self._cached: weakref.ref[DMatrix] | None = None

    @property
    def _model(self) -> Model:
        """The schema, the trees and all else that a file holds."""
        if self._model_or_none is None:
            self._start_from_cache()
        if self._model_or_none is None:
            raise ValueError("this Booster has no model yet; train it, or call load_model")
        return self._model_or_none

    @abstractmethod
    def _start_from_cache(self) -> None: ...

    def reset(self) -> Self:
        """Let go of the training data and buffers that ``update`` keeps."""
        if self._trainer is not None:
            self._trainer.close()
            self._trainer = None
        return self

    def set_param(self, params: UserParams | str, value: Any = None) -> None:
        """Change some parameters, given as for ``train`` or as one name and its value."""
        changes = read_params({params: value} if isinstance(params, str) else params)
        changed = {name for name in changes if self._values.get(name) != changes[name]}
        values = self._values | changes
        built = build_params(values)
        if self._model_or_none is not None:
            store_params(self._model_or_none, without_revision(values), built, changed)
        if not changed <= vars(built.tree).keys():
            self.reset()
        if "process_type" in changed:
            self._unvisited = None
        self._values = values
        self._params = built

    def save_config(self) -> str:
        """All parameters, defaults included, in XGBoost's nested JSON."""
        return write_config(self._values, self._model_or_none)

    def load_config(self, config: str) -> None:
        """Set the parameters from either library's ``save_config``."""
        wanted, present = (read_config(text, self._model_or_none is not None) for text in (config, self.save_config()))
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
        names = self._model_or_none and self._model_or_none.schema.names
        return list(names) if names else None

    @feature_names.setter
    def feature_names(self, names: Iterable[str] | None) -> None:
        self._model.schema = with_names(Table(self._model.schema, 0), names).schema
        self.reset()

    @property
    def feature_types(self) -> list[str] | None:
        types = self._model_or_none and self._model_or_none.schema.types
        return list(types) if types else None

    @feature_types.setter
    def feature_types(self, types: Iterable[str] | None) -> None:
        schema = self._model.schema
        if types is not None:
            types = [types] * schema.n_features if isinstance(types, str) else list(types)
            for j in {j for j, kind in enumerate(types) if kind == "c"} ^ schema.categories.keys():
                raise ValueError(f"feature_types cannot change whether a trained model's feature {j} is categorical")
        self._model.schema = with_types(Table(schema, 0), types).schema
        self.reset()

    def get_categories(self, export_to_arrow: bool = False) -> FeatureCategories:
        """As ``DMatrix.get_categories``."""
        return FeatureCategories(self._model.schema)

    def num_features(self) -> int:
        return self._model.schema.n_features

    def num_boosted_rounds(self) -> int:
        return 0 if self._model_or_none is None else self._model_or_none.forest.n_rounds
