"""SHAP values: each feature's share of a margin. Start at ``explain.py``."""
