"""Every parameter, XGBoost's and Hornbeam's own, and how it is read. Defaults live with the typed settings."""

from hornbeam.learner.objectives.base import ObjectiveSettings
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.learner.params import readers
from hornbeam.learner.params.readers import ParameterReader, choice, flag, number, only, whole
from hornbeam.model.limits import MAX_OUTPUTS, MAX_PARALLEL_TREES

_AT_LEAST_ZERO = number("of 0 or more", lambda value: value >= 0)
_FRACTION = number("above 0 and at most 1", lambda value: 0 < value <= 1)
_PROBABILITY = number("from 0 to 1", lambda value: 0 <= value <= 1)

REVISERS = ("refresh", "prune", "refresh,prune", "prune,refresh")
"""The updaters that change trees already grown."""

GROWERS = {"grow_quantile_histmaker": "hist", "grow_histmaker": "approx", "grow_colmaker": "exact"}
"""The updaters that grow trees, and their ``tree_method``."""

READERS: dict[str, ParameterReader] = {
    # Trees
    "learning_rate": _AT_LEAST_ZERO,
    "gamma": _AT_LEAST_ZERO,
    "reg_lambda": _AT_LEAST_ZERO,
    "reg_alpha": _AT_LEAST_ZERO,
    "min_child_weight": _AT_LEAST_ZERO,
    "max_delta_step": _AT_LEAST_ZERO,
    "max_depth": whole(0),
    "max_leaves": whole(0),
    "max_bin": whole(2),
    "tree_method": choice("auto", "hist", "approx", "exact", lacking=("gpu_hist",)),
    "default_direction": choice("learn", "left", "right"),
    "grow_policy": choice("depthwise", "lossguide"),
    "subsample": _FRACTION,
    "colsample_bytree": _FRACTION,
    "colsample_bylevel": _FRACTION,
    "colsample_bynode": _FRACTION,
    "extra_trees": flag,
    "sampling_method": choice("uniform", "gradient_based"),
    "multi_strategy": choice("one_output_per_tree", "multi_output_tree"),
    "multi_projection_ratio": _FRACTION,
    "monotone_constraints": readers.monotone_constraints,
    "interaction_constraints": readers.interaction_constraints,
    "max_cat_to_onehot": whole(1),
    "max_cat_threshold": whole(1),
    "seed": whole(-(2**63), 2**63 - 1),
    # Rounds
    "booster": choice("gbtree", "dart", lacking=("gblinear",)),
    "num_parallel_tree": whole(1, MAX_PARALLEL_TREES),
    "rate_drop": _PROBABILITY,
    "skip_drop": _PROBABILITY,
    "one_drop": flag,
    "sample_type": choice("uniform", "weighted"),
    "normalize_type": choice("tree", "forest"),
    "process_type": choice("default", "update"),
    "updater": choice(*GROWERS, *(f"{name},prune" for name in GROWERS), *REVISERS),
    "refresh_leaf": flag,
    # The loss and its scores
    "objective": choice(*OBJECTIVES),
    "num_class": whole(0, MAX_OUTPUTS),
    "num_target": whole(1, MAX_OUTPUTS),
    "scale_pos_weight": number("above 0", lambda value: value > 0),
    "target_transform": choice("none", "log"),
    "target_shift": number("of at most 1e30 in size", lambda value: abs(value) <= 1e30),
    "base_score": readers.numbers,
    "boost_from_average": flag,
    "eval_metric": readers.names,
    "disable_default_eval_metric": flag,
    "huber_slope": number("other than 0", lambda value: value != 0),
    "tweedie_variance_power": number("of at least 1 and below 2", lambda value: 1 <= value < 2),
    "quantile_alpha": readers.alphas,
    "expectile_alpha": readers.alphas,
    "aft_loss_distribution": choice("normal", "logistic", "extreme"),
    "aft_loss_distribution_scale": number("from 1e-6 to 1e6", lambda value: 1e-6 <= value <= 1e6),
    "lambdarank_pair_method": choice("topk", "mean"),
    "lambdarank_num_pair_per_sample": whole(1, 2**32 - 1),
    "lambdarank_normalization": flag,
    "lambdarank_score_normalization": flag,
    "lambdarank_unbiased": flag,
    "lambdarank_bias_norm": _AT_LEAST_ZERO,
    "ndcg_exp_gain": flag,
    # The run
    "num_boost_round": whole(0),
    "early_stopping_rounds": whole(0),
    "nthread": whole(-(2**31)),
    "device": readers.device,
    # Accepted only at the value that says what Hornbeam does
    "gpu_id": only(-1, "gpu_id, which device='cuda' replaces"),
}

ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "random_state": "seed",
    "n_jobs": "nthread",
    "n_estimators": "num_boost_round",
    "num_round": "num_boost_round",
}

OF_ONE_RUN = frozenset({"num_boost_round", "early_stopping_rounds", "nthread", "device"})
"""These do not describe the model, so its file leaves them out."""

OF_THE_LOSS = frozenset({
    "objective", "base_score", "num_target", "target_transform", "target_shift", *vars(ObjectiveSettings()),
})  # fmt: skip
"""These give a model's trees their meaning, so a loaded model's replace any that were given before."""

WITHOUT_EFFECT = frozenset({
    # XGBoost's logging and internals
    "verbosity", "silent", "validate_parameters", "seed_per_iteration", "sparse_threshold", "max_cached_hist_node",
    "debug_synchronize", "fail_on_invalid_gpu_id", "use_rmm", "use_cuda_async_pool", "predictor",
    "single_precision_histogram", "enable_categorical", "use_label_encoder", "importance_type",
    # Options of methods and objectives that are refused where they are chosen
    "opt_dense_col", "sketch_eps",
    "top_k", "tolerance", "feature_selector",
})  # fmt: skip

OF_THE_DATA = frozenset({"missing", "feature_names", "feature_types", "feature_weights"})
"""Arguments of ``DMatrix``, which XGBoost drops if they are given as parameters."""
