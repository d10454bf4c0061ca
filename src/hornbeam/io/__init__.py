"""From a file of any format to a ``Source``: its columns, before their meaning is known."""
