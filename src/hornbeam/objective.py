"""Base classes for custom objectives that need to know the round."""

from abc import abstractmethod
from typing import Any

from numpy.typing import ArrayLike, NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.learner.boosting.custom import RoundAwareObjective


class Objective(RoundAwareObjective):
    """Pass an instance as ``obj``. A plain function of (margins, dtrain) serves as well."""

    @abstractmethod
    def __call__(self, iteration: int, y_pred: NDArray[Any], dtrain: DMatrix) -> tuple[ArrayLike, ArrayLike]:
        """The gradients and hessians at the margins ``y_pred``, in their shape and with any weights applied."""


class TreeObjective(Objective):
    """XGBoost's experimental objective, which may choose splits by other gradients than it fits leaves to."""

    def split_grad(self, iteration: int, grad: ArrayLike, hess: ArrayLike) -> tuple[ArrayLike, ArrayLike] | None:
        """None, for the same gradients. Training refuses any other answer."""
        return None
