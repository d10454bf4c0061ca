"""Completes an estimator's docstring with the arguments and attributes that it shares with another estimator."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from hornbeam.api.docstrings import parameter_entries, with_entries_of

_Class = TypeVar("_Class", bound=type)

_ATTRIBUTES = "Attributes\n----------\n"
_EXAMPLES = "Examples\n--------\n"


def with_shared_entries(*sources: type, attributes: bool = True) -> Callable[[_Class], _Class]:
    """A decorator that does what ``with_entries_of`` does, and then adds the entries that the class still lacks.

    Each argument in the signature that has no entry gets that of the first source which describes it. With
    ``attributes``, the last source's attributes come before the class's own.
    """

    def decorate(estimator: _Class) -> _Class:
        if not (text := with_entries_of(*sources)(estimator).__doc__):  # python -OO removes docstrings
            return estimator
        own = parameter_entries(estimator)
        shared = {name: entry for source in reversed(sources) for name, entry in parameter_entries(source).items()}
        lacking = [shared[name] for name in inspect.signature(estimator).parameters if name not in (*own, "kwargs")]
        text = text.replace("\n**kwargs", "\n".join(["", *lacking, "**kwargs"]))
        estimator.__doc__ = _with_attributes_of(sources[-1], text) if attributes else text
        return estimator

    return decorate


def _with_attributes_of(source: type, text: str) -> str:
    shared = inspect.cleandoc(source.__doc__ or "").partition(_ATTRIBUTES)[2].partition("\n\n")[0]
    if _ATTRIBUTES in text:
        return text.replace(_ATTRIBUTES, f"{_ATTRIBUTES}{shared}\n")
    return text.replace(_EXAMPLES, f"{_ATTRIBUTES}{shared}\n\n{_EXAMPLES}")


def descriptions(documented: type) -> dict[str, str]:
    """What a class's docstring says of each argument, on one line."""
    return {name: " ".join(entry.partition("\n")[2].split()) for name, entry in parameter_entries(documented).items()}
