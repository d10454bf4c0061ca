"""The boosting round, and its variants. Start at ``trainer.py``."""
