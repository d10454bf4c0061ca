"""From what a user passes to a ``Table``, and from a table to a model's terms."""
