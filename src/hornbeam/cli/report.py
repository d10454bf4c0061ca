"""Write one HTML page that scores and explains a model on a table."""

import argparse
from dataclasses import asdict
from pathlib import Path

from hornbeam.cli.arguments import add_reading_arguments, add_role_arguments, read_options, role_choices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model file from Hornbeam or XGBoost")
    add("file", type=Path, metavar="FILE", help="a table with the model's columns; best, one that it has not seen")
    add("--output", required=True, type=Path, metavar="OUT", help="the HTML file to write")
    add("--target", metavar="COLUMN", help="the column of true values (default: as in training)")
    add_role_arguments(parser)
    add_reading_arguments(parser, finds_identifiers=False)


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.reporting.report import report

    options = role_choices(arguments) | asdict(read_options(arguments))
    report(arguments.model, arguments.output, arguments.file, arguments.target, **options)
    print(f"Saved {arguments.output}.")
