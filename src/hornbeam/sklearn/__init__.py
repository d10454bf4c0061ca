"""XGBoost's scikit-learn estimators.

model = XGBClassifier(max_depth=4, early_stopping_rounds=20, validation_fraction=0.1).fit(frame, labels)
"""

from hornbeam.runtime.optional import require

require("sklearn", "the scikit-learn interface", "scikit-learn")

from hornbeam.sklearn.classifier import XGBClassifier  # noqa: E402
from hornbeam.sklearn.model import XGBModel, XGBRegressor  # noqa: E402
from hornbeam.sklearn.random_forest import XGBRFClassifier, XGBRFRegressor  # noqa: E402
from hornbeam.sklearn.ranker import XGBRanker  # noqa: E402

__all__ = ["XGBClassifier", "XGBModel", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker", "XGBRegressor"]
