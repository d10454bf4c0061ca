"""The thresholds that part a feature's missing values from all others.

As in XGBoost, such a split has an ordinary threshold above the feature's training values: its *ceiling*. A model
notes the ceilings in its metadata, so that a display can tell these splits from the rest. No prediction reads them.
"""

from dataclasses import replace

import numpy as np

from hornbeam.data.binning.cuts import Cuts
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree

_MOST_FEATURES = 2000  # more would weigh on the file of a wide, sparse model


def note_ceilings(model: Model, cuts: Cuts) -> None:
    """Note those of the features that have missing values. Training on with greater values raises them."""
    noted = model.metadata.ceilings
    features = np.flatnonzero(cuts.has_missing & np.isfinite(cuts.ceilings))
    if len(features) <= _MOST_FEATURES:
        noted = dict.fromkeys(features.tolist(), -np.inf) | noted
    model.metadata.ceilings = {
        j: max(noted[j], float(cuts.ceilings[j])) for j in sorted(noted) if j < len(cuts.ceilings)
    }


def with_infinite_ceilings(model: Model, tree: Tree) -> Tree:
    """One of the model's trees, with an infinite threshold wherever it parts missing values from all others."""
    noted = model.metadata.ceilings
    nodes = tree.nodes.copy()
    ceilings = [noted.get(j, np.inf) for j in nodes["feature"].tolist()]
    nodes["threshold"][(nodes["threshold"] >= ceilings) & ~nodes["missing_left"]] = np.inf
    return replace(tree, nodes=nodes)
