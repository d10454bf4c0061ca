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
        """The gradients and hessians that choose the splits of a tree with vector leaves.

        Parameters
        ----------
        iteration : int
            The round, counted from 0.
        grad, hess : array-like of shape (n_rows, n_outputs)
            What the objective has just returned. The leaves are fitted to these.

        Returns
        -------
        tuple of two arrays of shape (n_rows, k), or None
            Training is faster if ``k`` is below the number of outputs. None chooses the splits by ``grad`` and
            ``hess``. Any other answer needs ``multi_strategy="multi_output_tree"``.
        """
        return None
