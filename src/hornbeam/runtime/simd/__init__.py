"""Vector operations, sorts and elementary functions for kernels."""
