"""Small random problems under random combinations of parameters. A seed decides everything."""

from dataclasses import replace

import numpy as np

from tests.learner.growth.problems import make_problem

_WITHOUT_CHANCE = {
    "learning_rate": (0.1, 0.8),
    "gamma": (0.3, 3),
    "reg_lambda": (0, 0.1, 20),
    "reg_alpha": (0.5, 4),
    "min_child_weight": (0.7, 9.3),
    "max_delta_step": (0.4, 1.5),
    "max_depth": (1, 2, 6),
    "max_leaves": (2, 5, 12),
    "grow_policy": ("lossguide",),
    "max_cat_to_onehot": (1, 100),
    "max_cat_threshold": (2, 5),
    "num_parallel_tree": (2,),
    "scale_pos_weight": (0.4, 3),
}
WITH_CHANCE = {
    "subsample": (0.6,),
    "colsample_bytree": (0.7,),
    "colsample_bylevel": (0.7,),
    "colsample_bynode": (0.7,),
    "rate_drop": (0.4,),
    "max_bin": (4, 16, 300),
    "extra_trees": (True,),
}


def some_of(options, random):
    return {name: values[random.integers(len(values))] for name, values in options.items() if random.random() < 0.3}


def random_case(seed, n_rows=None):
    """A problem without sampling, whose bins are the same in any library."""
    random = np.random.default_rng([seed, 1])
    method = str(random.choice(["hist", "hist", "approx", "exact"]))
    values = random.choice([2, 3, 7, 20, 90], random.integers(1, 6)).tolist()
    levels = random.choice([2, 3, 6, 14], 0 if method == "exact" else random.integers(3)).tolist()
    params = some_of(_WITHOUT_CHANCE, random) | {"tree_method": method, "base_score": 0.47}
    if seed % 2 == 0:
        params.pop("scale_pos_weight", None)
    if "reg_alpha" in params:  # it makes levels tie at weight zero, and the libraries try different ones of those
        params.pop("max_cat_threshold", None)
    if method == "exact":  # XGBoost's has neither
        params = {name: value for name, value in params.items() if name not in ("max_leaves", "grow_policy")}
    if random.random() < 0.3:
        params["monotone_constraints"] = (*random.integers(-1, 2, len(values)).tolist(), *[0] * len(levels))
    if random.random() < 0.3:
        members = random.random((2, len(values) + len(levels))) < 0.6
        members[0, 0] = True
        params["interaction_constraints"] = str([np.flatnonzero(row).tolist() for row in members if row.any()])
    return make_problem(seed, values, levels, n_rows=n_rows or int(random.integers(100, 1500)), **params)


def sampled_case(seed, n_rows=None):
    """The same with sampling, dropout, coarse bins and several outputs, and an estimated intercept."""
    problem, random = random_case(seed, n_rows), np.random.default_rng([seed, 2])
    params = problem.params | some_of(WITH_CHANCE, random) | {"seed": seed, "base_score": None}
    if seed % 6 == 5:
        params |= {"objective": "multi:softprob", "num_class": 3, "scale_pos_weight": None}
        return replace(problem, params=params, y=problem.y + (problem.X[:, 0] > np.nanmin(problem.X[:, 0])))
    if seed % 6 == 4:
        return replace(problem, params=params, y=np.column_stack([problem.y, problem.y**2]))
    return replace(problem, params=params)
