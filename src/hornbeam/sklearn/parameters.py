"""How the estimators' arguments relate to those of ``train``, and to those of their base classes."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from hornbeam.learner.params.table import ALIASES, READERS
from hornbeam.sklearn.custom import split_metrics

OF_THE_ESTIMATOR = frozenset({
    "n_estimators", "early_stopping_rounds", "validation_fraction", "callbacks", "importance_type",
    "missing", "enable_categorical", "feature_types", "feature_weights",
})  # fmt: skip
"""These are not among a Booster's parameters."""

ROUND_COUNTS = ("num_boost_round", *(alias for alias, name in ALIASES.items() if name == "num_boost_round"))
"""The names of the number of rounds."""

_FIXED_BY_A_FIT = {"objective", "num_class", "num_target", "base_score", "target_transform", "target_shift"}


def for_fitted_booster(params: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an estimator's parameters that its booster can be given after the fit."""
    wanted = READERS.keys() - _FIXED_BY_A_FIT - OF_THE_ESTIMATOR - {*ROUND_COUNTS}
    return {
        name: split_metrics(value)[0] if name == "eval_metric" else value
        for name, value in params.items()
        if ALIASES.get(name, name) in wanted and not isinstance(value, np.random.RandomState | np.random.Generator)
    }


def one_of(settings: Mapping[str, Any]) -> Any:
    """The value of a setting that may be given in several places, or None."""
    given = [(place, value) for place, value in settings.items() if value is not None]
    for place, value in given[1:]:
        if not np.array_equal(value, given[0][1]):
            raise ValueError(f"{given[0][0]} is {given[0][1]!r}, but {place} is {value!r}; give one")
    return given[0][1] if given else None


def add_inherited_arguments(method: Callable[..., Any], inherited: Iterable[Callable[..., Any]]) -> None:
    """Spell out, in a method's signature, the arguments that it hands on as ``**kwargs`` to the ``inherited`` ones.

    An argument gets its default from the first of them whose source names it. Their own extended signatures would not
    do, since with several base classes a later one may change a default that an earlier one only hands on.
    """
    signature = _declared_signature(method)
    *own, last = signature.parameters.values()
    if last.kind != last.VAR_KEYWORD:
        return
    named = {parameter.name: parameter for parameter in own}
    for other in inherited:
        for name, parameter in _declared_signature(other).parameters.items():
            if parameter.default is not parameter.empty:
                named.setdefault(name, parameter.replace(kind=parameter.KEYWORD_ONLY))
    extended = signature.replace(parameters=[*named.values(), last.replace(annotation=Any)])
    vars(method).update(_declared_signature=signature, __signature__=extended)


def _declared_signature(method: Callable[..., Any]) -> inspect.Signature:
    return getattr(method, "_declared_signature", None) or inspect.signature(method)
