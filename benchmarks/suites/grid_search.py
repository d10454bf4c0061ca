"""Time for scikit-learn's GridSearchCV over four settings and three folds, and the refit, one fit after another."""

from collections.abc import Callable
from importlib import import_module

from benchmarks.libraries import Library, Settings
from benchmarks.problem import Problem

LIBRARIES = ("hornbeam", "xgboost")


def prepare(library: Library, problem: Problem, settings: Settings) -> Callable[[], Callable[[], float]]:
    from sklearn.model_selection import GridSearchCV

    kind = getattr(import_module(library.module), "XGBClassifier" if problem.n_classes else "XGBRegressor")
    estimator = kind(n_estimators=settings.rounds, learning_rate=settings.eta, n_jobs=settings.threads)
    depth = problem.parameters["max_depth"]
    grid = {"max_depth": [depth - 2, depth], "min_child_weight": [1, 10]}
    search = GridSearchCV(estimator, grid, cv=3, error_score="raise")

    def held_out_loss() -> float:
        if not problem.n_classes:
            return problem.loss(search.predict(problem.held_out_features))
        chances = search.predict_proba(problem.held_out_features)
        return problem.loss(chances[:, 1] if problem.n_classes == 2 else chances)

    def job() -> Callable[[], float]:
        search.fit(problem.features, problem.labels)
        return held_out_loss

    return job
