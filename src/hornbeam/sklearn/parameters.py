"""How the estimators' arguments relate to those of ``train``, and to those of their base classes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hornbeam.learner.params.table import ALIASES

OF_THE_ESTIMATOR = frozenset({
    "n_estimators", "early_stopping_rounds", "validation_fraction", "callbacks", "importance_type",
    "missing", "enable_categorical", "feature_types", "feature_weights",
})  # fmt: skip
"""These are not among a Booster's parameters."""

ROUND_COUNTS = ("num_boost_round", *(alias for alias, name in ALIASES.items() if name == "num_boost_round"))
"""The names of the number of rounds."""


def one_of(settings: Mapping[str, Any]) -> Any:
    """The value of a setting that may be given in several places, or None."""
    given = [(place, value) for place, value in settings.items() if value is not None]
    for place, value in given[1:]:
        if not np.array_equal(value, given[0][1]):
            raise ValueError(f"{given[0][0]} is {given[0][1]!r}, but {place} is {value!r}; give one")
    return given[0][1] if given else None


def with_inherited_arguments(method: Callable[..., Any], inherited: Callable[..., Any]) -> inspect.Signature:
    """The signature of a method that hands its ``**kwargs`` on to ``inherited``, with those arguments spelled out."""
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
