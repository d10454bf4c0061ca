"""The errors that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

XGBoostError = ValueError
"""All bad input raises ``ValueError``, so code that catches XGBoost's name catches it too."""


class ClusterError(ConnectionError, ValueError):
    """A job across workers cannot go on. Like XGBoost's own errors, it is a ``ValueError`` too."""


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
