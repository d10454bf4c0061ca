"""Train a model on a table, and score it on held-out rows."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from hornbeam.cli.arguments import (
    add_boosting_arguments,
    add_column_arguments,
    add_reading_arguments,
    add_role_arguments,
    column_choices,
    given_parameters,
    input_files,
    read_options,
    role_choices,
)

if TYPE_CHECKING:
    from hornbeam.automl.new_rows import NewRowScores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table")
    add("--model", required=True, type=Path, metavar="OUT", help="the model file to write, such as model.json")
    add("--report", type=Path, metavar="OUT", help="also write an HTML page about the data and the model")
    add_column_arguments(parser)
    add("--metric", metavar="NAME", help="what chooses the rounds, such as mae or auc (default: rmse or log loss)")
    add("--effort", choices=("fast", "default", "best"), help="how much time to spend on accuracy (default: default)")
    add("--time-limit", type=float, metavar="SECONDS", help="stop training after about this long")
    add(
        "--external-memory", action="store_true", help="train from disk (default: if the table is too large for memory)"
    )
    add("--validation", type=Path, metavar="FILE", help="a table of your own that chooses the rounds and is scored")
    add_role_arguments(parser)
    add_boosting_arguments(
        parser,
        "Without --rounds, --eta, --max-depth or a tree's --param, the model is a blend that validation chooses. "
        "With any of them, --eta is 0.1 and --max-depth is 6 by default.",
    )
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.automl.dataset import Dataset, read_dataset
    from hornbeam.automl.fitting import TESTED_COVERAGE, fit, settled_task, takes_recipe
    from hornbeam.automl.paging import exceeds_memory, read_paged_dataset
    from hornbeam.automl.recipe import Budget
    from hornbeam.automl.roles import RoleNames
    from hornbeam.io.formats import check_output

    check_output(arguments.model, input_files(arguments))
    if arguments.report:
        from hornbeam.reporting.report import check_report, report

        check_report(arguments.report, [*input_files(arguments), arguments.model])
    parameters = given_parameters(arguments)
    if arguments.metric and parameters.setdefault("eval_metric", arguments.metric) != arguments.metric:
        raise ValueError("--metric and --param eval_metric are the same parameter; give one")
    has_budget = arguments.effort or arguments.time_limit is not None
    budget = Budget(arguments.effort or "default", arguments.time_limit) if has_budget else None
    options = read_options(arguments)
    is_paged = arguments.external_memory or exceeds_memory(arguments.file.expanduser())
    if is_paged and arguments.report:
        raise ValueError("--report needs the table in memory, but this one is trained on from disk; leave it out")
    roles = RoleNames(**role_choices(arguments))
    task = settled_task(arguments.task, parameters, roles)
    columns = column_choices(arguments)
    columns.update(task=task, roles=roles, validation=arguments.validation)
    if is_paged:
        dataset: Dataset = read_paged_dataset(arguments.file, arguments.target, options, **columns)
    else:
        prose = takes_recipe(parameters, arguments.rounds) and (budget or Budget()).reads_prose
        dataset = read_dataset(arguments.file, arguments.target, options, prose=prose, **columns)
    print("\n".join(dataset.account(inferred=task is None)))
    result = fit(dataset, parameters, arguments.rounds, progress=True, budget=budget)
    result.model.save(arguments.model)
    _print_scores(_scored_rows(arguments, len(result.held_out_rows)), result.scores, result.constant_scores)
    if result.coverage is not None:
        print(f"  {result.coverage:.1%} of them lie in their {TESTED_COVERAGE:.0%} prediction intervals.")
    print_new_row_scores(result.new_row_scores)
    print(f"Saved {arguments.model}: {result.rounds:,} rounds, trained on all {dataset.n_training_rows:,} rows.")
    if arguments.report:
        report(result, arguments.report)
        print(f"Saved {arguments.report}.")


def _scored_rows(arguments: argparse.Namespace, n_rows: int) -> str:
    rows = f"{n_rows:,} held-out rows"
    if arguments.validation:
        rows = f"the {n_rows:,} validation rows" + ("" if arguments.rounds else ", which also chose the rounds")
    elif arguments.group:
        rows += f", whose {arguments.group!r} was new to the model"
    elif arguments.time:
        rows += f", the latest by {arguments.time!r}"
    return rows + (f", weighted by {arguments.weight!r}" if arguments.weight else "")


def score_digits(score: float) -> str:
    """Five digits, or all those of a large amount. There are no commas, so that a script can read it."""
    return f"{score:.0f}" if 1e4 <= abs(score) < 1e11 else f"{score:.5g}"


def name_width(scores: dict[str, float]) -> int:
    """Of the column of the scores' names."""
    return max(8, *map(len, scores)) + 1


def print_new_row_scores(results: "list[NewRowScores]") -> None:
    for result in results:
        _print_scores(result.title, result.scores, result.constant_scores)


def _print_scores(rows: str, scores: dict[str, float], constant_scores: dict[str, float]) -> None:
    print(f"Score on {rows}:")
    for name, value in scores.items():
        constant = score_digits(constant_scores[name])
        print(f"  {name:<{name_width(scores)}}{score_digits(value):<11} (a constant prediction scores {constant})")
