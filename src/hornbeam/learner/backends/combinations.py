"""Which ways of training combine.

Pages on disk, workers and vector leaves all combine with each other, and give the model of one machine that has its
rows in memory. So does anything else that ``_REFUSED`` does not list.
"""

from hornbeam.errors import unsupported
from hornbeam.learner.growth.settings import TreeSettings

_EXACT = "tree_method='exact'"
_APPROX = "tree_method='approx'"
_UPDATE = "process_type='update'"
_GPU = "device='cuda'"
_VECTOR_LEAVES = "multi_strategy='multi_output_tree'"
_WORKERS = "workers"
_DISK = "pages on disk"

# For each way of training: those that it excludes, and the end of the error, which gives the way out.
_REFUSED = {
    _WORKERS: ((_EXACT, _APPROX, _UPDATE, _GPU), "across workers; do without it, or train on one machine"),
    _DISK: (
        (_EXACT, _APPROX, _UPDATE, _GPU),
        "on pages on disk; use a QuantileDMatrix, or a DMatrix without a cache_prefix",
    ),
    _GPU: ((_EXACT, _APPROX, _VECTOR_LEAVES), "on a GPU; do without it, or use device='cpu'"),
    _VECTOR_LEAVES: ((_EXACT, _APPROX), f"with {_VECTOR_LEAVES}; do without one of them"),
}


def check_combination(
    tree: TreeSettings, tree_method: str, device: str, updates: bool = False, on_disk: bool = False, n_workers: int = 1
) -> None:
    """Raise a ``ValueError`` if two of these do not combine. ``updates`` is whether ``process_type="update"``."""
    is_used = {
        _EXACT: tree_method == "exact",
        _APPROX: tree_method == "approx",
        _UPDATE: updates,
        _GPU: device != "cpu",
        _VECTOR_LEAVES: tree.multi_strategy == "multi_output_tree",
        _WORKERS: n_workers > 1,
        _DISK: on_disk,
    }
    for way, (excluded, advice) in _REFUSED.items():
        for other in excluded:
            if is_used[way] and is_used[other]:
                raise unsupported(f"{other} {advice}")
