"""Search for good parameters, score them on held-out rows, and train a model with them."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hornbeam.cli.arguments import input_files, positive
from hornbeam.cli.cv import add_problem_arguments, read_and_describe
from hornbeam.cli.train import name_width, print_new_row_scores, score_digits

if TYPE_CHECKING:
    from hornbeam.automl.tuning.tune import Tuning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, type=Path, metavar="OUT", help="the model file to write")
    parser.add_argument("--report", type=Path, metavar="OUT", help="also write an HTML page, with each step")
    add = parser.add_argument_group("searching").add_argument
    add("--strategy", choices=("staged", "search"), default="staged", help="small grids in turn (default), or Optuna")
    add("--grid", type=_values, action="append", default=[], metavar="NAME=A,B", help="values to try; may be repeated")
    add("--trials", type=positive, metavar="N", help="for search: the most settings (default: 30, without --seconds)")
    add("--seconds", type=float, metavar="N", help="for search: the time budget, without the final fits")
    add("--state", type=Path, metavar="FILE", help="keeps finished trials (default: OUT.tuning, removed at the end)")
    add_problem_arguments(parser, folds=3)


def _values(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    try:
        return name.strip(), json.loads(f"[{values}]")
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and numbers, as in subsample=0.5,0.8") from None


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.automl.tuning.tune import SearchPlan, tune_problem
    from hornbeam.io.formats import check_output
    from hornbeam.reporting.report import check_report, report

    state = arguments.state or Path(f"{arguments.model}.tuning")
    for output in (arguments.model, state):
        check_output(output, input_files(arguments))
    if state.resolve() == arguments.model.resolve():
        raise ValueError(f"the state needs a file of its own, and {state} is the model's")
    if arguments.report:
        check_report(arguments.report, [*input_files(arguments), arguments.model, state])
    plan = SearchPlan(
        arguments.strategy, arguments.folds, arguments.rounds, dict(arguments.grid), arguments.trials, arguments.seconds
    )
    problem = read_and_describe(arguments)
    try:
        result = tune_problem(problem, plan, state, print)
    except KeyboardInterrupt:
        if state.exists():
            print(f"The finished trials are in {state}; the same command resumes from them.")
        raise
    result.model.save(arguments.model)
    _print_result(result)
    print(
        f"Saved {arguments.model}: {result.rounds:,} rounds, trained on all {problem.dataset.n_training_rows:,} rows."
    )
    if arguments.report:
        report(result, arguments.report)
        print(f"Saved {arguments.report}.")
    if arguments.state is None:
        state.unlink()


def _print_result(result: "Tuning") -> None:
    from hornbeam.automl.tuning.trials import describe
    from hornbeam.model.display.words import counted

    print(f"Best: {describe(result.steps[-1].best.parameters)}")
    print(f"Score on {counted(len(result.held_out_rows), 'row')} that the search never saw:")
    width = name_width(result.scores)
    for name, value in result.scores.items():
        baseline = score_digits(result.baseline_scores[name])
        constant = score_digits(result.constant_scores[name])
        print(f"  {name:<{width}}{score_digits(value):<11} (the baseline scores {baseline}, a constant {constant})")
    print_new_row_scores(result.new_row_scores)
