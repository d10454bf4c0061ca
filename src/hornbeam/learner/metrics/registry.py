"""The metrics by name."""

import math

from hornbeam.errors import unknown
from hornbeam.learner.metrics import classification, ranking, regression, survival
from hornbeam.learner.metrics.base import Metric
from hornbeam.learner.objectives.base import LossSettings

METRICS: dict[str, type[Metric]] = {
    "rmse": regression.RootMeanSquaredError,
    "rmsle": regression.RootMeanSquaredLogError,
    "mae": regression.MeanAbsoluteError,
    "mape": regression.MeanAbsolutePercentageError,
    "mphe": regression.MeanPseudoHuberError,
    "quantile": regression.PinballLoss,
    "expectile": regression.ExpectileLoss,
    "normal-nloglik": regression.NormalLikelihood,
    "poisson-nloglik": regression.PoissonLikelihood,
    "poisson-deviance": regression.PoissonDeviance,
    "gamma-nloglik": regression.GammaLikelihood,
    "gamma-deviance": regression.GammaDeviance,
    "tweedie-nloglik": regression.TweedieLikelihood,
    "tweedie-deviance": regression.TweedieDeviance,
    "cox-nloglik": survival.CoxLikelihood,
    "aft-nloglik": survival.AftLikelihood,
    "interval-regression-accuracy": survival.IntervalAccuracy,
    "ams": classification.MedianSignificance,
    "logloss": classification.LogLoss,
    "error": classification.ErrorRate,
    "mlogloss": classification.MulticlassLogLoss,
    "merror": classification.MulticlassErrorRate,
    "auc": ranking.RocArea,
    "aucpr": ranking.PrecisionRecallArea,
    "ndcg": ranking.NormalizedGain,
    "ndcg-": ranking.NormalizedGain,
    "map": ranking.AveragePrecision,
    "map-": ranking.AveragePrecision,
    "pre": ranking.Precision,
}


def make_metric(name: str, settings: LossSettings) -> Metric:
    """The metric for a name such as "auc" or "error@0.7"."""
    stem, at, text = name.partition("@")
    if f"{stem}-" in METRICS:
        text = text.removesuffix("-")
    if stem not in METRICS:
        raise unknown("metric", name, METRICS)
    if at and not METRICS[stem].takes_argument:
        raise ValueError(f"the metric {stem} takes no number after an '@', but got {name!r}")
    try:
        argument = float(text) if at else None
    except ValueError:
        argument = math.nan
    if argument is not None and not math.isfinite(argument):
        raise ValueError(f"the metric {name!r} needs a number after the '@'")
    return METRICS[stem](name, argument, settings)
