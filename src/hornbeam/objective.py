"""Base classes for custom objectives that need to know the round."""

from abc import abstractmethod
from typing import Any

from numpy.typing import ArrayLike, NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.learner.boosting.custom import RoundAwareObjective

__all__ = ["Objective", "TreeObjective"]


class Objective(RoundAwareObjective):
    """The base class for a custom objective that needs to know the number of the round.

    Define ``__call__``, and pass an instance to ``train`` as ``obj``. If the round does not matter, a plain function of
    the margins and the matrix serves as well.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> import numpy as np
    >>> class ClippedAtFirst(hornbeam.objective.Objective):
    ...     def __call__(self, iteration, y_pred, dtrain):
    ...         errors = y_pred - dtrain.get_label()
    ...         return errors.clip(-1, 1) if iteration < 5 else errors, np.ones_like(errors)
    >>> hornbeam.train({}, data, 30, obj=ClippedAtFirst()).predict(data).round()
    array([0., 0., 8., 8.], dtype=float32)
    """

    @abstractmethod
    def __call__(self, iteration: int, y_pred: NDArray[Any], dtrain: DMatrix) -> tuple[ArrayLike, ArrayLike]:
        """Compute the derivatives of the loss at the present margins.

        Parameters
        ----------
        iteration : int
            The number of the round, counted from 0.
        y_pred : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The margins of the training rows.
        dtrain : DMatrix
            The training rows, with their labels and weights.

        Returns
        -------
        grad : array-like
            The first derivatives, in the shape of ``y_pred`` and with any weights applied.
        hess : array-like
            The second derivatives, in the same form.
        """


class TreeObjective(Objective):
    """A custom objective that chooses the splits by other gradients than those to which it fits the leaves.

    With many outputs and ``multi_strategy="multi_output_tree"``, choosing the splits by a few columns of gradients
    saves time. Define ``__call__`` as for ``Objective``, and ``split_grad`` too.

    Examples
    --------
    >>> import hornbeam
    >>> import numpy as np
    >>> class SplitOnTheMean(hornbeam.objective.TreeObjective):
    ...     def __call__(self, iteration, y_pred, dtrain):
    ...         return y_pred - dtrain.get_label(), np.ones_like(y_pred)
    ...
    ...     def split_grad(self, iteration, grad, hess):
    ...         return grad.mean(axis=1, keepdims=True), hess.mean(axis=1, keepdims=True)
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[[0, 1], [0, 1], [8, 5], [8, 5]])
    >>> booster = hornbeam.train({"multi_strategy": "multi_output_tree"}, data, 30, obj=SplitOnTheMean())
    >>> booster.inplace_predict([[4]]).round()
    array([[8., 5.]], dtype=float32)
    """

    def split_grad(self, iteration: int, grad: ArrayLike, hess: ArrayLike) -> tuple[ArrayLike, ArrayLike] | None:
        """Compute the gradients and hessians that choose the splits of a tree with vector leaves.

        Parameters
        ----------
        iteration : int
            The number of the round, counted from 0.
        grad : array-like of shape (n_rows, n_outputs)
            The gradients that the objective has just returned. The leaves are fitted to these.
        hess : array-like of shape (n_rows, n_outputs)
            The hessians that go with them.

        Returns
        -------
        tuple of two arrays of shape (n_rows, k), or None
            Training is faster if ``k`` is below the number of outputs. None, which this base class returns, chooses the
            splits by ``grad`` and ``hess``. Any other answer needs ``multi_strategy="multi_output_tree"``.
        """
        return None
