"""The constructors' keyword arguments, in the form that editors and type checkers read.

A subclass of ``XGBModel`` hands most of its arguments on as ``**kwargs``. Annotating those with
``Unpack[EstimatorKeywords]`` shows each name and type without listing them in every class. Nothing is checked against
these types when a program runs. A test keeps them in step with ``XGBModel`` and with the table of parameters.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from hornbeam.api.callbacks import TrainingCallback


class FurtherKeywords(TypedDict, total=False):
    """What ``XGBModel`` itself takes as ``**kwargs``: the other parameters of ``train``, and other names."""

    # Trees
    default_direction: str | None
    extra_trees: bool | None
    multi_projection_ratio: float | None
    # Rounds
    rate_drop: float | None
    skip_drop: float | None
    one_drop: bool | int | None
    sample_type: str | None
    normalize_type: str | None
    process_type: str | None
    updater: str | None
    refresh_leaf: bool | int | None
    # The loss and its scores
    num_class: int | None
    num_target: int | None
    target_transform: str | None
    target_shift: float | None
    boost_from_average: bool | int | None
    disable_default_eval_metric: bool | int | None
    huber_slope: float | None
    tweedie_variance_power: float | None
    quantile_alpha: Any
    expectile_alpha: Any
    aft_loss_distribution: str | None
    aft_loss_distribution_scale: float | None
    lambdarank_pair_method: str | None
    lambdarank_num_pair_per_sample: int | None
    lambdarank_normalization: bool | None
    lambdarank_score_normalization: bool | None
    lambdarank_unbiased: bool | None
    lambdarank_bias_norm: float | None
    ndcg_exp_gain: bool | None
    # Other names
    eta: float | None
    min_split_loss: float | None
    alpha: float | None
    seed: int | None
    num_boost_round: int | None
    num_round: int | None
    # Without effect, but common in programs that were written for XGBoost
    silent: bool | int | None
    use_label_encoder: bool | None


class SharedKeywords(FurtherKeywords, total=False):
    """What all estimators take. ``objective`` is not here, because each class names it, with a default of its own."""

    n_estimators: int | None
    learning_rate: float | None
    max_depth: int | None
    max_leaves: int | None
    max_bin: int | None
    grow_policy: str | None
    booster: str | None
    tree_method: str | None
    gamma: float | None
    min_child_weight: float | None
    max_delta_step: float | None
    reg_alpha: float | None
    reg_lambda: float | None
    subsample: float | None
    sampling_method: str | None
    colsample_bytree: float | None
    colsample_bylevel: float | None
    colsample_bynode: float | None
    scale_pos_weight: float | None
    base_score: float | Sequence[float] | None
    num_parallel_tree: int | None
    monotone_constraints: Any
    interaction_constraints: Any
    max_cat_to_onehot: int | None
    max_cat_threshold: int | None
    multi_strategy: str | None
    eval_metric: Any
    early_stopping_rounds: int | None
    validation_fraction: float | None
    callbacks: Sequence[TrainingCallback] | None
    missing: float | None
    enable_categorical: bool
    feature_types: Sequence[str] | None
    feature_weights: Any
    importance_type: str | None
    random_state: int | np.random.RandomState | np.random.Generator | None
    device: str | None
    verbosity: int | None
    validate_parameters: bool | None


class EstimatorKeywords(SharedKeywords, total=False):
    """What the estimators take everywhere but on Spark, where the cluster decides the number of threads."""

    n_jobs: int | None
    nthread: int | None
