"""From a raw table to a tuned model.

A fifth of the rows is set aside. The search cross-validates on the others, the best setting and the
baseline are scored on that fifth, and the model that is kept is trained on all rows.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.booster import Booster
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix import DMatrix
from hornbeam.api.training import train
from hornbeam.api.training.folds import Folds, slice_with_queries
from hornbeam.automl.dataset import Dataset
from hornbeam.automl.exposure import remember_roles
from hornbeam.automl.fitting import check_one_output, predicting_after
from hornbeam.automl.model import TableModel
from hornbeam.automl.new_rows import NewRowScores, score_key, validate_keys
from hornbeam.automl.progress import stage_bars
from hornbeam.automl.roles import RoleNames
from hornbeam.automl.scores import ALWAYS_SCORED
from hornbeam.automl.tuning.strategies import Grid, baseline, import_optuna, read_grid, search_steps, staged_steps
from hornbeam.automl.tuning.trials import Step, Trial, TrialRunner, TrialStore
from hornbeam.automl.validation import Log, Problem, cross_validate, read_problem
from hornbeam.data.splitting.splitter import Rows
from hornbeam.learner.params.readers import choice, number, whole

_DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class SearchPlan:
    """How to search. The fields are ``tune``'s arguments."""

    strategy: str = "staged"
    nfold: int = 3
    rounds: int | None = None
    grid: Grid = field(default_factory=dict)
    trials: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        choice("staged", "search")("strategy", self.strategy)
        positive = number("above 0", lambda x: x > 0)
        for name, read in (("nfold", whole(2)), ("rounds", whole(1)), ("trials", whole(1)), ("seconds", positive)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, read(name, getattr(self, name)))
        if self.strategy == "staged" and (self.trials or self.seconds):
            raise ValueError("trials and seconds limit the search strategy; the staged one runs its whole grid")
        if self.strategy == "search":
            if set(self.grid) - {"eta", "learning_rate"}:
                raise ValueError("the search strategy takes a grid only for learning_rate; fix others as parameters")
            import_optuna()


@dataclass(frozen=True)
class Tuning:
    """What ``tune`` returns: the model, its parameters, and its scores on rows that the search never saw.

    Pass it to ``report`` for an HTML page of all this.

    Attributes
    ----------
    model : TableModel
        The model to use. It is trained on all rows, with ``parameters`` and for ``rounds``.
    scored_model : TableModel
        The model with the same setting that was trained without the held-out rows, and made ``held_out_predictions``.
    parameters : dict
        The best setting, together with the parameters that were fixed, as ``train`` takes them.
    rounds : int
        The number of boosting rounds of the best setting.
    metric : str
        The name of the metric that chose among the settings.
    maximize : bool
        Whether a higher value of that metric is better.
    steps : list of Step
        The steps of the search, with their trials. The first is the baseline, which has the default parameters.
    dataset : Dataset
        The table as it was read. Its ``features`` are a polars frame, and its ``labels`` are the target's values or the
        positions of its classes.
    held_out_rows : ndarray of int
        The positions in ``dataset`` of the rows that the search never saw.
    held_out_predictions : ndarray
        The predictions for those rows, as values on the target's own scale or as probabilities.
    scores : dict of str to float
        The best setting's scores on the held-out rows. Report these, since the search's own scores are optimistic.
    baseline_scores : dict of str to float
        The baseline's scores on the same rows.
    constant_scores : dict of str to float
        The scores of a constant prediction on the same rows.
    new_row_scores : list of NewRowScores
        If the table has a time or an id that repeats, the best setting's scores on the latest rows and on rows with new
        ids. It is empty if you chose the folds, as with ``group`` or ``time``.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> result = hornbeam.tune(patients, "target", rounds=5, log=None)
    >>> result.metric, list(result.scores), len(result.held_out_rows)
    ('rmse', ['RMSE', 'MAE'], 88)
    """

    model: TableModel
    scored_model: TableModel = field(repr=False)
    parameters: dict[str, Any]
    rounds: int
    metric: str
    maximize: bool
    steps: list[Step] = field(repr=False)
    dataset: Dataset = field(repr=False)
    held_out_rows: NDArray[np.intp] = field(repr=False)
    held_out_predictions: NDArray[Any] = field(repr=False)
    scores: dict[str, float]
    baseline_scores: dict[str, float]
    constant_scores: dict[str, float]
    new_row_scores: list[NewRowScores]


@with_entries_of(cross_validate)
def tune(
    data: Any,
    target: str,
    *,
    strategy: str = "staged",
    metric: str | None = None,
    params: Mapping[str, Any] | None = None,
    rounds: int | None = None,
    grid: Grid | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    nfold: int = 3,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    eval_set: Any = None,
    state: str | os.PathLike[str] | None = None,
    log: Log = print,
    **reading: Any,
) -> Tuning:
    """Find good parameters for a file or a frame, and train a model with them.

    A fifth of the rows is set aside, and the settings are cross-validated on the others. The best setting is then
    scored on that fifth, and trained once more on all rows.

    Parameters
    ----------
    data, target
        As for ``cross_validate``.
    strategy : {"staged", "search"}, default="staged"
        "staged" tries small grids in turn: the size of the trees, the least gain of a split, sampling, and the learning
        rate. "search" varies the parameters together, and needs the extra ``tune``, which is Optuna.
    metric
        As for ``cross_validate``.
    params : dict, optional
        Parameters as for ``train``, which stay fixed. ``seed`` also chooses the folds.
    rounds : int, optional
        The number of boosting rounds at the first learning rate. A lower rate gets more, in proportion. By default,
        early stopping chooses the number for each setting.
    grid : dict of lists, optional
        Values to try in place of the usual ones, as in ``{"max_depth": [3, 5]}``. "search" takes only learning rates.
    trials : int, optional
        For "search", the greatest number of settings to try. By default it is 30, unless ``seconds`` is given.
    seconds : float, optional
        For "search", the time budget. The final fits come on top. By default, there is no limit.
    nfold : int, default=3
        The number of folds on which each setting is scored.
    group, time, weight, exposure
        As for ``cross_validate``.
    eval_set : path or frame, optional
        A table with the same columns, which takes the place of the fifth. The model is not trained on it.
    state : path, optional
        A file that keeps the finished trials, so that the same call resumes after an interruption.
    log : callable or None, default=print
        A function that is given each line of progress. None shows neither these lines nor the progress bars.
    **reading
        As for ``cross_validate``.

    Returns
    -------
    Tuning
        It has the ``model``, its ``parameters`` and ``rounds``, the held-out ``scores`` and ``baseline_scores``, and
        the ``steps`` of the search.

    Raises
    ------
    ValueError
        If the table cannot be read, if "staged" is given ``trials`` or ``seconds``, or if ``state`` comes from a search
        with another table or other settings.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> result = hornbeam.tune(patients, "target", metric="mae", grid={"max_depth": [2, 4]}, log=None)
    >>> result.scores["MAE"] < result.constant_scores["MAE"]
    True
    >>> result.model.save("diabetes.json")
    """
    plan = SearchPlan(strategy, nfold, rounds, grid or {}, trials, seconds)
    problem = read_problem(data, target, metric, params, RoleNames(weight, exposure, group, time), eval_set, **reading)
    if log:
        log("\n".join(problem.dataset.account(inferred=reading.get("task") is None)))
    return tune_problem(problem, plan, None if state is None else Path(state).expanduser(), log)


def tune_problem(problem: Problem, plan: SearchPlan, state: Path | None, log: Log) -> Tuning:
    check_one_output(problem.params)
    everything = problem.matrix()
    dataset = problem.dataset
    roles = dataset.roles
    searched, held_out = roles.own_split or problem.splitter.hold_out_fifth()
    known, unseen = (
        slice_with_queries(everything, rows, everything._data.info.group_numbers) for rows in (searched, held_out)
    )
    of_constant = train(problem.params, known, 0)._scores(unseen)  # fails now if the metric cannot score these rows
    steps = _search(problem, plan, known, searched, state, log)
    first = steps[0].best
    best = steps[-1].best

    def fit(trial: Trial, matrix: DMatrix) -> Booster:
        bars = stage_bars("Training" if log else None, trial.rounds)
        return train(problem.params | trial.parameters, matrix, trial.rounds, callbacks=bars)

    if log:
        log(f"Scoring on {len(held_out):,} held-out rows, and training on all rows")
    tuned = fit(best, known)
    untuned = tuned if best == first else fit(first, known)
    metric = problem.metric
    split = searched, held_out
    predictions = roles.totals(tuned.predict(unseen), held_out)
    scores, constant_scores = dataset.score(split, predictions, problem.params)
    baseline_scores, _ = dataset.score(split, roles.totals(untuned.predict(unseen), held_out), problem.params)
    if metric.name not in (*ALWAYS_SCORED, *scores):  # such as one that orders each query
        constant_scores[metric.name] = of_constant[metric.name]
        scores[metric.name] = tuned._scores(unseen)[metric.name]
        baseline_scores[metric.name] = untuned._scores(unseen)[metric.name]
    predict = predicting_after(problem.params | best.parameters, everything, best.rounds, progress=bool(log))
    tests = [] if roles.decide_folds else validate_keys(everything, problem.splitter, roles, predict)
    final = tuned.copy() if roles.own_split else fit(best, everything)
    return Tuning(
        model=TableModel(remember_roles(final, roles), dataset.target),
        scored_model=TableModel(remember_roles(tuned, roles), dataset.target),
        parameters=problem.params | best.parameters,
        rounds=best.rounds,
        metric=metric.name,
        maximize=metric.maximize,
        steps=steps,
        dataset=dataset,
        held_out_rows=held_out,
        held_out_predictions=predictions,
        scores=scores,
        baseline_scores=baseline_scores,
        constant_scores=constant_scores,
        new_row_scores=[score_key(test, dataset, problem.params) for test in tests],
    )


def _search(problem: Problem, plan: SearchPlan, matrix: DMatrix, rows: Rows, path: Path | None, log: Log) -> list[Step]:
    grid = read_grid(plan.grid, problem.params, problem.weight_unit)
    rates = grid["learning_rate"]
    settings = {name: value for name, value in problem.params.items() if name != "nthread"}
    settings |= {"strategy": plan.strategy, "nfold": plan.nfold, "rounds": plan.rounds, "grid": grid}
    store = TrialStore(path, problem, settings)
    folds = Folds(matrix, folds=problem.splitter.take(rows).folds(plan.nfold))
    runner = TrialRunner(problem, folds, store, plan.rounds, rates[0], log)
    if log and store.trials:
        log(f"Resuming from {path}: {len(store.trials):,} trials are done.")
    first = baseline(runner)
    if plan.strategy == "staged":
        return [first, *staged_steps(runner, grid, first.best)]
    n_trials = plan.trials or (None if plan.seconds else _DEFAULT_TRIALS)
    return [first, *search_steps(runner, first.best, rates, n_trials, plan.seconds)]
