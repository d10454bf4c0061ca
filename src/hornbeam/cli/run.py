"""Run a Python program with Hornbeam standing in for XGBoost."""

import argparse
import builtins
import runpy
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from hornbeam.api.patching.patch import patch_xgboost


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-m] PROGRAM [ARGUMENT ...]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module, as in python -m")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="PROGRAM", help="a script, and then its arguments")
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    """The program takes over this process, so its exceptions and its exit status are left to Python."""
    if not arguments.words:
        arguments.refuse("name the program to run")
    program = arguments.words[0]
    if not arguments.is_module and not Path(program).is_file():
        arguments.refuse(f"there is no file {program!r}")
    sys.argv = arguments.words
    if not sys.flags.safe_path:  # Python has put the folder of this command there
        sys.path[0] = str(Path.cwd() if arguments.is_module else Path(program).resolve().parent)
    patch_xgboost()
    try:
        if arguments.is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            _run_script(str(Path(program).absolute()))
    except BaseException as error:
        _report_from(error.__traceback__)
        raise


def _run_script(path: str) -> None:
    """Unlike ``runpy.run_path``, this leaves the script as ``__main__`` for threads and handlers that outlive it."""
    loader = SourceFileLoader("__main__", path)
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(module))


def _report_from(frames: TracebackType | None) -> None:
    """Have Python report the exception that ends the process without the frames of this command."""
    while frames is not None and frames.tb_frame.f_globals.get("__name__") in (__name__, runpy.__name__):
        frames = frames.tb_next
    report = sys.excepthook
    sys.excepthook = lambda kind, error, _: report(kind, error.with_traceback(frames), frames)
