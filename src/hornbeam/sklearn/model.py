"""``fit``, and the two estimators that add nothing to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from sklearn.base import RegressorMixin

from hornbeam.api.booster import Booster, ModelSource, as_booster
from hornbeam.api.callbacks import EvalsLog, TrainingCallback
from hornbeam.api.matrix import DMatrix, QuantileDMatrix
from hornbeam.api.training import train
from hornbeam.api.training.folds import hold_out
from hornbeam.learner.params.parse import read_params
from hornbeam.model.classes import Classes
from hornbeam.sklearn.custom import native_objective, split_metrics
from hornbeam.sklearn.fitted import Fitted
from hornbeam.sklearn.labels import StoreClasses
from hornbeam.sklearn.parameters import one_of
from hornbeam.sklearn.sets import Fields, evaluation_sets, is_same, training_set


@dataclass(frozen=True)
class Target:
    """What an estimator makes of ``y``."""

    label: Any
    params: Mapping[str, Any] = field(default_factory=dict)
    encode: Callable[[Any], Any] = lambda y: y
    """Gives the label for an evaluation set's ``y``."""

    classes: Classes | None = None
    metrics: Mapping[str, str] = field(default_factory=dict)
    """Metrics that have another name for this number of classes."""


class XGBModel(Fitted):
    """The base of the estimators. It takes every parameter of ``train``; None stands for the default."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = tags.target_tags.required = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | Literal["auto"] | None = "auto",
        xgb_model: ModelSource | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
    ) -> Self:
        """Train a new model, or add ``n_estimators`` rounds to a copy of ``xgb_model``.

        Each (X, y) pair in ``eval_set`` is scored after every round, and so are the rows that
        ``validation_fraction`` holds out. Early stopping watches the last of these. Scores are printed
        every ``verbose`` rounds: by default, every round if there is an ``eval_set``.
        The last four arguments may be given to the constructor instead.
        """
        return self._fit(dict(locals()))

    def _fit(self, arguments: Mapping[str, Any]) -> Self:
        if arguments["y"] is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        self._refuse_array(arguments["X"])
        earlier = None if arguments["xgb_model"] is None else as_booster(arguments["xgb_model"])
        params = self.get_xgb_params()
        (metric_names, metric) = split_metrics(self._setting("eval_metric", arguments))
        target = self._target(arguments["y"], params.get("objective"), earlier)
        values = read_params({**params, **target.params, "eval_metric": metric_names})
        spelled = {target.metrics.get(name, name): name for name in values.get("eval_metric", ())}
        values |= {"eval_metric": list(spelled)} if spelled else {}
        n_rounds = self.get_num_boosting_rounds()
        patience = self._setting("early_stopping_rounds", arguments)
        matrix, watched = self._matrices(arguments, target, values)
        if patience and not watched:
            raise ValueError("early_stopping_rounds needs rows to watch; set validation_fraction, or pass eval_set")
        log: EvalsLog = {}
        naming = [] if target.classes is None else [StoreClasses(target.classes)]
        booster = train(
            values,
            matrix,
            n_rounds,
            [(part, self._name_of_set(number)) for number, part in enumerate(watched)],
            obj=native_objective(self.objective) if callable(self.objective) else None,
            custom_metric=metric,
            early_stopping_rounds=patience,
            evals_result=log,
            verbose_eval=arguments["eval_set"] is not None if arguments["verbose"] == "auto" else arguments["verbose"],
            xgb_model=earlier,
            callbacks=[*naming, *(self._setting("callbacks", arguments) or ())],
        )
        self._adopt(booster)
        if log:
            self.evals_result_ = {part: {spelled.get(key, key): log[part][key] for key in log[part]} for part in log}
        return self

    def _name_of_set(self, number: int) -> str:
        return f"validation_{number}"

    def _setting(self, name: str, arguments: Mapping[str, Any]) -> Any:
        return one_of({name: getattr(self, name), f"fit's {name}": arguments[name]})

    def _target(self, y: Any, objective: str | None, earlier: Booster | None) -> Target:
        return Target(y)

    def _matrices(self, arguments: Mapping[str, Any], target: Target, values: Fields) -> tuple[DMatrix, list[DMatrix]]:
        """The training matrix and those to score. They borrow the features, unless bins would go to waste."""
        options = {"missing": self.missing, "nthread": values.get("nthread")}
        given = training_set(arguments)
        own = self._fields(given) | options | {"feature_types": self.feature_types}  # other sets may be reordered
        own |= {"label": target.label, "feature_weights": self._setting("feature_weights", arguments)}
        is_binned = self.validation_fraction is None and values.get("tree_method", "hist") in ("auto", "hist")
        matrix = QuantileDMatrix(**own, max_bin=values.get("max_bin")) if is_binned else DMatrix(**own)
        watched: list[DMatrix] = []
        for number, other in enumerate(evaluation_sets(arguments)):
            try:
                if is_same(other, given):
                    watched.append(matrix)
                else:
                    fields = self._fields(other) | options | {"label": target.encode(other["label"])}
                    watched.append(QuantileDMatrix(**fields, ref=matrix))
            except ValueError as error:
                raise ValueError(f"eval_set[{number}]: {error}") from error
        if self.validation_fraction is None:
            return matrix, watched
        kept, held = hold_out(matrix, self.validation_fraction, values.get("seed", 0), target.classes is not None)
        return kept, [*watched, held]

    def _fields(self, given: Fields) -> Fields:
        return given


class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    """Boosted trees for one or several numeric targets.

    model = XGBRegressor(n_estimators=500, learning_rate=0.05).fit(frame, prices)
    """

    _kind = "regressor"
    _xgboost_class = "XGBRegressor"

    def __init__(self, *, objective: str | Callable[..., Any] | None = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
