"""From the user's table to a schema, cuts and bins."""
