"""XGBoost's ``Booster``: a model, its parameters and, while it trains, a trainer."""

import copy
import json
import math
import os
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from types import EllipsisType
from typing import Any, Protocol, Self, TextIO

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import matrix_of, require_matrix
from hornbeam.api.prediction import FRAME_CODES, leaf_indices, model_table, predict_table, rounds_in, shap_values
from hornbeam.api.small_batches import SmallBatches
from hornbeam.data.categories import FeatureCategories
from hornbeam.data.gpu_arrays import to_gpu
from hornbeam.data.info import Info
from hornbeam.data.inputs.frames import check_same_order
from hornbeam.data.inputs.tables import with_names, with_types
from hornbeam.data.inputs.xgboost_objects import refuse_xgboost_object
from hornbeam.data.sources import BatchSource
from hornbeam.data.table import Table
from hornbeam.errors import unknown
from hornbeam.learner.boosting.cluster import match_fields, shared_params, shared_scores
from hornbeam.learner.boosting.custom import CustomObjective, UserMetric, UserObjective, by_row, whole_margins
from hornbeam.learner.boosting.dropout import DropoutTrainer
from hornbeam.learner.boosting.revising import RevisingTrainer, check_revision, without_revision
from hornbeam.learner.boosting.start import start_from
from hornbeam.learner.boosting.stored import (
    intercept_of,
    read_config,
    read_learned,
    store_params,
    stored_params,
    write_config,
)
from hornbeam.learner.boosting.tracked import TrackedSet
from hornbeam.learner.boosting.trainer import Trainer
from hornbeam.learner.objectives.base import Floats
from hornbeam.learner.params.parse import Params, UserParams, build_params, read_params, warn_of_idle
from hornbeam.learner.params.table import OF_ONE_RUN, OF_THE_LOSS
from hornbeam.model.display.notebook import model_html
from hornbeam.model.display.words import counted
from hornbeam.model.dropout import reweighted
from hornbeam.model.formats import files
from hornbeam.model.formats.atomic import write_atomically
from hornbeam.model.formats.dumps.table import trees_table
from hornbeam.model.formats.dumps.text import dump_trees, join_dumps
from hornbeam.model.formats.feature_map import FeatureMap, feature_name, feature_type, shown_features, with_feature_map
from hornbeam.model.importance import MEANINGS, importances, thresholds_of
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree
from hornbeam.runtime.optional import require
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.runtime.parallel.team import Team, team


class _SavesRaw(Protocol):
    def save_raw(self, raw_format: str = ...) -> bytearray: ...


class _HasBooster(Protocol):
    def get_booster(self) -> Any: ...


ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | _SavesRaw | _HasBooster
"""A model file's path or bytes, a Booster of either library, or an estimator."""

Evals = Sequence[tuple[DMatrix, str]]
"""Evaluation sets, each with its name."""


class Booster:
    """A trained model of boosted trees, as ``train`` returns it or a file holds it.

    Call the constructor to load a model, or to train one round by round with ``update``. Any number of threads may
    predict from one booster at once. A booster can be pickled, and ``booster[:50]`` is a new booster of the first 50
    rounds.

    Parameters
    ----------
    params : dict or list of (name, value) pairs, optional
        Training parameters, as for ``train``. They take the place of those in ``model_file``.
    cache : list of DMatrix, optional
        Without a ``model_file``, the first matrix gives the features and the base score, so that ``predict`` works
        before the first round. The first method that needs a model bins that matrix.
    model_file : path, bytes, Booster or estimator, optional
        A model to load, from Hornbeam or XGBoost. By default, the booster has no model until it is trained.

    Raises
    ------
    ValueError
        If a parameter is unknown or out of range, or the model cannot be read.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> booster = hornbeam.train({}, data, 3)
    >>> booster.save_model("model.json")
    >>> hornbeam.Booster(model_file="model.json")
    <hornbeam.Booster: reg:squarederror, 3 rounds, 1 feature>
    """

    __module__ = "hornbeam"  # the name by which pickles find the class

    _params: Params  # ``_values``, typed and with the defaults

    def __init__(self, params: UserParams = None, cache: Any = None, model_file: ModelSource | None = None) -> None:
        self._model_or_none: Model | None = None
        self._trainer: Trainer | None = None
        self._attributes: dict[str, str] = {}  # the model shares this dict
        self._values: dict[str, Any] = {}  # the parameters that were given, checked and under their main names
        self._unvisited: list[list[Tree]] | None = None  # the old rounds that process_type="update" has yet to revise
        self._learned: dict[str, list[float]] = {}  # position biases from load_config, until there is a model for them
        self._small_batches = SmallBatches()
        if model_file is not None:
            self.load_model(model_file)
        self.set_param(params)
        if model_file is None:
            warn_of_idle(self._values, self._params.objective)
        self._cached_matrix = weakref.ref(cache[0]) if cache and model_file is None else None

    @property
    def _model(self) -> Model:
        """The schema, the trees and all else that a file holds."""
        if self._model_or_none is None:
            raise ValueError("this Booster has no model yet; train it, or call load_model")
        return self._model_or_none

    def _model_or_start(self) -> Model:
        """The model. If there is none yet, this bins the matrix from ``cache`` and starts one without trees."""
        if self._model_or_none is not None:
            return self._model_or_none
        if self._cached_matrix and (matrix := self._cached_matrix()) is not None:
            self._trainer_for(matrix)
        return self._model

    # Training

    def update(self, dtrain: DMatrix, iteration: int = 0, fobj: UserObjective | None = None) -> None:
        """Train the model for one more round.

        The booster keeps the binned rows and its buffers for the next call, until you call ``reset``.

        Parameters
        ----------
        dtrain : DMatrix
            The training rows, with their labels.
        iteration : int, default=0
            The number of the round, which is handed to a custom objective that asks for it. Samples of rows and
            features are drawn by the model's own count of rounds, not by this number.
        fobj : callable, optional
            A custom objective: ``fobj(margins, dtrain)`` returns the gradients and the hessians. By default, the
            parameter ``objective`` names the loss.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.Booster({"max_depth": 2})
        >>> for iteration in range(5):
        ...     booster.update(data, iteration)
        >>> booster.num_boosted_rounds()
        5
        """
        trainer = self._trainer_for(dtrain, fobj)
        try:
            custom = None if fobj is None else CustomObjective(fobj, dtrain, dtrain._data.info, iteration)
            trainer.add_round(self._params.tree, custom)
        except BaseException:
            self.reset()
            raise

    @with_entries_of(update)
    def boost(
        self,
        dtrain: DMatrix,
        iteration: int = 0,
        grad: Any = None,
        hess: Any = None,
        *,
        fobj: UserObjective | None = None,
    ) -> None:
        """Train the model for one more round, on gradients and hessians that you supply.

        Parameters
        ----------
        dtrain, iteration
            As for ``Booster.update``.
        grad : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            The first derivative of the loss with respect to each margin, with any weights applied.
        hess : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            The second derivative, in the same form.
        fobj : callable, optional
            In place of ``grad`` and ``hess``, a function ``fobj(margins, dtrain)`` that returns them.

        Raises
        ------
        ValueError
            Unless either both ``grad`` and ``hess``, or else ``fobj``, is given.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> errors = booster.predict(data, output_margin=True) - data.get_label()
        >>> booster.boost(data, 3, grad=errors, hess=[1, 1, 1, 1])
        >>> booster.num_boosted_rounds()
        4
        """
        if not (grad is None) == (hess is None) == (fobj is not None):
            raise ValueError("boost takes either grad and hess, or fobj: boost(dtrain, iteration, grad=g, hess=h)")
        self.update(dtrain, iteration, (lambda margins, matrix: (grad, hess)) if fobj is None else fobj)

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """Score the model on one matrix, by the metrics in the parameter ``eval_metric``.

        Parameters
        ----------
        data : DMatrix
            The rows to score, with their labels.
        name : str, default="eval"
            The name that is put before each metric's name.
        iteration : int, default=0
            The number that starts the line. It does not affect the scores, which use all rounds.

        Returns
        -------
        str
            The iteration in brackets, and then ``name-metric:score`` for each metric, separated by tabs.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> print(booster.eval(data, "train"))
        [0] train-rmse:2.04...
        """
        return self.eval_set([(data, name)], iteration)

    def eval_set(
        self, evals: Evals, iteration: int = 0, feval: UserMetric | None = None, output_margin: bool = True
    ) -> str:
        """Score the model on several matrices, by the metrics in the parameter ``eval_metric``.

        Parameters
        ----------
        evals : list of (DMatrix, str) pairs
            The matrices to score, each with its name.
        iteration : int, default=0
            The number that starts the line.
        feval : callable, optional
            A further metric: ``feval(predictions, matrix)`` returns a name and a score, or a list of such pairs.
        output_margin : bool, default=True
            Whether ``feval`` is given margins. If False, it is given predictions, such as probabilities.

        Returns
        -------
        str
            The iteration in brackets, and then ``name-metric:score`` for each matrix and metric, separated by tabs.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> print(booster.eval_set([(data, "all"), (data.slice([0, 1]), "young")]))
        [0] all-rmse:2.04... young-rmse:2.04...
        """
        parts = (
            f"\t{name}-{metric}:{value!r}"
            for data, name in evals
            for metric, value in self._scores(data, feval, output_margin).items()
        )
        return f"[{iteration}]" + "".join(parts)

    def reset(self) -> Self:
        """Free the training data and the buffers that ``update`` keeps. The trees stay as they are.

        Returns
        -------
        Booster
            This booster.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.update(data)
        >>> booster.reset().num_boosted_rounds()
        4
        """
        if self._trainer is not None:
            self._trainer.close()
            self._trainer = None
        return self

    # Prediction

    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> NDArray[Any]:
        """Predict the rows of a matrix, or explain the predictions.

        To predict from an array or a frame without making a matrix, use ``inplace_predict``.

        Parameters
        ----------
        data : DMatrix
            The rows to predict. If the matrix has a ``base_margin``, each row starts from that.
        output_margin : bool, default=False
            Whether to return margins: the sums of the trees, before the objective turns them into probabilities or
            amounts.
        pred_leaf : bool, default=False
            Whether to return the number of the leaf that each row reaches in each tree.
        pred_contribs : bool, default=False
            Whether to return each feature's SHAP value, and then the base value. A row's values add up to its margin.
        approx_contribs : bool, default=False
            Whether ``pred_contribs`` uses a quicker approximation. It cannot be combined with ``pred_interactions``.
        pred_interactions : bool, default=False
            Whether to return a SHAP interaction value for each pair of features.
        validate_features : bool, default=True
            Whether to match columns by name, where both the model and the data have names. If False, they are matched
            by position.
        training : bool, default=False
            Whether to leave out the trees that dropout will leave out of the next round.
        iteration_range : (int, int), default=(0, 0)
            The first round to use, and the one after the last. An end of 0 uses all the remaining rounds.
        strict_shape : bool, default=False
            Whether to keep the axis of the outputs even if the model has only one.

        Returns
        -------
        ndarray
            Its shape depends on what was asked for. With one output, the axis ``n_outputs`` is dropped unless
            ``strict_shape`` is set.

            - Predictions and margins have the shape (n_rows, n_outputs). ``multi:softmax`` predicts one class number
              for each row.
            - SHAP values have the shape (n_rows, n_outputs, n_features + 1).
            - Interactions have the shape (n_rows, n_outputs, n_features + 1, n_features + 1).
            - Leaves have the shape (n_rows, n_trees), or (n_rows,) for one tree. With ``strict_shape``, it is (n_rows,
              n_rounds, n_outputs, num_parallel_tree).

        Raises
        ------
        ValueError
            If the data lacks one of the model's columns, if ``iteration_range`` reaches past the last round, or if the
            model was trained with a ``base_margin`` and has none for these rows.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.predict(data).round(2)
        array([2.05, 2.05, 5.95, 5.95], dtype=float32)
        >>> booster.predict(data, pred_contribs=True)[0].round(2)  # the share of "age", and the base value
        array([-1.95,  4.  ], dtype=float32)
        """
        refuse_xgboost_object(data, "DMatrix")
        require_matrix(data, "predict's data", "; inplace_predict takes arrays and frames")
        if isinstance(data._data.source, BatchSource):
            kind = output_margin, pred_leaf, pred_contribs, approx_contribs, pred_interactions
            rest = validate_features, training, iteration_range, strict_shape
            return np.concatenate([self.predict(matrix_of(block), *kind, *rest) for block in data._data.blocks()])
        model = self._model_or_start()
        params = self._params
        table = model_table(model, data._data.table(), math.nan, validate_features)
        rounds = rounds_in(model, iteration_range)
        base_margin = data._data.info.base_margin
        if pred_leaf:
            return leaf_indices(model, params, table, rounds, strict_shape)
        if pred_contribs or pred_interactions:
            values = shap_values(model, params, table, rounds, base_margin, pred_interactions, approx_contribs)
        elif training and (dropped := params.dropout.choose(model.forest, params.tree.seed)):
            forest = replace(model.forest, trees=reweighted(model.forest.trees, dropped, 0))
            values = predict_table(replace(model, forest=forest), params, table, rounds, base_margin, output_margin)
        else:
            values = predict_table(model, params, table, rounds, base_margin, output_margin, self._small_batches)
        return values[:, 0] if values.shape[1] == 1 and not strict_shape else values

    @with_entries_of(predict)
    def inplace_predict(
        self,
        data: Any,
        iteration_range: tuple[int, int] = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> NDArray[Any]:
        """Predict straight from an array, a sparse matrix or a frame, without making a ``DMatrix``.

        Parameters
        ----------
        data : array, sparse matrix or frame of shape (n_rows, n_features)
            The rows to predict. A frame may be from pandas, polars or Arrow.
        iteration_range
            As for ``Booster.predict``.
        predict_type : {"value", "margin"}, default="value"
            Whether to return predictions, such as probabilities, or the sums of the trees from which those are made.
        missing : float, default=nan
            A value that means missing, as NaN always does. By default, the model uses the one that it was trained with.
        validate_features
            As for ``Booster.predict``.
        base_margin : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Each row's starting margin, in place of the model's base score.
        strict_shape
            As for ``Booster.predict``.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions or margins. They are a CuPy array if ``data`` is on a GPU.

        Raises
        ------
        ValueError
            If ``data`` is a ``DMatrix``, or does not have the model's columns.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.inplace_predict([[1.5], [10]]).round(2)
        array([2.05, 5.95], dtype=float32)
        """
        if predict_type not in ("value", "margin"):
            raise ValueError(f"predict_type must be 'value' or 'margin', not {predict_type!r}")
        model = self._model_or_start()
        rounds = rounds_in(model, iteration_range)
        output_margin = predict_type == "margin"
        if type(data) is np.ndarray and base_margin is None and isinstance(missing, float) and math.isnan(missing):
            values = self._small_batches.predict(model, self._params, data, rounds, output_margin)
            if values is not None:
                return values[:, 0] if values.shape[1] == 1 and not strict_shape else values
        if isinstance(data, DMatrix):
            raise ValueError("inplace_predict takes arrays and frames; pass a DMatrix to predict")
        table = model_table(model, data, missing, validate_features)
        if base_margin is not None:
            check_same_order(data, base_margin=base_margin)
            base_margin = Info(table.n_rows, table.schema.n_features).updated(base_margin=base_margin).base_margin
        values = predict_table(model, self._params, table, rounds, base_margin, output_margin, self._small_batches)
        if values.shape[1] == 1 and not strict_shape:
            values = values[:, 0]
        return to_gpu(values) if table.is_on_gpu else values

    def set_default_base_margin(self, margin: float | Sequence[float] | None) -> None:
        """Let a model that was trained with a ``base_margin`` predict rows that come without one.

        The margin becomes the model's intercept, so it holds in files, SHAP values and ONNX too. Rows that have a
        ``base_margin`` keep their own. Further training with a ``base_margin`` removes the default.

        Parameters
        ----------
        margin : float, list of float with one for each output, or None
            What such rows start from, on the scale of ``base_margin``. Under a log link, 0 stands for an exposure of 1.
            None makes the model refuse such rows again.

        Examples
        --------
        >>> import hornbeam
        >>> import numpy as np
        >>> years = np.array([0.5, 1, 0.5, 1])
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[1, 2, 3, 6], base_margin=np.log(years))
        >>> booster = hornbeam.train({"objective": "count:poisson"}, data, 50)
        >>> booster.set_default_base_margin(0.0)
        >>> booster.inplace_predict([[1], [3]]).round(1)  # claims in a whole year
        array([2., 6.], dtype=float32)
        """
        model = self._model_or_start()
        if margin is None:
            model.metadata.needs_base_margin = True
            return
        start_from(model, self._params.objective, margin)
        self.reset()
        self._values.pop("base_score", None)  # it would contradict the model's
        self.set_param(None)

    # Parameters and attributes

    def set_param(self, params: UserParams | str, value: Any = None) -> None:
        """Change some parameters, for the rounds that are trained from now on and for prediction.

        Parameters
        ----------
        params : dict, list of (name, value) pairs, or str
            The parameters to change, as for ``train``, or the name of one.
        value : object, optional
            The new value, if ``params`` is a name.

        Raises
        ------
        ValueError
            If a parameter is unknown or out of range. Once there is a model, ``num_class``, ``base_score`` and the
            objective's link cannot change.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.set_param("nthread", 1)
        >>> booster.set_param({"learning_rate": 0.05, "max_depth": 3})
        """
        changes = read_params({params: value} if isinstance(params, str) else params)
        changed = {name for name in changes if self._values.get(name) != changes[name]}
        values = self._values | changes
        built = build_params(values)
        if self._model_or_none is not None:
            store_params(self._model_or_none, without_revision(values), built, changed)
        if not changed <= vars(built.tree).keys():
            self.reset()
        if "process_type" in changed:
            self._unvisited = None
        self._values = values
        self._params = built

    def save_config(self) -> str:
        """Return all the parameters in force, defaults included.

        Returns
        -------
        str
            JSON in XGBoost's nested layout, which ``load_config`` reads. It holds no trees.

        Examples
        --------
        >>> import json
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> json.loads(booster.save_config())["learner"]["objective"]["name"]
        'reg:squarederror'
        """
        model = self._model_or_none
        return write_config(self._values, model, self._learned if model is None else model.objective_block)

    def load_config(self, config: str) -> None:
        """Set the parameters from a saved configuration. A trained model keeps its trees and its base score.

        Parameters
        ----------
        config : str
            What ``save_config`` returned, in Hornbeam or in XGBoost. Any position biases of a ranker are taken too.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> successor = hornbeam.Booster()
        >>> successor.load_config(booster.save_config())
        """
        wanted, present = (read_config(text, self._model_or_none is not None) for text in (config, self.save_config()))
        learned = read_learned(config)
        self.set_param({name: value for name, value in wanted.items() if value != present.get(name)})
        self._learned = learned
        self._store_learned()

    def _store_learned(self) -> None:
        """Hand what ``load_config`` found to the model, if there is one. The next trainer starts from it."""
        if self._learned and self._model_or_none is not None:
            self._model_or_none.objective_block = self._model_or_none.objective_block | self._learned
            self._learned = {}
            self.reset()

    def attr(self, key: str) -> str | None:
        """Return one of the attributes that ``set_attr`` has stored.

        Parameters
        ----------
        key : str
            The attribute's name.

        Returns
        -------
        str or None
            Its value, or None if there is no such attribute.
        """
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        """Return all the attributes that ``set_attr`` has stored.

        Returns
        -------
        dict of str to str
            A copy of the attributes, by name.
        """
        return dict(self._attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Store notes of your own on the model. They are saved in its file.

        Parameters
        ----------
        **attributes : object
            The value for each name, which is kept as text. None removes an attribute.

        Raises
        ------
        ValueError
            For the name ``hornbeam``, which the model file uses itself.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.set_attr(owner="pricing", version=3)
        >>> booster.attr("version")
        '3'
        """
        if "hornbeam" in attributes:
            raise ValueError("the attribute 'hornbeam' is reserved for the model file; choose another name")
        for key, value in attributes.items():
            if value is None:
                self._attributes.pop(key, None)
            else:
                self._attributes[key] = str(value)

    @property
    def best_iteration(self) -> int:
        """The round, counted from 0, in which early stopping saw the best score.

        Reading it raises an ``AttributeError`` if the model was trained without early stopping.
        """
        return int(self._from_early_stopping("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The best score that early stopping saw.

        Reading it raises an ``AttributeError`` if the model was trained without early stopping.
        """
        return float(self._from_early_stopping("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    def _from_early_stopping(self, key: str) -> str:
        if key not in self._attributes:
            raise AttributeError(f"{key} is set only by early stopping")
        return self._attributes[key]

    # Features and trees

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the model's columns, or None if they have none. Assign a list to rename them."""
        names = self._model_or_none and self._model_or_none.schema.names
        return list(names) if names else None

    @feature_names.setter
    def feature_names(self, names: Iterable[str] | None) -> None:
        self._model_or_start().schema = with_names(Table(self._model_or_start().schema, 0), names).schema
        self.reset()

    @property
    def feature_types(self) -> list[str] | None:
        """Each column's type, such as ``"float"``, or ``"c"`` for categorical. It is None if the types are not known.

        You may assign other types, but not change which columns are categorical.
        """
        types = self._model_or_none and self._model_or_none.schema.types
        return list(types) if types else None

    @feature_types.setter
    def feature_types(self, types: Iterable[str] | None) -> None:
        schema = self._model_or_start().schema
        if types is not None:
            types = [types] * schema.n_features if isinstance(types, str) else list(types)
            for j in {j for j, kind in enumerate(types) if kind == "c"} ^ schema.categories.keys():
                raise ValueError(f"feature_types cannot change whether a trained model's feature {j} is categorical")
        self._model_or_start().schema = with_types(Table(schema, 0), types).schema
        self.reset()

    @with_entries_of(DMatrix.get_categories)
    def get_categories(self, export_to_arrow: bool = False) -> FeatureCategories:
        """Return the levels of the model's categorical features.

        Parameters
        ----------
        export_to_arrow
            As for ``DMatrix.get_categories``.

        Returns
        -------
        FeatureCategories
            Its ``to_arrow()`` lists each feature's levels, and ``empty()`` tells whether no feature is categorical.

        Examples
        --------
        >>> import hornbeam
        >>> import pandas as pd
        >>> data = hornbeam.DMatrix(pd.DataFrame({"town": ["Bath", "Ayr", "Bath"]}), label=[3, 1, 4])
        >>> name, levels = hornbeam.train({}, data).get_categories().to_arrow()[0]
        >>> name, levels.to_pylist()
        ('town', ['Ayr', 'Bath'])
        """
        return FeatureCategories(self._model_or_start().schema)

    def num_features(self) -> int:
        """Count the columns that the model reads.

        Returns
        -------
        int
            The number of columns, without any features that the model derives from them.
        """
        return self._model_or_start().schema.n_features

    def num_boosted_rounds(self) -> int:
        """Count the rounds that the model has been trained for.

        Returns
        -------
        int
            The number of rounds. A round may have several trees, such as one for each class.
        """
        return 0 if self._model_or_none is None else self._model_or_none.forest.n_rounds

    def get_dump(self, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text") -> list[str]:
        """Write each tree out as text. A feature that the model derives from its columns is named by its formula.

        Parameters
        ----------
        fmap : path, default=""
            A feature map, which renames the columns. This file has a line for each column, with its number, its name,
            and one of the types ``i``, ``q``, ``int``, ``float`` and ``c``. By default, the model's own names are used.
        with_stats : bool, default=False
            Whether to add each split's gain, and each node's cover, which is the sum of its rows' hessians.
        dump_format : {"text", "json", "dot"}, default="text"
            The format: indented lines, nested JSON, or Graphviz's language.

        Returns
        -------
        list of str
            A string for each tree. Levels appear as their codes.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> print(booster.get_dump()[0])
        0:[age<3] yes=1,no=2,missing=2
            1:leaf=-0.800000012
            2:leaf=0.800000012
        """
        schema = shown_features(self._model_or_start(), fmap)
        return dump_trees(schema, self._model_or_start().forest.trees, dump_format, bool(with_stats))

    @with_entries_of(get_dump)
    def dump_model(
        self,
        fout: str | os.PathLike[str] | TextIO,
        fmap: FeatureMap = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Write all the trees to a file for people to read. To load the model again, use ``save_model`` instead.

        Parameters
        ----------
        fout : path or open text file
            Where to write.
        fmap, with_stats, dump_format
            As for ``Booster.get_dump``.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.dump_model("trees.txt", with_stats=True)
        """
        text = join_dumps(self.get_dump(fmap, with_stats, dump_format), dump_format)
        if isinstance(fout, str | os.PathLike):
            write_atomically(fout, text.encode())
        else:
            fout.write(text)

    @with_entries_of(get_dump)
    def trees_to_dataframe(self, fmap: FeatureMap = "") -> Any:
        """List the nodes of all trees in a table. It needs pandas.

        Parameters
        ----------
        fmap
            As for ``Booster.get_dump``.

        Returns
        -------
        pandas.DataFrame
            A row for each split, and for each value of a leaf. ``Tree``, ``Node`` and ``ID`` say which node it is, and
            ``Target`` which output it serves. ``Feature`` with ``Split`` or ``Category`` gives the question, and
            ``Yes``, ``No`` and ``Missing`` give the ``ID`` of the next node. ``Gain`` is a split's gain or a leaf's
            value, and ``Cover`` is the sum of the hessians.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.trees_to_dataframe()[["ID", "Feature", "Split", "Yes", "No"]].head(3)
            ID Feature  Split   Yes    No
        0  0-0     age    3.0   0-1   0-2
        1  0-1    Leaf   <NA>  <NA>  <NA>
        2  0-2    Leaf   <NA>  <NA>  <NA>
        """
        return trees_table(shown_features(self._model_or_start(), fmap), self._model_or_start().forest.trees)

    @with_entries_of(get_dump)
    def get_score(self, fmap: FeatureMap = "", importance_type: str = "weight") -> dict[str, float]:
        """Measure how important each feature is to the model.

        A split on a feature that the model derives from its columns is shared among those columns.

        Parameters
        ----------
        fmap
            As for ``Booster.get_dump``.
        importance_type : {"weight", "gain", "total_gain", "cover", "total_cover"}, default="weight"
            What to measure. "weight" is the number of splits on the feature, which favours features with many values.
            "gain" is the mean by which those splits reduce the loss, and "total_gain" is the sum. "cover" and
            "total_cover" are the mean and the sum of the splits' covers, each of which is the sum of its rows'
            hessians.

        Returns
        -------
        dict of str to float
            The importance by feature name. A feature that no tree splits on is left out.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.get_score(importance_type="total_cover")
        {'age': 12.0}
        """
        if importance_type not in MEANINGS:
            raise ValueError(f"importance_type must be one of {', '.join(MEANINGS)}, not {importance_type!r}")
        schema = with_feature_map(self._model_or_start().schema, fmap)
        scores = importances(self._model_or_start())[importance_type]
        return {feature_name(schema, feature): score for feature, score in scores.items()}

    @with_entries_of(get_dump)
    def get_fscore(self, fmap: FeatureMap = "") -> dict[str, float]:
        """Count the splits on each feature, as ``get_score`` does by default.

        Parameters
        ----------
        fmap
            As for ``Booster.get_dump``.

        Returns
        -------
        dict of str to float
            The number of splits by feature name. A feature that no tree splits on is left out.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.get_fscore()
        {'age': 3.0}
        """
        return self.get_score(fmap)

    @with_entries_of(get_dump)
    def get_split_value_histogram(
        self, feature: str, fmap: FeatureMap = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """Count the thresholds at which the trees split a numeric feature.

        Parameters
        ----------
        feature : str
            The feature's name. Features without names are called ``f0``, ``f1`` and so on.
        fmap
            As for ``Booster.get_dump``.
        bins : int, optional
            The greatest number of bins, which have equal widths. By default, there are as many as distinct thresholds.
        as_pandas : bool, default=True
            Whether to return a frame. If False, or if pandas is not installed, the result is an array.

        Returns
        -------
        pandas.DataFrame or ndarray of shape (n_bins, 2)
            The upper edge (``SplitValue``) and the ``Count`` of each bin that holds a finite threshold.

        Raises
        ------
        ValueError
            If the model has no such feature, or the feature is categorical.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.get_split_value_histogram("age")
           SplitValue  Count
        0         3.5    3.0
        """
        schema = shown_features(self._model_or_start(), fmap)
        names = [feature_name(schema, j) for j in range(schema.n_features)]
        if feature not in names:
            raise unknown("feature", feature, names)
        number = names.index(feature)
        if number in schema.categories:
            raise ValueError(f"{feature!r} is categorical, so its splits have no thresholds; see trees_to_dataframe")
        values = thresholds_of(self._model_or_start().forest, number)
        values = np.ceil(values) if feature_type(schema, number) == "int" else values
        values = values[np.isfinite(values)]
        n_distinct = len(np.unique(values))
        counts, edges = np.histogram(values, max(n_distinct if bins is None else min(n_distinct, bins), 1))
        table = np.column_stack([edges[1:], counts])[counts > 0]
        if as_pandas and find_spec("pandas"):
            return require("pandas", "as_pandas").DataFrame(table, columns=["SplitValue", "Count"])
        return table

    def __repr__(self) -> str:
        if self._model_or_none is None:
            return "<hornbeam.Booster without a model>"
        size = f"{counted(self.num_boosted_rounds(), 'round')}, {counted(self.num_features(), 'feature')}"
        return f"<hornbeam.Booster: {self._model_or_none.objective}, {size}>"

    def _repr_html_(self) -> str | None:
        return None if self._model_or_none is None else model_html(self._model_or_none)

    # Files and copies

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Save the model, with its training parameters and attributes, in XGBoost's file format.

        If saving fails, an older file of the same name stays whole. A warning names the cause if XGBoost would load the
        file but score it differently.

        Parameters
        ----------
        fname : path
            The file to write. It is JSON if the name ends in ``.json``, and otherwise UBJSON, which is smaller and
            quicker.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.save_model("model.ubj")
        """
        files.save(self._model_or_start(), fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """Return the bytes that ``save_model`` would write.

        Parameters
        ----------
        raw_format : {"ubj", "json"}, default="ubj"
            The encoding: binary UBJSON, or JSON.

        Returns
        -------
        bytearray
            The model file, which ``load_model`` and the constructor's ``model_file`` take.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> hornbeam.Booster(model_file=booster.save_raw()).num_boosted_rounds()
        3
        """
        return bytearray().join(files.encode_in_parts(self._model_or_start(), raw_format))

    def load_model(self, fname: ModelSource) -> None:
        """Replace this booster's model, and its training parameters, with those of a file or another model.

        A booster that has no model yet keeps the parameters that it was given, except those of the objective.

        Parameters
        ----------
        fname : path, bytes, Booster or estimator
            A model from Hornbeam or XGBoost. A file's contents tell its encoding, whatever its name is. An estimator
            gives the rounds up to its best one.

        Raises
        ------
        FileNotFoundError
            If there is no such file. The error is a ``ValueError`` too.
        ValueError
            If the file is damaged, or holds a linear model, a dump, a pickle or XGBoost's old binary format.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> booster.save_model("model.json")
        >>> loaded = hornbeam.Booster()
        >>> loaded.load_model("model.json")
        >>> loaded.feature_names
        ['age']
        """
        model: Model | None
        if isinstance(fname, str | os.PathLike | bytes | bytearray | memoryview):
            model = files.load(fname, intercept_of)
            attributes = model.attributes
            values = stored_params(model)
        else:
            source = as_booster(fname)
            model = source._model_or_none and source._model_or_none.copy()
            attributes = source._attributes
            values = source._values
        kept = {
            name: value for name, value in self._values.items() if self._model_or_none is None or name in OF_ONE_RUN
        }
        taken = {name: value for name, value in values.items() if name not in kept or name in OF_THE_LOSS}
        self._take(model, attributes, kept | taken)
        if kept.keys() - OF_ONE_RUN:
            self.set_param(None)  # stores the kept parameters in the model, so that its next file has them

    def to_xgboost(self) -> Any:
        """Convert the model for tools that need XGBoost's own class. XGBoost must be installed.

        Returns
        -------
        xgboost.Booster
            A copy of the model.

        Raises
        ------
        ValueError
            If XGBoost would score the model differently, as when it has derived features or splits that need float64.
            The message names the cause.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> type(booster.to_xgboost())
        <class 'xgboost.core.Booster'>
        """
        return files.to_xgboost(self._model_or_start())

    def to_onnx(self) -> Any:
        """Convert the model to ONNX, so that ONNX Runtime can score it without Hornbeam.

        It needs the extra ``onnx``.

        Returns
        -------
        onnx.ModelProto
            A model with feature names has an input of shape (n_rows, 1) for each column, under its name. A model of
            unnamed numeric columns has one input, ``features``. The output, ``predictions``, is what ``predict`` gives
            with ``strict_shape``.

        Raises
        ------
        ValueError
            If ONNX cannot express the model, as when it reads a column of prose.

        Examples
        --------
        >>> import onnx
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> onnx.save(booster.to_onnx(), "model.onnx")
        """
        from hornbeam.api.onnx.export import to_onnx

        return to_onnx(self._model_or_start())

    def copy(self) -> Self:
        """Copy the booster.

        Returns
        -------
        Booster
            A booster that can be changed or trained further without any effect on this one.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> longer = booster.copy()
        >>> longer.update(data)
        >>> booster.num_boosted_rounds(), longer.num_boosted_rounds()
        (3, 4)
        """
        return copy.copy(self)

    def __getitem__(self, rounds: int | slice | EllipsisType) -> Self:
        """A booster of some of the rounds, with the same intercept. ``...`` stands for all, or for a slice's end."""
        n_rounds = self.num_boosted_rounds()
        if isinstance(rounds, EllipsisType):
            rounds = slice(None)
        elif isinstance(rounds, slice):
            start, stop = (None if end is ... else end for end in (rounds.start, rounds.stop))
            rounds = slice(start, stop, rounds.step)
        if isinstance(rounds, slice) and (rounds.stop or 0) > n_rounds:
            raise IndexError(f"rounds up to {rounds.stop} were asked for, but the model has {n_rounds}")
        chosen = range(n_rounds)[rounds]
        part = self.copy()
        part._model.forest = self._model_or_start().forest.sliced(
            chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
        )
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[number] for number in range(self.num_boosted_rounds()))

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate._take(self._model_or_none and self._model_or_none.copy(), self._attributes, self._values)
        vars(duplicate).update(self._added_by_user())
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = copy.copy(self)
        vars(duplicate).update(copy.deepcopy(self._added_by_user(), memo))
        return duplicate

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds a model file and none of Hornbeam's inner classes, so that later versions can read it."""
        file = self._model_or_none and files.dumps(self._model_or_none, "ubj", warn=False)
        values = {name: value for name, value in self._values.items() if name != "device"}  # the reader may have none
        return {"file": file, "attributes": self._attributes, "values": values, "added": self._added_by_user()}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if "handle" in state:
            self._set_xgboost_state(state)
            return
        self._take(state["file"] and files.load(state["file"], intercept_of), state["attributes"], state["values"])
        vars(self).update(state["added"])

    def _set_xgboost_state(self, state: Mapping[str, Any]) -> None:
        """XGBoost pickles the object's attributes, with the model and its configuration under "handle"."""
        self._take_from_xgboost(state["handle"])
        for name in state.keys() - {"handle"}:
            setattr(self, name, state[name])
        if any(not levels.unknown_is_missing for levels in self._model.schema.categories.values()):  # its bare codes
            self.set_attr(**{FRAME_CODES: True})

    def _take_from_xgboost(self, serialised: bytearray) -> None:
        """Take XGBoost's model and configuration. Its version is noted for an estimator in the same pickle."""
        model, config, self._xgboost_version = files.load_pickled(serialised, intercept_of)
        self._take(model, model.attributes, stored_params(model))
        if config is None:
            return
        config["learner"]["generic_param"] |= {"device": "cpu", "gpu_id": "-1"}  # the reader may have no GPU
        try:
            self.load_config(json.dumps(config))
        except ValueError as error:
            message = f"XGBoost's model predicts as it did, but would train on with default parameters: {error}"
            warnings.warn(message, stacklevel=3)

    def _take(self, model: Model | None, attributes: Mapping[str, str], values: Mapping[str, Any]) -> None:
        """Replace the whole state. No other booster may hold ``model``; the other arguments are copied."""
        self._params = build_params(values)
        self._values = dict(values)
        self._unvisited = None
        self._attributes = dict(attributes)
        self._trainer = None
        self._model_or_none = model
        self._cached_matrix = None
        self._learned = {}
        self._small_batches = SmallBatches()
        if model is not None:
            model.attributes = self._attributes
            # A file from XGBoost 3.5 omits some of the objective's settings.
            model.objective_block = self._params.objective.file_block() | model.objective_block

    def _added_by_user(self) -> dict[str, Any]:
        """Python attributes that a user has set on this object, which copies and pickles keep."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    # For train, cv and the callbacks

    def _trainer_for(self, dtrain: DMatrix, fobj: UserObjective | None = None, threads: Team | None = None) -> Trainer:
        """The trainer for a matrix. The first call bins it, and the result is kept until another matrix is used."""
        require_matrix(dtrain, "dtrain")
        if self._trainer is None or not self._trainer.training_set.describes(dtrain._data):
            self.reset()
            custom = None if fobj is None else CustomObjective(fobj, dtrain, dtrain._data.info, 0)
            self._trainer = self._new_trainer(dtrain, custom, threads)
            self._model_or_none = self._trainer.model
            self._model_or_none.attributes = self._attributes
            store_params(self._model_or_none, without_revision(self._values), self._params, set())
            self.set_attr(best_iteration=None, best_score=None)  # or predictions would stop at the old best round
            if self._learned:
                self._store_learned()
                return self._trainer_for(dtrain, fobj, threads)
        return self._trainer

    def _new_trainer(self, dtrain: DMatrix, custom: CustomObjective | None, threads: Team | None) -> Trainer:
        check_revision(self._values, self._params, self._model_or_none)
        params = shared_params(current_reducer(), self._params, self._values, self._model_or_none)
        if not params.revisions:
            kind = DropoutTrainer if params.dropout.is_active else Trainer
            return kind(self._model_or_none, params, dtrain._data, custom, threads)
        model = self._model
        unvisited = self._unvisited
        if unvisited is None:
            unvisited = [model.forest.trees_of(range(i, i + 1)) for i in range(model.forest.n_rounds)]
            model = replace(model, forest=model.forest.sliced(range(0)))
        trainer = RevisingTrainer(model, replace(params, device="cpu"), dtrain._data, custom, threads)
        trainer.unvisited = self._unvisited = unvisited
        return trainer

    def _end_revision(self) -> None:
        """Forget ``process_type="update"`` and the rounds that it did not reach, so that training on adds trees."""
        self._values = without_revision(self._values)
        self._unvisited = None
        self._params = build_params(self._values)

    def _check_scorable(self, data: DMatrix) -> None:
        """Raise now whatever error scoring a matrix during training would raise."""
        require_matrix(data, "an evaluation set")
        if self._trainer is not None:
            self._trainer.track(data._data).bind(self._params.metrics)

    def _scores(self, data: DMatrix, custom: UserMetric | None = None, output_margin: bool = False) -> dict[str, float]:
        """Each metric's value on a labelled matrix. Those of a custom metric come last."""
        require_matrix(data, "an evaluation set")
        metrics = self._params.metrics
        if self._trainer is not None:
            values = self._trainer.score(data._data)
        else:
            params = shared_params(current_reducer(), self._params, self._values, self._model_or_start())
            match_fields(data._data, params.reducer)
            tracked = TrackedSet(self._model_or_start(), params, data._data)
            with team(self._params.nthread) as threads:
                tracked.catch_up(data._data, threads)
                values = tracked.score(metrics, threads)
        own = {}
        if custom is not None:
            predictions = self._running_predictions(data, output_margin)
            own = shared_scores(custom, predictions, data, data._data, matrix_of, current_reducer())
        return {each.name: value for each, value in zip(metrics, values, strict=True) if each.name not in own} | own

    def _running_predictions(self, data: DMatrix, output_margin: bool) -> Floats:
        """As ``predict`` gives for an evaluation set. During training they need only the newest trees."""
        if self._trainer is None:
            return self.predict(data, output_margin=output_margin)
        margins = whole_margins(self._trainer.up_to_date(data._data).margins, self._model.forest)
        return by_row(margins if output_margin else self._params.objective.predict(margins, self._params.nthread))


def as_booster(model: Any) -> Booster:
    """Turn any model from Hornbeam or XGBoost into a Hornbeam ``Booster``. XGBoost is not imported for this.

    Parameters
    ----------
    model : Booster, estimator, path or bytes
        A booster of either library, an estimator that has ``get_booster()``, or a model file's path or bytes.

    Returns
    -------
    Booster
        It may be your own object, so copy it before you change it. An estimator's booster predicts as the estimator
        does: up to its best round, and with its ``missing``.

    Raises
    ------
    ValueError
        If ``model`` is none of these, or cannot be read.

    Examples
    --------
    >>> import hornbeam
    >>> estimator = hornbeam.XGBRegressor(n_estimators=5).fit([[1], [2], [3], [4]], [0, 0, 8, 8])
    >>> hornbeam.interop.as_booster(estimator)
    <hornbeam.Booster: reg:squarederror, 5 rounds, 1 feature>
    """
    if isinstance(model, Booster):
        return model
    if isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
        return Booster(model_file=model)
    if isinstance(model, type):
        raise ValueError(f"expected a trained model, but found the class {model.__name__}")
    if hasattr(model, "get_booster"):
        return _of_estimator(model)
    if hasattr(model, "save_raw") and hasattr(model, "handle"):  # XGBoost's, whose state has its configuration too
        booster = Booster()
        booster._take_from_xgboost(model.__getstate__()["handle"])
        return booster
    if hasattr(model, "save_raw"):
        return Booster(model_file=model.save_raw(raw_format="ubj"))
    raise ValueError(
        "expected a Booster from Hornbeam or XGBoost, an estimator with get_booster(), "
        f"or a model file's path or bytes, but found {type(model).__name__}"
    )


def _of_estimator(estimator: Any) -> Booster:
    booster = as_booster(estimator.get_booster())
    missing = getattr(estimator, "missing", None)
    if missing is not None and not math.isnan(missing) and missing != booster._model.schema.missing:
        booster = booster.copy()
        booster._model.schema = replace(booster._model.schema, missing=float(missing))  # XGBoost's file lacks it
    if not (stop := up_to_best(booster)[1]):
        return booster
    best = booster[:stop]
    best.set_attr(**booster.attributes())
    return best


def up_to_best(booster: Booster, iteration_range: tuple[int, int] | None = None) -> tuple[int, int]:
    """An estimator's ``iteration_range``: an end of 0 stands for the best round, if there are rounds after it."""
    start, stop = (0, 0) if iteration_range is None else iteration_range
    if not stop and (best := booster.attr("best_iteration")) and int(best) + 1 < booster.num_boosted_rounds():
        stop = int(best) + 1
    return start, stop
