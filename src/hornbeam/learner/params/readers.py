"""Readers of single parameters. Each takes (name, value), and gives a plain JSON value or an error.

XGBoost passes every value through ``str``, so numbers may come as text.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from hornbeam.errors import unsupported

ParameterReader = Callable[[str, Any], Any]


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def number(wanted: str, accepts: Callable[[float], bool]) -> ParameterReader:
    """A finite number that passes a test, which ``wanted`` puts in words."""

    def read(name: str, value: Any) -> float:
        result = _as_float(value)
        if not (math.isfinite(result) and accepts(result)):
            raise ValueError(f"{name} must be a finite number {wanted}, not {value!r}")
        return result

    return read


def whole(least: int, most: int = 2**31 - 1) -> ParameterReader:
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


def choice(*known: str, lacking: Collection[str] = ()) -> ParameterReader:
    """One of some words. Those in ``lacking``, with or without a ":" suffix, are XGBoost's alone."""

    def read(name: str, value: Any) -> str:
        text = str(value)
        if text in lacking or text.partition(":")[0] in lacking:
            raise unsupported(f"{name}={text!r}; it has {', '.join(known)}")
        if text not in known:
            raise ValueError(f"{name} must be one of {', '.join(known)}, not {value!r}")
        return text

    return read


def device(name: str, value: Any) -> str:
    """The CPU, or a GPU with or without its number."""
    text = str(value)
    if text.partition(":")[0] == "sycl":
        raise unsupported(f"{name}={text!r}; it has cpu and cuda")
    if not re.fullmatch("cpu|(cuda|gpu)(:[0-9]{1,9})?", text):
        raise ValueError(f"{name} must be cpu, cuda, or cuda with a GPU's number, such as cuda:1, not {value!r}")
    return text


def only(neutral: float, feature: str) -> ParameterReader:
    """The one number that leaves a feature switched off."""

    def read(name: str, value: Any) -> float:
        if _as_float(value) != neutral:
            raise unsupported(f"{feature}, which {name}={value!r} asks for")
        return neutral

    return read


def monotone_constraints(name: str, value: Any) -> Sequence[int] | dict[str, int]:
    """A sequence, a text such as "(1, 0, -1)", or a mapping from columns. Empty if nothing is constrained."""
    given = list(value.values()) if isinstance(value, Mapping) else _entries(value)
    if not all(_as_float(entry) in (-1, 0, 1) for entry in given):
        raise ValueError(f"{name} must hold only 1 (rising), -1 (falling) and 0 (free), not {value!r:.80}")
    directions = [int(_as_float(entry)) for entry in given]
    if not any(directions):
        return ()
    return dict(zip(map(str, value), directions, strict=True)) if isinstance(value, Mapping) else directions


def interaction_constraints(name: str, value: Any) -> Sequence[list[int | str]]:
    """Groups of names or of column numbers, or the same as text."""
    try:
        groups = ast.literal_eval(value.strip() or "[]") if isinstance(value, str) else value
        if not any(isinstance(group, str) for group in groups):
            return [[str(j) if isinstance(j, str) else operator.index(j) for j in group] for group in groups] or ()
    except (SyntaxError, TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be a list of groups of columns, such as [[0, 1], [2, 3]], not {value!r:.80}")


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


def alphas(name: str, value: Any) -> list[float]:
    """One number from 0 to 1 or several."""
    results = [_as_float(entry) for entry in _entries(value)]
    if not results or not all(0 <= result <= 1 for result in results):
        raise ValueError(f"{name} must be a number from 0 to 1, or a list of them, not {value!r}")
    return results


def names(name: str, value: Any) -> list[str]:
    """One name or several."""
    results = [value] if isinstance(value, str) else _entries(value)
    if not all(isinstance(result, str) for result in results):
        raise ValueError(f"{name} must be a name or a list of names, not {value!r}")
    return [str(result) for result in results]
