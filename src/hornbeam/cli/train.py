"""Train a model on a table, and score it on held-out rows."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hornbeam.cli.reading import add_reading_arguments, count, positive, read_options

if TYPE_CHECKING:
    from hornbeam.workflow.dataset import Dataset

_PARAMETER_FLAGS = ("eta", "max_depth", "seed", "nthread")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a CSV, TSV or Parquet file")
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--model", required=True, type=Path, metavar="OUT", help="the model file to write, such as model.json")
    add("--task", choices=("regression", "classification"), help="default: inferred from the target")
    add("--drop", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--text", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns of codes, not quantities")
    add = parser.add_argument_group("boosting").add_argument
    add("--rounds", type=positive, metavar="N", help="default: until a validation score stops improving")
    add("--eta", "--learning-rate", type=float, metavar="RATE", help="default: 0.1")
    add("--max-depth", type=count, metavar="N", help="default: 6")
    add("--seed", type=count, metavar="N", help="for the held-out rows and for sampling (default: 0)")
    add("--threads", type=count, dest="nthread", metavar="N", help="default: every available core")
    add("--param", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="any XGBoost parameter")
    add_reading_arguments(parser)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    try:
        return name.strip(), json.loads(value)
    except ValueError:
        return name.strip(), value.strip()


def _parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = [(name, getattr(arguments, name)) for name in _PARAMETER_FLAGS]
    parameters: dict[str, Any] = {}
    for name, value in (*flags, *arguments.param):
        if value is not None and parameters.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice, as {parameters[name]} and as {value}")
    return parameters


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.cli.progress import progress_bar
    from hornbeam.workflow.dataset import read_dataset
    from hornbeam.workflow.files import check_output
    from hornbeam.workflow.fitting import fit

    check_output(arguments.model, [arguments.file])
    parameters = _parameters(arguments)
    options = read_options(arguments)
    dataset = read_dataset(
        arguments.file, arguments.target, options, task=arguments.task, drop=arguments.drop, text=arguments.text
    )
    _print_understanding(dataset, inferred=arguments.task is None)
    result = fit(dataset, parameters, arguments.rounds, progress_bar)
    result.model.save(arguments.model)
    print(f"Score on {result.held_out_rows:,} held-out rows:")
    for name, value in result.scores.items():
        print(f"  {name:<9}{value:<11.5g} (a constant prediction scores {result.baseline[name]:.5g})")
    print(f"Saved {arguments.model}: {result.rounds:,} rounds, trained on all {len(dataset.labels):,} rows.")


def _print_understanding(dataset: "Dataset", inferred: bool) -> None:
    from hornbeam.workflow.source import listing

    print(f"Read {len(dataset.labels):,} rows with {len(dataset.columns):,} features:")
    for kind in sorted({column.kind for column in dataset.columns}):
        print(f"  {kind:<9}{listing([column.name for column in dataset.columns if column.kind is kind])}")
    for note in dataset.notes:
        print(note)
    name, classes = dataset.target.name, dataset.target.classes
    task = f"classification of {name!r} into {listing(classes)}" if classes else f"regression of {name!r}"
    print(f"Task: {task}{' (inferred; --task overrides it)' if inferred else ''}.")
