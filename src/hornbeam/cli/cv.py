"""Cross-validate one setting on a table."""

import argparse
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from hornbeam.cli.arguments import (
    add_boosting_arguments,
    add_column_arguments,
    add_reading_arguments,
    add_role_arguments,
    column_choices,
    given_parameters,
    positive,
    read_options,
    role_choices,
)

if TYPE_CHECKING:
    from hornbeam.automl.validation import Problem


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem_arguments(parser, folds=5)


def add_problem_arguments(parser: argparse.ArgumentParser, folds: int) -> None:
    """The flags that ``tune`` has too."""
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table")
    add_column_arguments(parser)
    add("--metric", metavar="NAME", help="such as mae or auc (default: rmse or log loss)")
    add("--folds", type=positive, default=folds, metavar="N", help=f"default: {folds}")
    add("--validation", type=Path, metavar="FILE", help="a table of your own to score on")
    add_role_arguments(parser)
    add_boosting_arguments(parser)
    add_reading_arguments(parser)


def read_and_describe(arguments: argparse.Namespace) -> "Problem":
    from hornbeam.automl.roles import RoleNames
    from hornbeam.automl.validation import read_problem

    reading = asdict(read_options(arguments)) | column_choices(arguments)
    params = given_parameters(arguments)
    roles = RoleNames(**role_choices(arguments))
    problem = read_problem(
        arguments.file, arguments.target, arguments.metric, params, roles, arguments.validation, **reading
    )
    print("\n".join(problem.dataset.account(inferred=arguments.task is None)))
    if arguments.validation and arguments.command == "cv":
        print(f"One fold, which is scored on {arguments.validation}.")
        return problem
    way = {
        "random": "at random; use --group if rows repeat a customer, or --time to predict the future",
        "group": f"by {arguments.group!r}",
        "time": f"in the order of {arguments.time!r}",
    }
    print(f"Folds: {arguments.folds}, {way[problem.splitter.kind]}.")
    if problem.splitter.together is not None:
        n_repeats = len(problem.splitter.keys) - len(problem.splitter.units()[0])
        print(f"Rows that repeat another, and share its fold: {n_repeats:,}.")
    return problem


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.automl.validation import validate_problem

    result = validate_problem(read_and_describe(arguments), arguments.folds, arguments.rounds, print)
    if arguments.exposure:
        print("The scores are of rates, weighted by the exposure.")
    for number, score in enumerate(result.fold_scores, 1):
        print(f"  fold {number}  {result.metric} {score:.6g}")
    spread = statistics.pstdev(result.fold_scores)
    chosen = "" if arguments.rounds else ", chosen on these folds"
    print(f"Mean {result.metric} {result.score:.6g} (deviation {spread:.3g}) at {result.rounds:,} rounds{chosen}.")
    for rows, score in result.new_row_scores.items():
        print(f"Mean {result.metric} {score:.6g} on {rows}.")
