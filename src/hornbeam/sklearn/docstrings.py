"""The part of the estimators' docstrings that they all share."""

import inspect
from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_DEFAULTS = {"learning_rate": 0.3, "reg_lambda": 1, "subsample": 1, "colsample_bynode": 1}

_PARAMETERS = """\
All arguments are given by keyword, and None stands for the default that is shown here. ``fit`` checks them.

Parameters
----------
n_estimators : int, default=100
    The number of boosting rounds or, in a random forest, of trees.
objective : str or callable, default="{objective}"
    The loss to minimise. A function takes ``(y_true, margins)``, and returns gradients and hessians.
learning_rate : float, default={learning_rate}
    The factor on each tree's leaves. Lower values need more rounds, and usually predict better.
max_depth : int, default=6
    The greatest depth of a tree, or 0 for no limit.
max_leaves : int, default=0
    The most leaves of a tree, or 0 for no limit.
max_bin : int, default=256
    The most bins into which a numeric feature is divided.
grow_policy : {{"depthwise", "lossguide"}}, default="depthwise"
    Split the nodes nearest the root first, or those with the highest gain.
booster : {{"gbtree", "dart"}}, default="gbtree"
    The two are the same: ``rate_drop`` or ``one_drop`` switches dropout on.
tree_method : {{"hist", "approx", "exact", "auto"}}, default="hist"
    Search for splits among bins that are made once, among bins that are made for each tree, or among all values.
gamma : float, default=0
    The least gain for which a node is split.
min_child_weight : float, default=1
    The least sum of hessians in a child. Under squared error without weights, that is its number of rows.
max_delta_step : float, default=0
    The largest value of a leaf before the learning rate, or 0 for no limit.
reg_alpha : float, default=0
    The L1 penalty on the leaves' values.
reg_lambda : float, default={reg_lambda}
    The L2 penalty on the leaves' values.
subsample : float, default={subsample}
    The share of the rows that each tree is grown on.
sampling_method : {{"uniform", "gradient_based"}}, default="uniform"
    The second draws rows with large gradients more often, and corrects for that by weights.
colsample_bytree : float, default=1
    The share of the features that a tree may split on.
colsample_bylevel : float, default=1
    The share of the tree's features that may be used at each depth.
colsample_bynode : float, default={colsample_bynode}
    The share of the depth's features that may be used at each node.
scale_pos_weight : float, default=1
    Under a logistic objective, a factor on the weight of the positive rows.
base_score : float or list of float, optional
    The prediction before the first tree. By default it is the best constant.
num_parallel_tree : int, default=1
    The number of trees for each output in each round.
monotone_constraints : sequence or dict, optional
    By position or by name, 1 for a feature with which predictions never fall, -1 for never rise, and 0 for neither.
interaction_constraints : list of lists, optional
    Groups of features, by position or by name. The features on a path from a root to a leaf all lie in one group.
max_cat_to_onehot : int, optional
    A categorical feature with fewer levels than this splits off one level at a time. By default the limit is 4,
    and other features do the same at nodes where their levels differ no more than noise would explain.
max_cat_threshold : int, default=64
    The limit on the levels that one categorical split sets apart.
multi_strategy : {{"one_output_per_tree", "multi_output_tree"}}, default="one_output_per_tree"
    Grow a tree for each target or class, or one tree with a vector in each leaf.
eval_metric : str, callable or list, optional
    What evaluation sets are scored by. A function takes ``(y_true, predictions)``. By default, the objective's metric.
early_stopping_rounds : int, optional
    Stop after so many rounds without a better value of the last metric on the last evaluation set, and cut the model
    at the best round. It needs ``validation_fraction``, or ``eval_set`` in ``fit``.
validation_fraction : float, optional
    The share of the rows to hold out at random, as a last evaluation set.
callbacks : list of TrainingCallback, optional
    They are called before and after each round. See ``hornbeam.callback``.
missing : float, default=nan
    A value that means missing, as NaN always does.
enable_categorical : bool, default=True
    It has no effect: categorical columns are always taken.
feature_types : list of str, optional
    Each column's type, with "c" for one that holds category codes. By default the types come from the data.
feature_weights : array of shape (n_features,), optional
    Each feature's relative chance of being drawn by the ``colsample`` parameters. By default they are equal.
importance_type : {{"gain", "weight", "cover", "total_gain", "total_cover"}}, default="gain"
    What ``feature_importances_`` gives shares of.
random_state : int, RandomState or Generator, default=0
    The seed for all samples of rows and features.
n_jobs : int, optional
    The number of threads, which never changes the model. By default, all usable CPUs.
device : {{"cpu", "cuda"}}, default="cpu"
    Where to train and predict.
verbosity : int, optional
    0 silences the notice that kernels are being compiled. Other values have no effect.
validate_parameters : bool, optional
    It has no effect: parameters are always checked.
**kwargs
    Any other parameter of ``hornbeam.train``, such as ``quantile_alpha`` or ``extra_trees``, or one of those above by
    another name.

Attributes
----------
n_features_in_ : int
    The number of columns in ``fit``.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if they had any.
feature_importances_ : ndarray of shape (n_features,)
    Each feature's share of ``importance_type``.
intercept_ : ndarray of shape (n_outputs,)
    The base score.
best_iteration : int
    With early stopping, the best round, counted from 0.
best_score : float
    With early stopping, the score in that round."""


def with_parameters(objective: str, **defaults: float) -> Callable[[_Class], _Class]:
    """A decorator that puts the shared text in place of ``{parameters}``, with the class's own defaults."""
    text = _PARAMETERS.format(objective=objective, **_DEFAULTS | defaults)

    def decorate(estimator: _Class) -> _Class:
        estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").replace("{parameters}", text)
        return estimator

    return decorate
