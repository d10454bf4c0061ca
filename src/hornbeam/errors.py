"""The errors that users meet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

XGBoostError = ValueError
"""All bad input raises ``ValueError``, so code that catches XGBoost's name catches it too."""


class ClusterError(ConnectionError, ValueError):
    """The error that every worker raises when a job across workers cannot go on.

    If a worker failed, the message names it and quotes its error. This is both a ``ConnectionError`` and, like
    XGBoost's own errors, a ``ValueError``.

    Examples
    --------
    >>> from hornbeam import collective
    >>> try:
    ...     collective.signal_error()
    ... except collective.ClusterError as error:
    ...     print(error)
    signal_error was called
    """


class ModelNotFoundError(FileNotFoundError, ValueError):
    """There is no such model file. Code written for XGBoost catches that as ``XGBoostError``."""


def unsupported(feature: str) -> ValueError:
    """The error for something that XGBoost does and Hornbeam does not."""
    return ValueError(f"Hornbeam does not support {feature}")


def unknown(kind: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among the known ones, with the likeliest one meant."""
    guesses = get_close_matches(str(name), list(known), n=1)
    return ValueError(f"unknown {kind} {name!r}" + "".join(f"; did you mean {guess!r}?" for guess in guesses))


def refuse_labels(user: str, labels: NDArray[Any], bad: NDArray[np.bool_], wanted: str) -> None:
    """If any of the (columns, rows) labels are bad, raise an error that counts them and shows the first."""
    if bad.any():
        row, column = np.argwhere(bad.T)[0]
        raise ValueError(
            f"{user} needs labels {wanted}, which fails for {np.count_nonzero(bad)} of them; "
            f"the first is {labels[column, row]:g}, in row {row}"
        )


def refuse_non_binary(user: str, labels: NDArray[Any]) -> None:
    """Raise an error unless all of the (columns, rows) labels are 0 or 1."""
    refuse_labels(user, labels, (labels != 0) & (labels != 1), "that are 0 or 1")


def listing(values: Sequence[object], limit: int = 8) -> str:
    """The first few values, quoted, so that control characters do not reach the terminal."""
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(f"{value!r:.40}" for value in values[:limit]) + more


Style = Literal["flags", "keywords", "reading"]
_style: ContextVar[Style] = ContextVar("style", default="keywords")


@contextmanager
def settings_as(style: Style) -> Iterator[None]:
    """Within it, messages name settings as flags of a command, as keywords, or as entries of Auto's ``reading``."""
    token = _style.set(style)
    try:
        yield
    finally:
        _style.reset(token)


def setting(name: str, value: object = None, flag: str | None = None) -> str:
    """A setting as the caller would type it: ``--decimal comma``, or ``decimal='comma'``.

    ``flag`` is the command's name for it, if that is not the keyword with hyphens.
    """
    style = _style.get()
    if style == "flags":
        flag = flag or "--" + name.replace("_", "-")
        if isinstance(value, dict):
            return " ".join(f"{flag} {key}={item}" for key, item in value.items())
        return flag if value is None or value is True else f"{flag} {value}"
    spelled = "..." if value is None else repr(value)
    return f"{name}={spelled}" if style == "keywords" else f"reading={{{name!r}: {spelled}}}"
