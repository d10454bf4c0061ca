"""Readers of single parameters. Each takes (name, value), and gives a plain JSON value or an error.

XGBoost passes every value through ``str``, so numbers may come as text.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from hornbeam.errors import unsupported

Reader = Callable[[str, Any], Any]


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def number(wanted: str, accepts: Callable[[float], bool]) -> Reader:
    """A finite number that passes a test, which ``wanted`` puts in words."""

    def read(name: str, value: Any) -> float:
        result = _as_float(value)
        if not (math.isfinite(result) and accepts(result)):
            raise ValueError(f"{name} must be a finite number {wanted}, not {value!r}")
        return result

    return read


def whole(least: int, most: int = 2**31 - 1) -> Reader:
    """An integer in a range. 6.0 counts, since tuners often give that."""

    def read(name: str, value: Any) -> int:
        result = int(value) if isinstance(value, int | np.integer) else _as_float(value)
        if not (least <= result <= most and result == int(result)):
            raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
        return int(result)

    return read


def flag(name: str, value: Any) -> bool:
    """True or false, or 1 or 0."""
    text = str(value).lower()
    if text not in ("true", "1", "false", "0"):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return text in ("true", "1")


def choice(*known: str, lacking: Collection[str] = ()) -> Reader:
    """One of some words. Those in ``lacking``, with or without a ":" suffix, are XGBoost's alone."""

    def read(name: str, value: Any) -> str:
        text = str(value)
        if text in lacking or text.partition(":")[0] in lacking:
            raise unsupported(f"{name}={text!r}; it has {', '.join(known)}")
        if text not in known:
            raise ValueError(f"{name} must be one of {', '.join(known)}, not {value!r}")
        return text

    return read


def only(neutral: float, feature: str) -> Reader:
    """The one number that leaves a feature switched off."""

    def read(name: str, value: Any) -> float:
        if _as_float(value) != neutral:
            raise unsupported(f"{feature}, which {name}={value!r} asks for")
        return neutral

    return read


def no_monotone_constraints(name: str, value: Any) -> None:
    """Nothing, or only zeros, in any of XGBoost's forms."""
    if re.search("[1-9]", str(list(value.values()) if isinstance(value, Mapping) else _entries(value))):
        raise unsupported(name)


def no_interaction_constraints(name: str, value: Any) -> None:
    """No groups, in any of XGBoost's forms."""
    if _entries(value):
        raise unsupported(name)


def _entries(value: Any) -> list[Any]:
    """The entries of a sequence, of a text such as "[1, 2]", or of a single value."""
    if isinstance(value, str):
        return re.findall(r"[^\s,()\[\]]+", value)
    return value.ravel().tolist() if isinstance(value, np.ndarray) else list(value) if np.iterable(value) else [value]


def numbers(name: str, value: Any) -> list[float]:
    """One finite number or several."""
    results = [_as_float(entry) for entry in _entries(value)]
    if not results or not all(abs(result) < 1e38 for result in results):
        raise ValueError(f"{name} must be a number that float32 can hold, or a list of them, not {value!r}")
    return results


def names(name: str, value: Any) -> list[str]:
    """One name or several."""
    results = [value] if isinstance(value, str) else _entries(value)
    if not all(isinstance(result, str) for result in results):
        raise ValueError(f"{name} must be a name or a list of names, not {value!r}")
    return [str(result) for result in results]
