"""Train a model on a table, and score it on held-out rows."""

import argparse
import json
from pathlib import Path
from typing import Any

from hornbeam.cli.reading import add_reading_arguments, count, positive, read_options

_PARAMETER_FLAGS = ("eta", "max_depth", "seed", "nthread")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table")
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--model", required=True, type=Path, metavar="OUT", help="the model file to write, such as model.json")
    add("--report", type=Path, metavar="OUT", help="also write an HTML page about the data and the model")
    add("--task", choices=("regression", "classification"), help="default: inferred from the target")
    add("--drop", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--text", action="extend", nargs="+", default=[], metavar="COLUMN", help="columns of codes, not quantities")
    add("--metric", metavar="NAME", help="what chooses the rounds, such as mae or auc (default: rmse or log loss)")
    add(
        "--external-memory", action="store_true", help="train from disk (default: if the table is too large for memory)"
    )
    about = "Without --rounds, --eta, --max-depth or a tree's --param, depth and rounds are chosen by validation."
    add = parser.add_argument_group("boosting", about).add_argument
    add("--rounds", type=positive, metavar="N", help="default: until a validation score stops improving")
    add("--eta", "--learning-rate", type=float, metavar="RATE", help="0.1, if others are given")
    add("--max-depth", type=count, metavar="N", help="6, if others are given")
    add("--seed", type=count, metavar="N", help="for the held-out rows and for sampling (default: 0)")
    add("--threads", type=count, dest="nthread", metavar="N", help="default: every available core")
    add("--param", type=setting, action="append", default=[], metavar="NAME=VALUE", help="any XGBoost parameter")
    add_reading_arguments(parser)


def setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    try:
        return name.strip(), json.loads(value)
    except ValueError:
        return name.strip(), value.strip()


def given_parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = [(name, getattr(arguments, name)) for name in _PARAMETER_FLAGS]
    parameters: dict[str, Any] = {}
    for name, value in (*flags, *arguments.param):
        if value is not None and parameters.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice, as {parameters[name]} and as {value}")
    return parameters


def run(arguments: argparse.Namespace) -> None:
    from hornbeam.reporting.report import check_report, report
    from hornbeam.workflow.dataset import read_dataset
    from hornbeam.workflow.files.formats import check_output
    from hornbeam.workflow.fitting.job import TESTED_COVERAGE, fit
    from hornbeam.workflow.paging import exceeds_memory, read_paged_dataset

    check_output(arguments.model, [arguments.file])
    if arguments.report:
        check_report(arguments.report, [arguments.file, arguments.model])
    parameters = given_parameters(arguments)
    if arguments.metric and parameters.setdefault("eval_metric", arguments.metric) != arguments.metric:
        raise ValueError("--metric and --param eval_metric are the same parameter; give one")
    options = read_options(arguments)
    is_paged = arguments.external_memory or exceeds_memory(arguments.file.expanduser())
    if is_paged and arguments.report:
        raise ValueError("--report needs the table in memory, but this one is trained on from disk; leave it out")
    dataset = (read_paged_dataset if is_paged else read_dataset)(
        arguments.file, arguments.target, options, task=arguments.task, drop=arguments.drop, text=arguments.text
    )
    print("\n".join(dataset.account(inferred=arguments.task is None)))
    result = fit(dataset, parameters, arguments.rounds, progress=True)
    result.model.save(arguments.model)
    print(f"Score on {len(result.held_out_rows):,} held-out rows:")
    for name, value in result.scores.items():
        print(f"  {name:<9}{value:<11.5g} (a constant prediction scores {result.constant_scores[name]:.5g})")
    if result.coverage is not None:
        print(f"  {result.coverage:.1%} of them lie in their {TESTED_COVERAGE:.0%} prediction intervals.")
    print(f"Saved {arguments.model}: {result.rounds:,} rounds, trained on all {len(dataset.labels):,} rows.")
    if arguments.report:
        report(result, arguments.report)
        print(f"Saved {arguments.report}.")
