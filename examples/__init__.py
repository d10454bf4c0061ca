"""Whole jobs, to run from the repository's root, as in ``python -m examples.claims FOLDER``."""
