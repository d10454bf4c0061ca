"""The training loop. Each round is one ``Booster.update``, which calls ``Trainer.add_round`` to do the work."""

from collections.abc import Sequence
from typing import Any

from hornbeam.api.booster import Booster, Evals, ModelSource
from hornbeam.api.callbacks import CallbackContainer, EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from hornbeam.api.matrix import DMatrix
from hornbeam.data.inputs.xgboost_objects import refuse_xgboost_object
from hornbeam.errors import ClusterError
from hornbeam.learner.boosting.custom import UserMetric, UserObjective
from hornbeam.learner.params.parse import UserParams, read_params
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.runtime.parallel.team import Team

DEFAULT_ROUNDS = 10


def train(
    params: UserParams,
    dtrain: DMatrix,
    num_boost_round: int | None = None,
    evals: Evals | None = None,
    obj: UserObjective | None = None,
    feval: UserMetric | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Booster | ModelSource | None = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: UserMetric | None = None,
) -> Booster:
    """Train a model of boosted trees, or add rounds to a copy of one.

    Parameters
    ----------
    params : dict or list of (name, value) pairs
        The training parameters under XGBoost's names, such as ``objective``, ``learning_rate`` and ``max_depth``. The
        manual's page on parameters lists them all. An empty dict fits squared error with the defaults.
    dtrain : DMatrix
        The training rows, with their labels.
    num_boost_round : int, optional
        The number of rounds. Each adds a tree, or one for each class or target. By default it is 10, unless ``params``
        gives it.
    evals : list of (DMatrix, str) pairs, optional
        Evaluation sets, each with a name of its own. They are scored after every round.
    obj : callable, optional
        A custom objective: ``obj(margins, dtrain)`` returns the gradients and the hessians, with any weights applied.
        By default, the parameter ``objective`` names the loss.
    feval : callable, optional
        The older name of ``custom_metric``. Give only one of the two.
    maximize : bool, optional
        Whether early stopping takes a higher score for a better one. By default, that follows from the metric.
    early_stopping_rounds : int, optional
        Training stops after this many rounds without a better value of the last metric on the last evaluation set, and
        the model is cut at the best round. It needs ``evals``. By default, all rounds are trained.
    evals_result : dict, optional
        A dict to receive the scores, as ``evals_result[set name][metric name][round]``. It is emptied first.
    verbose_eval : bool or int, default=True
        Whether to print the scores of ``evals``. A number prints them once in that many rounds, and after the last.
    xgb_model : path, bytes, Booster or estimator, optional
        A model from Hornbeam or XGBoost to continue from. It is not changed.
    callbacks : list of TrainingCallback, optional
        Objects that are called before and after each round, such as those in ``hornbeam.callback``.
    custom_metric : callable, optional
        A further metric, which comes last: ``custom_metric(predictions, matrix)`` returns a name and a score, or a list
        of such pairs. If there is an ``obj``, it is given margins in place of predictions.

    Returns
    -------
    Booster
        The trained model.

    Raises
    ------
    ValueError
        If a parameter is unknown or out of range, if the labels do not suit the objective, or if training diverges.
    KeyboardInterrupt
        After Ctrl-C. Its attribute ``booster`` holds the rounds that were finished.

    See Also
    --------
    cv : Score parameters by cross-validation.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> dtrain = hornbeam.DMatrix(X[:350], y[:350])
    >>> evals = [(hornbeam.DMatrix(X[350:], y[350:]), "valid")]
    >>> params = {"max_depth": 3, "learning_rate": 0.1}
    >>> booster = hornbeam.train(params, dtrain, 500, evals, early_stopping_rounds=10, verbose_eval=False)
    >>> booster.num_boosted_rounds() == booster.best_iteration + 1
    True
    >>> booster.inplace_predict(X[350:]).shape
    (92,)
    """
    refuse_xgboost_object(dtrain, "DMatrix")
    param_values = read_params(params)
    n_rounds = take_count("num_boost_round", num_boost_round, param_values, -1)
    early_stopping_rounds = take_count("early_stopping_rounds", early_stopping_rounds, param_values, 0)
    eval_sets = _named_sets(evals)
    if early_stopping_rounds and not eval_sets:
        raise ValueError("early_stopping_rounds needs an evaluation set; pass evals=[(matrix, 'name')]")
    all_callbacks = with_default_callbacks(
        callbacks, verbose_eval if eval_sets else None, early_stopping_rounds, maximize
    )
    container = CallbackContainer(
        all_callbacks, given_custom_metric(custom_metric, feval), output_margin=obj is not None
    )
    if evals_result is not None:
        evals_result.clear()
        container.history = evals_result

    booster = Booster(param_values, model_file=xgb_model)
    if n_rounds < 0:  # none was given
        n_rounds = booster.num_boosted_rounds() if param_values.get("process_type") == "update" else DEFAULT_ROUNDS
    reducer = current_reducer()  # combines values across workers, and does nothing on one machine
    matrices = [dtrain, *eval_sets.values()]
    try:
        # Workers that differ in any of these would fall out of step, so they all raise an error now.
        reducer.agree(
            {"the number of rounds": n_rounds, "the names in evals": list(eval_sets)}
            | {"which of dtrain and evals are the same matrix": [matrices.index(each) for each in matrices]}
        )
        start_training(booster, dtrain, obj, eval_sets)
        booster = container.before_training(booster, n_rounds)
        run_rounds(booster, dtrain, n_rounds, obj, [(data, name) for name, data in eval_sets.items()], container)
        booster._trainer_for(dtrain, obj).check_not_diverged()
        booster = container.after_training(booster.reset())  # reset frees the trainer, and keeps the trees
        # This also waits for every worker, so that none returns a model while another has failed.
        reducer.agree({"the rounds that are kept": booster.num_boosted_rounds()})
    except Exception as error:
        reducer.abort(error)
        raise
    except KeyboardInterrupt as interrupt:
        reducer.abort(interrupt)
        interrupt.booster = booster  # type: ignore[attr-defined]
        interrupt.add_note(f"{booster.num_boosted_rounds()} finished rounds are in this exception's `booster`")
        raise
    finally:
        booster.reset()._end_revision()  # process_type="update" holds for this call only
    return booster


def run_rounds(
    model: Booster,
    dtrain: DMatrix,
    n_rounds: int,
    obj: UserObjective | None,
    evals: Evals | None,
    container: CallbackContainer,
) -> None:
    """The loop of both ``train`` and ``cv``. If a callback stops one worker, all stop."""
    reducer = current_reducer()
    for iteration in range(n_rounds):
        if reducer.any(container.before_iteration(model, iteration, dtrain, evals)):
            break
        model.update(dtrain, iteration, obj)
        if reducer.any(container.after_iteration(model, iteration, dtrain, evals)):
            break


def start_training(
    booster: Booster,
    dtrain: DMatrix,
    obj: UserObjective | None,
    eval_sets: dict[str, DMatrix],
    threads: Team | None = None,
) -> None:
    """Make the booster's trainer, which bins the training set. Check each evaluation set before a tree is grown."""
    booster._trainer_for(dtrain, obj, threads)
    for name, matrix in eval_sets.items():
        try:
            booster._check_scorable(matrix)
        except ClusterError:
            raise
        except ValueError as error:
            raise ValueError(f"evaluation set {name!r}: {error}") from error


def given_custom_metric(custom_metric: UserMetric | None, feval: UserMetric | None) -> UserMetric | None:
    if custom_metric is not None and feval is not None:
        raise ValueError("feval is the older name of custom_metric; give one")
    return feval if custom_metric is None else custom_metric


def take_count(name: str, argument: int | None, param_values: dict[str, Any], default: int) -> int:
    """A count that may be given as an argument or as a parameter. It is removed from ``param_values``."""
    in_params = param_values.pop(name, None)
    given = read_params({name: argument}).get(name, in_params)
    if in_params not in (None, given):
        raise ValueError(f"{name} is {given}, but params asks for {in_params}; give one")
    return default if given is None else int(given)


def _named_sets(evals: Evals | None) -> dict[str, DMatrix]:
    eval_sets = {}
    for pair in [evals] if isinstance(evals, DMatrix) else evals or ():
        match pair:
            case (DMatrix() as matrix, str() as name) if name not in eval_sets:
                eval_sets[name] = matrix
            case _:
                refuse_xgboost_object(pair[0] if isinstance(pair, tuple | list) and pair else pair, "DMatrix")
                raise ValueError(f"evals must list (DMatrix, name) pairs with distinct names, not {pair!r:.120}")
    return eval_sets


def with_default_callbacks(
    callbacks: Sequence[TrainingCallback] | None,
    period: int | None,
    early_stopping_rounds: int,
    maximize: bool | None,
    show_stdv: bool = False,
) -> list[TrainingCallback]:
    """The user's callbacks, then the monitor, then early stopping."""
    combined = list(callbacks or ())
    if period:
        combined.append(EvaluationMonitor(period=int(period), show_stdv=show_stdv))
    if early_stopping_rounds:
        combined.append(EarlyStopping(early_stopping_rounds, maximize=maximize))
    return combined
