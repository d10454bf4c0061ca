"""Finds the public classes, functions, methods and properties, and what their docstrings lack."""

import ast
import dataclasses
import doctest
import enum
import inspect
import math
import re
from functools import cached_property
from importlib import import_module
from typing import NoReturn

_HEADING = re.compile(r"^([A-Z][\w ]+)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?$((?:\n+ .*)*)", re.MULTILINE)
_DEFAULT = re.compile(r"\bdefault[ =](.+)$")


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "hornbeam"


def public_objects(module_name):
    """By name, the module's classes and functions, and the members of the classes that Hornbeam defines."""
    module = import_module(module_name)
    found = {}
    for name in dir(module) if module_name == "hornbeam" else module.__all__:  # the package also has lazy names
        thing = getattr(module, name)
        if not name.startswith("_") and is_ours(thing) and (inspect.isclass(thing) or inspect.isfunction(thing)):
            found |= with_members(thing)
    return found


def with_members(thing):
    found = {thing.__name__: thing}
    if inspect.isclass(thing):
        for name in dir(thing):
            owner = next((base for base in thing.__mro__ if name in vars(base)), None)
            member = getattr(thing, name, None) if is_ours(owner) else None
            is_public = not name.startswith("_") or name == "__call__"
            if is_public and (_is_property(member) or (inspect.isroutine(member) and is_ours(member))):
                found[f"{thing.__name__}.{name}"] = member
    return found


def _is_property(thing):
    return isinstance(thing, property | cached_property)


def problems_of(thing, is_member=False):
    """What is wrong with a docstring. A member may inherit its docstring, and needs no example."""
    text = inspect.getdoc(thing) if is_member else inspect.cleandoc(thing.__doc__ or "")
    if not text:
        return ["it has no docstring"]
    if _is_property(thing):
        return []
    _, *parts = _HEADING.split(text)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    problems = _problems_of_arguments(thing, sections)
    if _returns_a_value(thing) and not sections.get("Returns", "").strip():
        problems.append("it has no section Returns")
    if not is_member and not doctest.DocTestParser().get_examples(sections.get("Examples", "")):
        problems.append("it has no example")
    return problems


def _returns_a_value(thing):
    return not inspect.isclass(thing) and inspect.signature(thing).return_annotation not in (None, "None", NoReturn)


def _arguments(thing):
    """By the names that their entries have, such as ``**options``."""
    if inspect.isclass(thing):
        if issubclass(thing, enum.Enum | Exception) or not is_ours(thing.__init__):
            return {}
        thing = thing.__init__
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return {
        stars.get(each.kind, "") + name: each
        for name, each in inspect.signature(thing).parameters.items()
        if name != "self" and not name.startswith("_")
    }


def _problems_of_arguments(thing, sections):
    arguments = _arguments(thing)
    is_result = dataclasses.is_dataclass(thing) and "Parameters" not in sections  # users read it, and do not make it
    listed = sections.get("Attributes" if is_result else "Parameters", "") + sections.get("Other Parameters", "")
    entries = {name: (kind, meaning) for names, kind, meaning in _ENTRY.findall(listed) for name in names.split(", ")}
    problems = [f"{name} has no entry" for name in arguments if name not in entries]
    for name, (kind, meaning) in entries.items():
        if name not in arguments:
            problems.append(f"{name} is not an argument")
        elif not meaning.strip() or not (kind or name.startswith("*")):
            problems.append(f"{name} lacks a type or a meaning")
        elif not is_result and not _states_the_default(kind, arguments[name].default):
            problems.append(f"{name} does not state the signature's default")
    return problems


def _states_the_default(kind, default):
    """The word "optional" stands for a default of None."""
    stated = _DEFAULT.search(kind)
    if stated is None:
        return default is (None if kind.endswith("optional") else inspect.Parameter.empty)
    if isinstance(default, float) and math.isnan(default):
        return stated[1] == "nan"
    if callable(default):
        return stated[1] == default.__name__
    try:
        value = ast.literal_eval(stated[1])
    except (SyntaxError, ValueError):
        return False
    return value == default and isinstance(value, bool) == isinstance(default, bool)


def failures_of_example(text, name):
    """Run a docstring's example, which starts without any names, and return doctest's account of what went wrong."""
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, None, 0)
    account = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    runner.run(example, out=account.append)
    return "".join(account)
