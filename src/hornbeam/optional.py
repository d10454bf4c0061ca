"""Importing the packages that only some functions need."""

from importlib import import_module
from typing import Any


def require(package: str, user: str) -> Any:
    """A package, or an error that says what needs it and how to get it."""
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ModuleNotFoundError(f"{user} needs {package}; run `pip install {package}`", name=package) from None
