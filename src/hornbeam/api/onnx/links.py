"""The objectives' inverse links as ONNX nodes. Margins and results are (rows, outputs) float64."""

import numpy as np

from hornbeam.api.onnx.graph import Graph
from hornbeam.learner.objectives.base import LearningTask, LinkFunction, Objective
from hornbeam.learner.objectives.expectile import LEAST_GAP, ExpectileError
from hornbeam.learner.objectives.hinge import Hinge
from hornbeam.learner.objectives.log_link import LEAST_MARGIN, MOST_MARGIN
from hornbeam.learner.objectives.robust import QuantileError

_TINY = 1e-8  # a smaller x is nearer to exp(x) - 1 than that subtraction comes in float64


def predictions(graph: Graph, objective: Objective, margins: str) -> str:
    """What ``Objective.predict`` gives."""
    if objective.inverse_link_kernel is None or objective.predicts_margins:
        return margins
    if objective.link is LinkFunction.LOGIT:
        return _sigmoid(graph, margins)
    if objective.link is LinkFunction.LOG:
        return graph.apply("Sub", _finite_exp(graph, margins), float(objective.log_shift or 0))
    if objective.link is LinkFunction.LOG1P:
        is_tiny = graph.apply("Less", graph.apply("Abs", margins), _TINY)
        return graph.apply("Where", is_tiny, margins, graph.apply("Sub", _finite_exp(graph, margins), 1.0))
    if objective.link is LinkFunction.MULTINOMIAL_LOGIT and objective.predicts_classes:
        return graph.cast(graph.apply("ArgMax", margins, axis=1), np.float64)
    if objective.link is LinkFunction.MULTINOMIAL_LOGIT:
        return graph.apply("Softmax", margins, axis=1)
    if isinstance(objective, Hinge):
        return graph.cast(graph.apply("Greater", margins, 0.0), np.float64)
    if isinstance(objective, QuantileError):
        return graph.apply("TopK", margins, np.array([objective.n_outputs]), n_results=2, axis=1, largest=0)
    if isinstance(objective, ExpectileError):
        return _stacked_expectiles(graph, margins, objective.n_outputs)
    raise ValueError(f"the objective {objective.name} cannot be exported to ONNX, since its inverse link has no graph")


def probabilities(graph: Graph, objective: Objective, margins: str) -> str:
    """A classifier's probability for each output, whichever objective trained it, as ``as_probabilities`` gives."""
    if objective.task is LearningTask.MULTICLASS:
        return graph.apply("Softmax", margins, axis=1)
    values = predictions(graph, objective, margins)
    return _sigmoid(graph, values) if objective.predicts_scores() else graph.apply("Clip", values, 0.0, 1.0)


def _finite_exp(graph: Graph, margins: str) -> str:
    return graph.apply("Exp", graph.apply("Clip", margins, float(LEAST_MARGIN), float(MOST_MARGIN)))


def _sigmoid(graph: Graph, margins: str) -> str:
    """A runtime's own ``Sigmoid`` may be an approximation, which loses the digits of small probabilities."""
    return graph.apply("Div", 1.0, graph.apply("Add", graph.apply("Exp", graph.apply("Neg", margins)), 1.0))


def _stacked_expectiles(graph: Graph, margins: str, n_outputs: int) -> str:
    """The first margin is the lowest expectile, and the softplus of each other is the gap to the one below."""
    tail = graph.apply("Exp", graph.apply("Neg", graph.apply("Abs", margins)))
    softplus = graph.apply("Add", graph.apply("Max", margins, 0.0), graph.apply("Log", graph.apply("Add", tail, 1.0)))
    gaps = graph.apply("Add", softplus, float(LEAST_GAP))
    return graph.apply("CumSum", graph.apply("Where", np.arange(n_outputs) == 0, margins, gaps), 1)
