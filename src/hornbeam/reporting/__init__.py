"""A first look at a table, and self-contained HTML pages about a table or a model."""
