"""Importing the packages that only some functions need."""

import shlex
from importlib import import_module
from typing import Any


def require(package: str, user: str, distribution: str | None = None) -> Any:
    """A package, or an error that says what needs it and how to get it."""
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        wanted = distribution or package
        command = shlex.join(["pip", "install", wanted])  # some shells expand an extra's brackets
        raise ModuleNotFoundError(f"{user} needs {wanted}; run `{command}`", name=package) from None
