"""Finds each row's leaves, and adds them up. Start at ``predictor.py``."""
