"""The methods of the ``Booster`` that add a round and score it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hornbeam.api.booster.predicting import Predicting
from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import require_matrix
from hornbeam.learner.boosting.cluster import across, match_fields
from hornbeam.learner.boosting.custom import CustomObjective, UserMetric, UserObjective, by_row, whole_margins
from hornbeam.learner.boosting.dropout import DropoutTrainer
from hornbeam.learner.boosting.revising import RevisingTrainer, check_revision, without_revision
from hornbeam.learner.boosting.shared_scores import shared_scores
from hornbeam.learner.boosting.stored import store_params
from hornbeam.learner.boosting.tracked import TrackedSet
from hornbeam.learner.boosting.trainer import Trainer
from hornbeam.learner.objectives.base import Floats
from hornbeam.learner.params.parse import build_params
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.runtime.parallel.team import Team, team

Evals = Sequence[tuple[DMatrix, str]]


class Rounds(Predicting):
    """Training, round by round."""

    def _start_from_cache(self) -> None:
        if self._cached and (matrix := self._cached()) is not None:
            self._trainer_for(matrix)

    def _trainer_for(self, dtrain: DMatrix, fobj: UserObjective | None = None, threads: Team | None = None) -> Trainer:
        """The state for training on a matrix. It is kept until another is used, or ``reset``."""
        require_matrix(dtrain, "dtrain")
        if self._trainer is None or not self._trainer.training_set.describes(dtrain._data):
            self.reset()
            custom = None if fobj is None else CustomObjective(fobj, dtrain, dtrain._data.info, 0)
            self._trainer = self._new_trainer(dtrain, custom, threads)
            self._model_or_none = self._trainer.model
            self._model_or_none.attributes = self._attributes
            store_params(self._model_or_none, without_revision(self._values), self._params, set())
            self.set_attr(best_iteration=None, best_score=None)  # they would hide the rounds to come
        return self._trainer

    def _new_trainer(self, dtrain: DMatrix, custom: CustomObjective | None, threads: Team | None) -> Trainer:
        check_revision(self._values, self._params, self._model_or_none)
        params = across(current_reducer(), self._params, self._values, self._model_or_none)
        if not params.revisions:
            kind = DropoutTrainer if params.dropout.is_active else Trainer
            return kind(self._model_or_none, params, dtrain._data, custom, threads)
        model = self._model
        unvisited = self._unvisited
        if unvisited is None:
            unvisited = [model.forest.trees_of(range(i, i + 1)) for i in range(model.forest.n_rounds)]
            model = replace(model, forest=model.forest.sliced(range(0)))
        trainer = RevisingTrainer(model, replace(params, device="cpu"), dtrain._data, custom, threads)
        trainer.unvisited = self._unvisited = unvisited
        return trainer

    def _end_revision(self) -> None:
        """Forget ``process_type="update"`` and the rounds that it did not reach, so that training on adds trees."""
        self._values = without_revision(self._values)
        self._unvisited = None
        self._params = build_params(self._values)

    def update(self, dtrain: DMatrix, iteration: int = 0, fobj: UserObjective | None = None) -> None:
        """Add one round. Samples are drawn by the model's own count of rounds, not by ``iteration``."""
        trainer = self._trainer_for(dtrain, fobj)
        try:
            custom = None if fobj is None else CustomObjective(fobj, dtrain, dtrain._data.info, iteration)
            trainer.add_round(self._params.tree, custom)
        except BaseException:
            self.reset()
            raise

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int = 0,
        grad: Any = None,
        hess: Any = None,
        *,
        fobj: UserObjective | None = None,
    ) -> None:
        """Add one round, fitted to the given gradients and hessians or to those of ``fobj``."""
        if not (grad is None) == (hess is None) == (fobj is not None):
            raise ValueError("boost takes either grad and hess, or fobj: boost(dtrain, iteration, grad=g, hess=h)")
        self.update(dtrain, iteration, (lambda margins, matrix: (grad, hess)) if fobj is None else fobj)

    def _check_scorable(self, data: DMatrix) -> None:
        """Raise now whatever error scoring a matrix during training would raise."""
        require_matrix(data, "an evaluation set")
        if self._trainer is not None:
            self._trainer.track(data._data).bind(self._params.metrics)

    def _scores(self, data: DMatrix, custom: UserMetric | None = None, output_margin: bool = False) -> dict[str, float]:
        """Each metric's value on a labelled matrix. Those of a custom metric come last."""
        require_matrix(data, "an evaluation set")
        metrics = self._params.metrics
        if self._trainer is not None:
            values = self._trainer.score(data._data)
        else:
            params = across(current_reducer(), self._params, self._values, self._model)
            match_fields(data._data, params.reducer)
            tracked = TrackedSet(self._model, params, data._data)
            with team(self._params.nthread) as threads:
                tracked.catch_up(data._data, threads)
                values = tracked.score(metrics, threads)
        own = {}
        if custom is not None:
            predictions = self._running_predictions(data, output_margin)
            own = shared_scores(custom, predictions, data, data._data.info, data.slice, current_reducer())
        return {each.name: value for each, value in zip(metrics, values, strict=True) if each.name not in own} | own

    def _running_predictions(self, data: DMatrix, output_margin: bool) -> Floats:
        """As ``predict`` gives for an evaluation set. During training they need only the newest trees."""
        if self._trainer is None:
            return self.predict(data, output_margin=output_margin)
        margins = whole_margins(self._trainer.current(data._data).margins, self._model.forest)
        return by_row(margins if output_margin else self._params.objective.predict(margins, self._params.nthread))

    def eval_set(
        self, evals: Evals, iteration: int = 0, feval: UserMetric | None = None, output_margin: bool = True
    ) -> str:
        """A line of scores, such as ``[0]\\ttest-rmse:0.25``. ``output_margin`` says what ``feval`` is given."""
        parts = (
            f"\t{name}-{metric}:{value!r}"
            for data, name in evals
            for metric, value in self._scores(data, feval, output_margin).items()
        )
        return f"[{iteration}]" + "".join(parts)

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """A line of scores for one matrix."""
        return self.eval_set([(data, name)], iteration)
