"""A small grid at a time: each step starts from the best setting so far."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from hornbeam.automl.tuning.result import Step, Trial
from hornbeam.automl.tuning.trials import Runner, tidy
from hornbeam.errors import unknown
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.params.parse import read_params
from hornbeam.learner.params.table import ALIASES
from hornbeam.model.display.words import counted

Grid = Mapping[str, Sequence[Any]]

GRID: Grid = {
    "max_depth": (4, 6, 8),
    "min_child_weight": (1.0, 10.0, 100.0),
    "gamma": (),  # see _GAMMA_SHARES
    "subsample": (1.0, 0.7),
    "colsample_bytree": (1.0, 0.6, 0.3),
    "learning_rate": (0.1, 0.03),  # every step but the last uses the first
}
STEPS = {
    "Tree size": ("max_depth", "min_child_weight"),
    "Gain of a split": ("gamma",),
    "Sampling": ("subsample", "colsample_bytree"),
}
_GAMMA_SHARES = (0, 0.5, 1.5)  # of the median gain, because gamma is in the units of the loss


def read_grid(given: Grid, fixed: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The values to try of each parameter. One that the user has fixed has only that value."""
    grid = {name: [fixed[name]] if name in fixed else list(values) for name, values in GRID.items()}
    for spelling, values in given.items():
        name = ALIASES.get(spelling, spelling)
        if name not in GRID:
            raise unknown("grid parameter", name, GRID)
        if name in fixed:
            raise ValueError(f"{name} is both fixed at {fixed[name]} and in the grid; give one")
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values) or None in values:
            raise ValueError(f"the grid's {spelling} must list some values, not {values!r}")
        grid[name] = list(dict.fromkeys(read_params({name: value})[name] for value in values))
    if 0 in grid["learning_rate"]:
        raise ValueError("nothing is learned at a learning_rate of 0")
    return grid


def baseline(runner: Runner) -> Step:
    """XGBoost's defaults, at the first learning rate."""
    defaults = {name: runner.task.params.get(name, getattr(TreeSettings, name)) for name in GRID}
    if runner.log:
        runner.log("Baseline")
    trial = runner.run(defaults | {"learning_rate": runner.learning_rate})
    runner.announce(trial, GRID)
    return Step("Baseline", (), [trial], trial)


def staged_steps(runner: Runner, grid: Grid, best: Trial) -> list[Step]:
    steps = []
    for name, varied in STEPS.items():
        values = {**grid, "gamma": grid["gamma"] or [tidy(share * best.median_gain) for share in _GAMMA_SHARES]}
        steps += _grid_step(runner, name, {parameter: values[parameter] for parameter in varied}, best)
        best = steps[-1].best if steps else best
    return steps + rate_step(runner, grid["learning_rate"], best)


def rate_step(runner: Runner, rates: Sequence[float], best: Trial) -> list[Step]:
    return _grid_step(runner, "Learning rate", {"learning_rate": rates}, best)


def _grid_step(runner: Runner, name: str, grid: Grid, best: Trial) -> list[Step]:
    """The step that tries every combination, or none if there is nothing new to try."""
    settings = [best.parameters | dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    if all(setting == best.parameters for setting in settings):
        return []
    if runner.log:
        runner.log(f"{name}: {counted(len(settings), 'setting')}")
    trials = []
    for setting in settings:
        trials.append(runner.run(setting))
        runner.announce(trials[-1], grid)
    return [Step(name, tuple(grid), trials, runner.best([best, *trials]))]
