"""The training loop."""

from collections.abc import Sequence
from typing import Any

from hornbeam.booster import Booster, Evals, ModelSource
from hornbeam.callback import EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from hornbeam.dmatrix import DMatrix
from hornbeam.errors import unsupported
from hornbeam.params.parse import UserParams, read_params

_DEFAULT_ROUNDS = 10


def train(
    params: UserParams,
    dtrain: DMatrix,
    num_boost_round: int | None = None,
    evals: Evals | None = None,
    *,
    obj: Any = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Booster | ModelSource | None = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Any = None,
) -> Booster:
    """Train a model for ``num_boost_round`` rounds (10 by default), or add them to a copy of ``xgb_model``.

        booster = train({"objective": "binary:logistic"}, DMatrix(X, y), 500,
                        evals=[(DMatrix(X_valid, y_valid), "valid")], early_stopping_rounds=20)

    Each pair in ``evals`` is scored after every round. The scores go to ``evals_result``, and are
    printed every ``verbose_eval`` rounds. ``early_stopping_rounds`` watches the last metric of the
    last pair, and cuts the model at the best round.

    After Ctrl-C, the ``KeyboardInterrupt`` has the finished rounds as its ``booster``.
    """
    if obj is not None or custom_metric is not None:
        raise unsupported("custom objectives and metrics")
    values = read_params(params)
    n_rounds = _either("num_boost_round", num_boost_round, values, _DEFAULT_ROUNDS)
    patience = _either("early_stopping_rounds", early_stopping_rounds, values, 0)
    named = _named_sets(evals)
    if patience and not named:
        raise ValueError("early_stopping_rounds needs an evaluation set; pass evals=[(matrix, 'name')]")
    hooks = _hooks(callbacks, verbose_eval if named else None, patience, maximize)
    log = {} if evals_result is None else evals_result
    log.clear()

    booster = Booster(values, model_file=xgb_model)
    try:
        _prepare(booster, dtrain, named)
        for hook in hooks:
            booster = _returned(hook.before_training(booster), hook)
        _boost(booster, dtrain, n_rounds, named, hooks, log)
        for hook in hooks:
            booster = _returned(hook.after_training(booster), hook)
    except KeyboardInterrupt as interrupt:
        interrupt.booster = booster  # type: ignore[attr-defined]
        interrupt.add_note(f"{booster.num_boosted_rounds()} finished rounds are in this exception's `booster`")
        raise
    finally:
        booster.reset()
    return booster


def _boost(
    booster: Booster,
    dtrain: DMatrix,
    n_rounds: int,
    named: dict[str, DMatrix],
    hooks: list[TrainingCallback],
    log: EvalsLog,
) -> None:
    for epoch in range(n_rounds):
        if hooks and any(hook.before_iteration(booster, epoch, log) for hook in hooks):
            break
        booster.update(dtrain)
        for name, matrix in named.items():
            history = log.setdefault(name, {})
            for metric, score in booster.scores(matrix).items():
                history.setdefault(metric, []).append(score)
        if hooks and any([hook.after_iteration(booster, epoch, log) for hook in hooks]):  # noqa: C419 (all see the round)
            break
    booster.trainer(dtrain).check_not_diverged()
    booster.reset()


def _prepare(booster: Booster, dtrain: DMatrix, named: dict[str, DMatrix]) -> None:
    """Bin the training set, and find what is wrong with any set before a tree is grown."""
    booster.trainer(dtrain)
    for name, matrix in named.items():
        try:
            booster.check_scorable(matrix)
        except ValueError as error:
            raise ValueError(f"evaluation set {name!r}: {error}") from error


def _either(name: str, argument: int | None, values: dict[str, Any], default: int) -> int:
    """A count that may be given as an argument or among the parameters, from which it is taken out."""
    in_params = values.pop(name, None)
    given = read_params({name: argument}).get(name, in_params)
    if in_params not in (None, given):
        raise ValueError(f"{name} is {given}, but params asks for {in_params}; give one")
    return default if given is None else int(given)


def _named_sets(evals: Evals | None) -> dict[str, DMatrix]:
    named = {}
    for pair in [evals] if isinstance(evals, DMatrix) else evals or ():
        match pair:
            case (DMatrix() as matrix, str() as name) if name not in named:
                named[name] = matrix
            case _:
                raise ValueError(f"evals must list (DMatrix, name) pairs with distinct names, not {pair!r:.120}")
    return named


def _hooks(
    callbacks: Sequence[TrainingCallback] | None, period: int | None, patience: int, maximize: bool | None
) -> list[TrainingCallback]:
    """The user's callbacks, then the monitor, then early stopping."""
    hooks = list(callbacks or ())
    for hook in hooks:
        if not isinstance(hook, TrainingCallback):
            raise ValueError(f"callbacks must be instances of hornbeam.callback.TrainingCallback, not {hook!r}")
    if period:
        hooks.append(EvaluationMonitor(period=int(period)))
    if patience:
        hooks.append(EarlyStopping(patience, maximize=maximize))
    return hooks


def _returned(model: object, hook: TrainingCallback) -> Booster:
    if not isinstance(model, Booster):
        raise ValueError(f"before_training and after_training must return the model; see {type(hook).__name__}")
    return model
