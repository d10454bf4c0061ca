"""Pictures of a model. matplotlib and graphviz are imported only when they are used."""

from hornbeam.plotting.importance import plot_importance
from hornbeam.plotting.trees import plot_tree, to_graphviz

__all__ = ["plot_importance", "plot_tree", "to_graphviz"]
