"""The exact method: every gap between two values of a node's rows is tried as a split."""
