"""SHAP values: each feature's share of a margin. ``explain`` is the way in."""
