"""The flags that several subcommands share."""

import argparse
import json
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam.io.source import ReadOptions

_PARAMETER_FLAGS = ("objective", "eta", "max_depth", "seed", "nthread")
_ROLE_HELP = {
    "weight": "how much each row counts",
    "exposure": "what the target is in proportion to, such as a policy's years",
    "group": "keep rows with the same value together, such as a customer's",
    "time": "predict later rows from earlier ones",
}


def count(text: str) -> int:
    """A whole number that is not negative."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def positive(text: str) -> int:
    """A whole number above zero."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _separator(text: str) -> str:
    mark = "\t" if text in ("tab", r"\t") else text
    if len(mark.encode()) != 1 or mark in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character or the word tab")
    return mark


def add_column_arguments(parser: argparse.ArgumentParser, needs_target: bool = True) -> None:
    add = parser.add_argument
    add("--target", required=needs_target, metavar="COLUMN", help="the column to predict")
    add("--task", choices=("regression", "classification"), help="default: inferred from the target")
    add("--drop", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--text", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns of codes, not quantities")


def column_choices(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("task", "drop", "text")}


def add_role_arguments(parser: argparse.ArgumentParser) -> None:
    section = parser.add_argument_group("columns with a role")
    of_folds = section.add_mutually_exclusive_group()
    for role, meaning in _ROLE_HELP.items():
        (of_folds if role in ("group", "time") else section).add_argument(f"--{role}", metavar="COLUMN", help=meaning)


def role_choices(arguments: argparse.Namespace) -> dict[str, Any]:
    return {role: getattr(arguments, role) for role in _ROLE_HELP}


def input_files(arguments: argparse.Namespace) -> list[Path]:
    """The table, and the validation set if there is one."""
    return [path for path in (arguments.file, arguments.validation) if path is not None]


def add_boosting_arguments(parser: argparse.ArgumentParser, about: str | None = None) -> None:
    add = parser.add_argument_group("boosting", about).add_argument
    add("--objective", metavar="NAME", help="such as count:poisson; it also settles the task")
    add("--rounds", type=positive, metavar="N", help="default: until a validation score stops improving")
    add("--eta", "--learning-rate", type=float, metavar="RATE", help="the learning rate")
    add("--max-depth", type=count, metavar="N", help="the greatest depth of a tree")
    add("--seed", type=count, metavar="N", help="for splitting the rows and for sampling (default: 0)")
    add("--threads", type=count, dest="nthread", metavar="N", help="default: every available core")
    add("--param", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="any XGBoost parameter")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    try:
        return name.strip(), json.loads(value)
    except ValueError:
        return name.strip(), value.strip()


def given_parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = [(name, getattr(arguments, name)) for name in _PARAMETER_FLAGS]
    parameters: dict[str, Any] = {}
    for name, value in (*flags, *arguments.param):
        if value is not None and parameters.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice, as {parameters[name]} and as {value}")
    return parameters


def add_reading_arguments(parser: argparse.ArgumentParser, finds_identifiers: bool = True) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add("--encoding", default="utf-8", help="such as cp1252, gbk or utf-16 (default: utf-8)")
    add("--separator", type=_separator, metavar="CHARACTER", help="default: comma, semicolon, tab or |, as found")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")
    add("--skip-rows", type=count, metavar="N", help="rows above the header (default: titles are skipped)")
    add("--skip-footer", type=count, metavar="N", help="lines below the table, such as totals and notes")
    add("--header-rows", type=positive, metavar="N", help="the names and any rows below them, such as units")
    add("--totals", choices=("drop", "keep"), help="rows that look like totals (default: left out if sums prove them)")
    add("--no-header", action="store_true", help="the columns have no names: call them column_1, column_2, ...")
    add("--decimal", choices=("point", "comma"), help="the decimal mark (default: as the numbers show)")
    add("--date-order", choices=("day-first", "month-first", "year-first"), help="how to read 01/02/2024")
    add("--case", choices=("fold", "keep"), help="merge labels that differ in letter case, or tell them apart")
    add("--missing", action="append", default=[], metavar="VALUE", help="also stands for missing; may be repeated")
    add("--not-missing", action="append", default=[], metavar="VALUE", help="is a label, as NA for Namibia")
    if finds_identifiers:
        add("--keep", action="extend", nargs="+", default=[], metavar="COLUMN", help="are no identifiers: use them")


def read_options(arguments: argparse.Namespace) -> "ReadOptions":
    from hornbeam.io.source import ReadOptions

    names = {field.name for field in fields(ReadOptions)}
    return ReadOptions(**{name: value for name, value in vars(arguments).items() if name in names})
