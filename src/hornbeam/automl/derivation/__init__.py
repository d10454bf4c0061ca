"""Chooses derived features for a table. ``drawing.py`` is the way in; ``data/derived`` says what the features are."""
