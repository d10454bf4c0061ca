"""Describe a table: its columns, its target and their correlations."""

import argparse
from dataclasses import asdict
from pathlib import Path

from hornbeam.cli.arguments import (
    add_column_arguments,
    add_reading_arguments,
    add_role_arguments,
    column_choices,
    read_options,
    role_choices,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a CSV, TSV, Parquet, xlsx or LIBSVM file")
    add_column_arguments(parser, needs_target=False)
    add("--all", action="store_true", help="list every column, not only the first 40")
    add("--report", type=Path, metavar="OUT", help="also write an HTML page, with histograms")
    add_role_arguments(parser)
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.reporting.exploring import explore

    if arguments.report:
        from hornbeam.reporting.report import check_report

        check_report(arguments.report, [arguments.file])
    options = column_choices(arguments) | role_choices(arguments) | asdict(read_options(arguments))
    found = explore(arguments.file, arguments.target, **options)
    print(found.summary(None) if arguments.all else found.summary())
    if arguments.report:
        found.save(arguments.report)
        print(f"\nSaved {arguments.report}.")
