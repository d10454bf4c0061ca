"""The rows' side of growth, on the threads of one process."""
