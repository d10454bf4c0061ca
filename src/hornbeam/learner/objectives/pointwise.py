"""Tasks made from functions of single numbers, which know nothing of arrays or threads."""

from collections.abc import Callable

import numpy as np

from hornbeam.learner.objectives.base import Gradients, Link
from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.rows import block_of

Pair = tuple[np.float32, np.float32]


def gradient_task(derivatives: Callable[[np.float32, np.float32, np.float32, np.float32], Pair]) -> Task:
    """The task for a helper ``(margin, label, option, scale) -> (gradient, hessian)``. It applies the weights."""

    def differentiate(state: Gradients, item: int, worker: int) -> None:
        start, count, weights = block_of(state, item)
        for output in range(len(state.margins)):
            option = state.options[output]
            scale = state.scales[output]
            margins = state.margins[output, start:]
            labels = state.labels[output, start:]
            gradients = state.gradients[output, start:]
            hessians = state.hessians[output, start:]
            for row in range(count):
                i = unsigned(row)
                gradient, hessian = derivatives(margins[i], labels[i], option, scale)
                gradients[i], hessians[i] = gradient * weights[i], hessian * weights[i]

    return Task(differentiate, derivatives.__name__)


def link_task(function: Callable[[np.float32], np.float32]) -> Task:
    """The task for a helper ``margin -> output``."""

    def transform(state: Link, item: int, worker: int) -> None:
        start, count, _ = block_of(state, item)
        for output in range(len(state.margins)):
            margins = state.margins[output, start:]
            outputs = state.outputs[output, start:]
            for row in range(count):
                outputs[unsigned(row)] = function(margins[unsigned(row)])

    return Task(transform, function.__name__)
