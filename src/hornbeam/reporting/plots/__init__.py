"""Pictures of a model. matplotlib and graphviz are imported only when they are used."""

from hornbeam.reporting.plots.importance import plot_importance
from hornbeam.reporting.plots.trees import plot_tree, to_graphviz

__all__ = ["plot_importance", "plot_tree", "to_graphviz"]
