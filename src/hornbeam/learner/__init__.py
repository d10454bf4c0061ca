"""Grows a model: parameters, objectives, metrics, tree growth, boosting, and the CPU's and the GPU's kernels."""
