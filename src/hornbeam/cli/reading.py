"""The flags that say how to read a file, which every subcommand shares."""

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hornbeam.workflow.source import ReadOptions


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


def add_reading_arguments(parser: argparse.ArgumentParser, finds_identifiers: bool = True) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add("--encoding", default="utf-8", help="such as cp1252, gbk or utf-16 (default: utf-8)")
    add("--separator", type=_separator, metavar="CHARACTER", help="default: comma, semicolon, tab or |, as found")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")
    add("--skip-rows", type=count, metavar="N", help="rows above the header (default: titles are skipped)")
    add("--skip-footer", type=count, metavar="N", help="lines below the table, such as totals and notes")
    add("--no-header", action="store_true", help="the columns have no names: call them column_1, column_2, ...")
    add("--decimal", choices=("point", "comma"), help="the decimal mark (default: as the numbers show)")
    add("--date-order", choices=("day-first", "month-first"), help="how to read 01/02/2024")
    add("--case", choices=("fold", "keep"), help="merge labels that differ in letter case, or tell them apart")
    add("--missing", action="append", default=[], metavar="VALUE", help="also stands for missing; may be repeated")
    add("--not-missing", action="append", default=[], metavar="VALUE", help="is a label, as NA for Namibia")
    if finds_identifiers:
        add("--keep", action="extend", nargs="+", default=[], metavar="COLUMN", help="are no identifiers: use them")


def read_options(arguments: argparse.Namespace) -> "ReadOptions":
    from hornbeam.workflow.source import ReadOptions

    names = {field.name for field in fields(ReadOptions)}
    return ReadOptions(**{name: value for name, value in vars(arguments).items() if name in names})
