"""The objectives by name."""

from hornbeam.objectives.base import Objective
from hornbeam.objectives.logistic import BinaryLogistic, LogisticRegression, LogitRaw
from hornbeam.objectives.regression import SquaredError
from hornbeam.objectives.softmax import Softmax, SoftProbability

OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind for kind in (SquaredError, LogisticRegression, BinaryLogistic, LogitRaw, SoftProbability, Softmax)
} | {"reg:linear": SquaredError}

UNSUPPORTED_OBJECTIVES = (
    *("reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror", "reg:expectileerror"),
    *("reg:gamma", "reg:tweedie", "count:poisson", "binary:hinge", "survival:cox", "survival:aft"),
    *("rank:ndcg", "rank:pairwise", "rank:map"),
)
