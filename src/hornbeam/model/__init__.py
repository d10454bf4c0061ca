"""The trained model as arrays, and what is computed from it."""
