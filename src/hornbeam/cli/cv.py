"""Cross-validate one setting on a table."""

import argparse
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from hornbeam.cli.reading import add_reading_arguments, count, positive, read_options
from hornbeam.cli.train import given_parameters, setting

if TYPE_CHECKING:
    from hornbeam.workflow.fitting.validation import Task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser, folds=5)


def add_task_arguments(parser: argparse.ArgumentParser, folds: int) -> None:
    """The flags that ``tune`` has too."""
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table")
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--task", choices=("regression", "classification"), help="default: inferred from the target")
    add("--drop", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--text", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns of codes, not quantities")
    add("--metric", metavar="NAME", help="such as mae or auc (default: rmse or log loss)")
    add("--folds", type=positive, default=folds, metavar="N", help=f"default: {folds}")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--group", metavar="COLUMN", help="keep rows with the same value together, such as a customer's")
    add("--time", metavar="COLUMN", help="predict later rows from earlier ones")
    add = parser.add_argument_group("boosting").add_argument
    add("--rounds", type=positive, metavar="N", help="default: until the score stops improving")
    add("--eta", "--learning-rate", type=float, metavar="RATE")
    add("--max-depth", type=count, metavar="N")
    add("--seed", type=count, metavar="N", help="for the folds and for sampling (default: 0)")
    add("--threads", type=count, dest="nthread", metavar="N", help="default: every available core")
    add("--param", type=setting, action="append", default=[], metavar="NAME=VALUE", help="any XGBoost parameter")
    add_reading_arguments(parser)


def read_and_describe(arguments: argparse.Namespace) -> "Task":
    from hornbeam.workflow.fitting.validation import read_task

    reading = asdict(read_options(arguments)) | {name: getattr(arguments, name) for name in ("task", "drop", "text")}
    split = arguments.group, arguments.time
    task = read_task(arguments.file, arguments.target, arguments.metric, given_parameters(arguments), *split, **reading)
    print("\n".join(task.dataset.account(inferred=arguments.task is None)))
    way = {
        "random": "at random; use --group if rows repeat a customer, or --time to predict the future",
        "group": f"by {arguments.group!r}",
        "time": f"in the order of {arguments.time!r}",
    }
    print(f"Folds: {arguments.folds}, {way[task.splitter.kind]}.")
    return task


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.workflow.fitting.validation import validate_task

    result = validate_task(read_and_describe(arguments), arguments.folds, arguments.rounds, print)
    for number, score in enumerate(result.fold_scores, 1):
        print(f"  fold {number}  {result.metric} {score:.6g}")
    spread = statistics.pstdev(result.fold_scores)
    chosen = "" if arguments.rounds else ", chosen on these folds"
    print(f"Mean {result.metric} {result.score:.6g} (deviation {spread:.3g}) at {result.rounds:,} rounds{chosen}.")
