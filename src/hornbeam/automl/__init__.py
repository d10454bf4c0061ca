"""From a file to a model, and from a model to a file of predictions."""
