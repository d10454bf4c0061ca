"""What the suites of scikit-learn estimators share."""

from importlib import import_module
from typing import Any

from benchmarks.libraries import Library, Settings
from benchmarks.problem import Problem


def make_estimator(library: Library, problem: Problem, settings: Settings) -> Any:
    kind = getattr(import_module(library.module), "XGBClassifier" if problem.n_classes else "XGBRegressor")
    return kind(n_estimators=settings.rounds, learning_rate=settings.eta, n_jobs=settings.threads, **problem.parameters)


def held_out_loss(fitted: Any, problem: Problem) -> float:
    if not problem.n_classes:
        return problem.loss(fitted.predict(problem.held_out_features))
    chances = fitted.predict_proba(problem.held_out_features)
    return problem.loss(chances[:, 1] if problem.n_classes == 2 else chances)
