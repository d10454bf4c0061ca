"""The objectives by name."""

from hornbeam.objectives.aft import AcceleratedFailureTime
from hornbeam.objectives.base import Objective
from hornbeam.objectives.cox import Cox
from hornbeam.objectives.expectile import ExpectileError
from hornbeam.objectives.hinge import Hinge
from hornbeam.objectives.log_link import Gamma, Poisson, Tweedie
from hornbeam.objectives.logistic import BinaryLogistic, LogisticRegression, LogitRaw
from hornbeam.objectives.ranking import MapRanking, NdcgRanking, PairwiseRanking
from hornbeam.objectives.regression import SquaredError, SquaredLogError
from hornbeam.objectives.robust import AbsoluteError, PseudoHuberError, QuantileError
from hornbeam.objectives.softmax import Softmax, SoftProbability

OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind
    for kind in (
        *(SquaredError, SquaredLogError, AbsoluteError, PseudoHuberError, QuantileError, ExpectileError),
        *(Poisson, Gamma, Tweedie, Cox, AcceleratedFailureTime),
        *(LogisticRegression, BinaryLogistic, LogitRaw, Hinge, SoftProbability, Softmax),
        *(NdcgRanking, PairwiseRanking, MapRanking),
    )
} | {"reg:linear": SquaredError}
