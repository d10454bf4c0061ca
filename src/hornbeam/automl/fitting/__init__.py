"""From a dataset to a scored model."""
