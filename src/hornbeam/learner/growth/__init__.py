"""One tree from gradients: all that the CPU and the GPU share. Start at ``grower.py``, then ``steps.py``."""
