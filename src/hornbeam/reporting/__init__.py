"""Self-contained HTML pages about a table or a model."""
