"""Parameters and labels for each objective beyond squared error and log loss."""

import numpy as np

CASES = {
    "absolute": {"objective": "reg:absoluteerror"},
    "huber": {"objective": "reg:pseudohubererror", "huber_slope": 2},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": [0.4, 0.5, 0.6]},
    "expectile": {"objective": "reg:expectileerror", "expectile_alpha": 0.6},
    "expectiles": {"objective": "reg:expectileerror", "expectile_alpha": [0.4, 0.5, 0.6]},
    "squared_log": {"objective": "reg:squaredlogerror"},
    "squared_log1p": {"objective": "reg:squaredlog1perror"},
    "normal": {"objective": "reg:normal"},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie"},
    "hinge": {"objective": "binary:hinge"},
    "cox": {"objective": "survival:cox"},
    "aft": {"objective": "survival:aft", "aft_loss_distribution": "logistic", "aft_loss_distribution_scale": 1.2},
}
NEW_IN_XGBOOST_3_5 = ("squared_log1p", "normal")


def labels_for(case, amounts):
    """The arguments of ``DMatrix`` for positive amounts. A fifth of survival times are censored."""
    censored = np.arange(len(amounts)) % 5 == 0
    if case == "aft":
        return {"label_lower_bound": amounts, "label_upper_bound": np.where(censored, np.inf, amounts)}
    special = {"hinge": amounts > np.median(amounts), "cox": np.where(censored, -amounts, amounts)}
    return {"label": special.get(case, amounts)}
