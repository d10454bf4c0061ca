"""The tracker of a job across workers, under XGBoost's name."""

from hornbeam.distributed.tracker import RabitTracker

__all__ = ["RabitTracker"]
