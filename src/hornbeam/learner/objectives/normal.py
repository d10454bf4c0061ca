"""The likelihood of a normal distribution. Output 0 is its mean, and output 1 the logarithm of its variance.

The mean's hessian is 1 / variance, which would fall below ``min_child_weight`` for labels such as prices. So the mean's
derivatives are multiplied by the variance of all labels, and the trees do not depend on the labels' unit.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import Floats, LossGradients, TrainingLabels, weighted_mean
from hornbeam.learner.objectives.regression import Regression
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.simd.elementary import HALF, ONE, TWO, clip, exp

_MOST_LOG_DEVIATION = np.float32(88)  # its exponential fits float32
_MOST_RATIO = np.float32(2**30)  # of two deviations, so that its square fits float32 with room for a weight
_LEAST_NOISE = np.float32(2**-20)  # of the labels' deviation. It keeps the variance of constant labels above 0
_LEAST_HESSIAN = np.float32(1 / 4)  # of the mean, so that four noisy rows can form a leaf
_MOST_HESSIAN = np.float32(2**16)  # so that rows without noise do not drown the others
_SIXTH = np.float32(1 / 6)


@helper
def inverse_deviation(log_variance: np.float32) -> np.float32:
    """1 over the standard deviation, which is finite and above 0."""
    return exp(clip(-HALF * log_variance, -_MOST_LOG_DEVIATION, _MOST_LOG_DEVIATION))


@task
def _differentiate(state: LossGradients, item: int, worker: int) -> None:
    """Write a block's gradients and hessians. ``state.scales[0]`` is the standard deviation of all labels.

    The log variance has XGBoost's hessian, which keeps its steps between -3 and 1.5.
    """
    start, count, weights = block_of(state, item)
    labels = state.labels[0, start:]
    means = state.margins[0, start:]
    log_variances = state.margins[1, start:]
    mean_gradients = state.gradients[0, start:]
    mean_hessians = state.hessians[0, start:]
    variance_gradients = state.gradients[1, start:]
    variance_hessians = state.hessians[1, start:]
    overall_deviation = state.scales[0]
    for row in range(count):
        i = unsigned(row)
        residual = means[i] - labels[i]
        inverse = inverse_deviation(log_variances[i])
        narrowing = min(overall_deviation * inverse, _MOST_RATIO)
        mean_hessians[i] = clip(narrowing * narrowing, _LEAST_HESSIAN, _MOST_HESSIAN) * weights[i]
        mean_gradients[i] = residual * mean_hessians[i]
        standardised = min(abs(residual) * inverse, _MOST_RATIO)
        noise = narrowing * _LEAST_NOISE
        square = standardised * standardised + noise * noise
        variance_gradients[i] = HALF * (ONE - square) * weights[i]
        variance_hessians[i] = _SIXTH * (ONE + TWO * square) * weights[i]


class Normal(Regression):
    name = "reg:normal"
    default_metric = "normal-nloglik"
    predicts_variance = True
    gradient_kernel = _differentiate

    @property
    def n_outputs(self) -> int:
        return 2

    def offset(self, labels: Floats) -> NDArray[np.float64] | None:
        of_mean = super().offset(labels[:1])
        return None if of_mean is None else np.append(of_mean, 0.0)

    def _moments(self, labels: Floats, weights: Floats | None) -> tuple[float, float]:
        """The mean and the variance of all labels. Constant labels count as having a variance of 1."""
        lowest, highest = self.extremes(labels[:1])
        mean = weighted_mean(labels[:1], weights, self.reducer)
        variance = weighted_mean(np.square(labels[:1] - mean), weights, self.reducer).item()
        return mean.item(), variance if lowest < highest and variance > 0 else 1.0

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        mean, variance = self._moments(labels, weights)
        return np.array([mean, np.log(variance)])

    def fit_constants(self, gradients: LossGradients, training: TrainingLabels) -> None:
        _, variance = self._moments(training.labels, training.weights)
        gradients.scales[0] = np.sqrt(variance)
        gradients.units = np.array([gradients.scales[0], 1], np.float32)
