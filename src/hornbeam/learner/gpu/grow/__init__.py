"""The rows' side of growth, on a GPU."""
