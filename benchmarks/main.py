"""Runs a suite on each case, taking the libraries in turn, and reports the results."""

import argparse
import json
import pickle
import pkgutil
import platform
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib import import_module
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

from benchmarks import report, suites
from benchmarks.libraries import LIBRARIES, Settings
from benchmarks.measure import MEMORY_NOTE, Measurement, measure
from benchmarks.problem import Problem


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {text}")
    return Path(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--suite", choices=[module.name for module in pkgutil.iter_modules(suites.__path__)], default="training")
    add("--tables", type=_folder, metavar="FOLDER", help="the real tables; a case without its table is skipped")
    add("--extra", type=_folder, metavar="FOLDER", help="more tables, whose target is `target` or the last column")
    add("--cases", nargs="+", metavar="NAME", help="default: all; `unseen` is the real tables that are never profiled")
    add("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES), help="default: all that are installed")
    add("--threads", type=_positive, default=Settings.threads)
    add("--rounds", type=_positive, default=Settings.rounds)
    add("--repeats", type=_positive, default=3, help="the median is reported (default: 3)")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    return parser


def _versions(libraries: Sequence[str]) -> dict[str, str]:
    """The version of each library that is installed."""
    distributions, versions = packages_distributions(), {}
    for name in libraries:
        module = LIBRARIES[name].module
        if find_spec(module) is None:
            print(f"{name}: skipped, not installed")
        else:
            versions[name] = version(distributions[module][0]) if module in distributions else "from source"
    return versions


def run_case(
    suite: str, problem: Problem, libraries: Sequence[str], settings: Settings, repeats: int
) -> tuple[dict[str, list[Measurement]], dict[str, str]]:
    """Measurements and failures by library. The order rotates, so that a machine's drift favours none."""
    runs: dict[str, list[Measurement]] = {name: [] for name in libraries}
    failures = {}
    turns = [(name, False) for name in libraries if LIBRARIES[name].compiles]
    turns += [
        (libraries[(i + repeat) % len(libraries)], True) for repeat in range(repeats) for i in range(len(libraries))
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "problem.pickle")
        file.write_bytes(pickle.dumps(problem))
        for name, counts in turns:
            if name in failures:
                continue
            try:
                result = measure(suite, name, file, settings)
            except Exception as error:  # noqa: BLE001 - one library's failure must not lose the others' results
                failures[name] = f"{type(error).__name__}: {error}".splitlines()[0]
                del runs[name]
            else:
                runs[name] += [result] if counts else []
    return runs, failures


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 1 if a library failed on a case."""
    from benchmarks.cases import ONE_THREAD, UNSEEN, find_cases  # a measuring process may not need pandas

    parser = _parser()
    arguments = parser.parse_args(argv)
    cases = find_cases(arguments.tables, arguments.extra)
    chosen = [case for name in arguments.cases or cases for case in (UNSEEN if name == "unseen" else [name])]
    if unknown := set(chosen) - set(cases):
        parser.error(f"no case {', '.join(sorted(unknown))}; there are {', '.join(cases)}")
    suite = import_module(f"benchmarks.suites.{arguments.suite}")
    able = [name for name in arguments.libraries if name in getattr(suite, "LIBRARIES", LIBRARIES)]
    settings, versions = Settings(arguments.threads, arguments.rounds), _versions(able)
    if not versions:
        parser.error("none of these libraries is installed")
    reference = "xgboost" if "xgboost" in versions else next(iter(versions))
    print(suite.__doc__, MEMORY_NOTE, sep="\n")
    print(", ".join(f"{name} {number}" for name, number in versions.items()))
    print(f"{settings}, median of {arguments.repeats}. The reference for speed and loss is {reference}.")

    results, failures = {}, {}
    for name in chosen:
        load = cases[name]
        if isinstance(load, str):
            print(f"\n{name}: skipped, {load}")
            continue
        problem = load()
        print(f"\n{name}: {problem.describe()}", flush=True)
        own = replace(settings, threads=1) if name == ONE_THREAD else settings
        results[name], failed = run_case(arguments.suite, problem, list(versions), own, arguments.repeats)
        print(report.case_table(results[name], reference), flush=True)
        for library, reason in failed.items():
            failures[f"{library} on {name}"] = reason
            print(f"  {library} FAILED: {reason}")

    if summary := report.summarise(results, reference):
        print(f"\nGeometric means and worst cases of the ratios to {reference}:\n{report.summary_table(summary)}")
    if len(versions) > 2 and (lead := report.against_fastest(results)):
        print(f"\nThe same, of the ratios to each case's fastest rival:\n{report.summary_table({'hornbeam': lead})}")
    if arguments.json:
        record = {
            "suite": arguments.suite,
            "platform": f"{platform.platform()}, Python {sys.version.split()[0]}",
            "versions": versions,
            "settings": settings,
            "reference": reference,
            "results": results,
            "failures": failures,
            "summary": summary,
        }
        arguments.json.write_text(json.dumps(record, indent=1, default=asdict))
    return int(bool(failures))
