"""The size of the largest model. Training and saving refuse a model that a load would refuse."""

MAX_FEATURES = 2**31 - 1
MAX_OUTPUTS = 2**20
MAX_PARALLEL_TREES = 2**20
MAX_NODES = 2**28
MAX_SET_WORDS = 2**28


def check_round_size(n_outputs: int, n_parallel_trees: int) -> None:
    """Refuse outputs, or trees in a round, that are too many even if each tree is a single leaf."""
    if n_outputs > MAX_OUTPUTS:
        raise ValueError(
            f"the model would have {n_outputs:,} outputs, and the limit is {MAX_OUTPUTS:,}; "
            "give fewer columns of labels, or fewer levels"
        )
    if n_outputs * n_parallel_trees > MAX_NODES:
        raise ValueError(
            f"num_parallel_tree={n_parallel_trees:,} for each of {n_outputs:,} outputs is more trees in one round "
            f"than the {MAX_NODES:,} nodes that a model may have; lower it"
        )
