"""Write a model's prediction for each row of a table."""

import argparse
from pathlib import Path

from hornbeam.cli.reading import add_reading_arguments, read_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model from hornbeam train")
    add("file", type=Path, metavar="FILE", help="a CSV, TSV or Parquet file with the model's columns, in any order")
    add("--output", required=True, type=Path, metavar="OUT", help="the CSV, TSV or Parquet file to write")
    add("--probabilities", action="store_true", help="also write the probability of each class")
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.workflow.files import check_output, write_table
    from hornbeam.workflow.model import TableModel

    check_output(arguments.output, [arguments.model, arguments.file])
    model = TableModel.load(arguments.model)
    features, notes = model.read_features(arguments.file, read_options(arguments))
    notes += write_table(model.predict(features, arguments.probabilities), arguments.output)
    for note in notes:
        print(note)
    print(f"Saved {arguments.output}: {features.height:,} predictions of {model.target.name!r}.")
