"""Splitting rows into folds and held-out sets, and finding the rows and columns that a split must respect."""
