"""Training, prediction and explanation on a CUDA GPU. Nothing here is imported until one is asked for."""
