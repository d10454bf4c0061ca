"""The estimators' one constructor, and the way from its arguments to those of ``train``."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from hornbeam.api.callbacks import TrainingCallback
from hornbeam.learner.params.table import ALIASES

OF_THE_ESTIMATOR = frozenset({
    "n_estimators", "early_stopping_rounds", "validation_fraction", "callbacks", "importance_type",
    "missing", "enable_categorical", "feature_types", "feature_weights",
})  # fmt: skip
"""These are not among a Booster's parameters."""

_DEFAULT_ROUNDS = 100
_ROUND_COUNTS = ("num_boost_round", *(alias for alias, name in ALIASES.items() if name == "num_boost_round"))


class Parameters(BaseEstimator):  # type: ignore[misc]
    """Keeps arguments as they are given, as scikit-learn requires. ``fit`` checks them."""

    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        objective: str | Callable[..., Any] | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        validation_fraction: float | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        missing: float | None = np.nan,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: Any = None,
        importance_type: str | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        verbosity: int | None = None,
        validate_parameters: bool | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = locals()
        for name in _NAMED:
            setattr(self, name, arguments[name])
        if kwargs:
            self.kwargs = kwargs

    def __init_subclass__(cls, **options: Any) -> None:
        """scikit-learn reads signatures, so a method that hands on ``**kwargs`` gets to list what they may be."""
        for name in ("__init__", "fit"):
            if inspect.isfunction(method := vars(cls).get(name)):
                for inherited in [vars(base)[name] for base in cls.__mro__[1:] if name in vars(base)]:
                    method.__signature__ = _extended(method, inherited)  # type: ignore[attr-defined]
        super().__init_subclass__(**options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, those in ``**kwargs`` included."""
        return dict(super().get_params(deep)) | self._further()

    def set_params(self, **params: Any) -> Self:
        """Change parameters. Any that the constructor does not name go to ``train``, which checks them."""
        named = self._get_param_names()
        further = {name: value for name, value in params.items() if name.partition("__")[0] not in named}
        super().set_params(**{name: value for name, value in params.items() if name not in further})
        if further:
            self.kwargs = self._further() | further
        return self

    def _further(self) -> dict[str, Any]:
        return getattr(self, "kwargs", {})

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters for ``train``, but for the number of rounds and any functions."""
        given = {name: getattr(self, name) for name in _NAMED} | self._further()
        params = {
            name: value
            for name, value in given.items()
            if name not in OF_THE_ESTIMATOR and name not in _ROUND_COUNTS and not callable(value)
        }
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            params["random_state"] = int.from_bytes(self.random_state.bytes(4), "little")
        return params

    def get_num_boosting_rounds(self) -> int:
        """``n_estimators``, under any of its names."""
        counts = {name: self._further().get(name) for name in _ROUND_COUNTS} | {"n_estimators": self.n_estimators}
        count = one_of(counts)
        return _DEFAULT_ROUNDS if count is None else count

    def _chosen(self) -> set[str]:
        """The main names of the parameters that differ from this class's defaults."""
        constructors = [
            inspect.signature(own["__init__"]) for own in map(vars, type(self).__mro__) if "__init__" in own
        ]
        defaults = [(name, each.default) for own in constructors for name, each in own.parameters.items()]
        return {
            ALIASES.get(name, name)
            for name, value in self.get_params(deep=False).items()
            if value is not None and not (np.isscalar(value) and (name, value) in defaults)
        }

    def _restore(self, values: Mapping[str, Any], kept: set[str]) -> None:
        """Set parameters from their main names, in place of any other spelling, but for those that are ``kept``."""
        values = {name: value for name, value in values.items() if name not in kept}
        named = {ALIASES.get(name, name): name for name in _NAMED}
        if self._further():
            self.kwargs = {name: value for name, value in self.kwargs.items() if ALIASES.get(name, name) not in values}
        self.set_params(**{named.get(name, name): value for name, value in values.items()})


_NAMED: list[str] = Parameters._get_param_names()


def one_of(settings: Mapping[str, Any]) -> Any:
    """The value of a setting that may be given in several places, or None."""
    given = [(place, value) for place, value in settings.items() if value is not None]
    for place, value in given[1:]:
        if not np.array_equal(value, given[0][1]):
            raise ValueError(f"{given[0][0]} is {given[0][1]!r}, but {place} is {value!r}; give one")
    return given[0][1] if given else None


def _extended(method: Callable[..., Any], inherited: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(method)
    *own, last = signature.parameters.values()
    if last.kind != last.VAR_KEYWORD:
        return signature
    added = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(inherited).parameters.items()
        if name not in signature.parameters and parameter.default is not parameter.empty
    ]
    return signature.replace(parameters=[*own, *added, last])
