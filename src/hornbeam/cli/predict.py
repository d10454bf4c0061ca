"""Write a model's prediction for each row of a table."""

import argparse
from dataclasses import asdict
from pathlib import Path

from hornbeam.cli.arguments import add_reading_arguments, read_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model file from Hornbeam or XGBoost")
    add("file", type=Path, metavar="FILE", help="a table of any size with the model's columns, in any order")
    add(
        "--output",
        required=True,
        type=Path,
        metavar="OUT",
        help="the .csv, .tsv, .parquet, .feather or .jsonl to write",
    )
    add("--id", action="extend", nargs="*", metavar="COLUMN", help="columns to copy (default: those named like id)")
    add("--probabilities", action="store_true", help="also write the probability of each class")
    add("--threshold", type=float, metavar="P", help="predict the second of two classes from this probability on")
    add("--interval", type=float, metavar="COVERAGE", help="also write a prediction interval, such as 0.9")
    add("--shap", action="store_true", help="also write each feature's contribution to each prediction")
    add_reading_arguments(parser, finds_identifiers=False)


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.automl.predicting import predict_file
    from hornbeam.model.display.words import counted

    written = predict_file(
        arguments.model,
        arguments.file,
        arguments.output,
        id_columns=arguments.id,
        probabilities=arguments.probabilities,
        shap=arguments.shap,
        interval=arguments.interval,
        threshold=arguments.threshold,
        **asdict(read_options(arguments)),
    )
    for note in written.notes:
        print(note)
    print(f"Saved {arguments.output}: {counted(written.rows, 'prediction')}.")
