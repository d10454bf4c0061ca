"""Parses the command line, runs a subcommand, and turns its errors into one line."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import hornbeam
from hornbeam.cli import cv, explore, export, inspect, predict, report, run, train, tune, warmup
from hornbeam.errors import settings_as

_COMMANDS = {
    "explore": explore,
    "train": train,
    "cv": cv,
    "tune": tune,
    "predict": predict,
    "report": report,
    "inspect": inspect,
    "export": export,
    "warmup": warmup,
    "run": run,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hornbeam", description="Gradient-boosted trees for tables in files.")
    parser.add_argument("--version", action="version", version=f"hornbeam {hornbeam.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = _parser().parse_args(argv)
    if arguments.command == "run":  # the user's program must not meet the settings below
        run.run(arguments)
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # names may not fit the locale
    atexit.register(gc.freeze)  # the collections at exit would take a tenth of a second, to free nothing that matters
    try:
        with warnings.catch_warnings(), settings_as("flags"):
            warnings.showwarning = _show_warning
            _COMMANDS[arguments.command].run(arguments)
    except BrokenPipeError:  # a reader such as `head` has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail too
        return 141
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        print(f"hornbeam: error: {_one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("hornbeam: interrupted", file=sys.stderr)
        return 130
    return 0


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"hornbeam: warning: {message}", file=sys.stderr)


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or "out of memory"
