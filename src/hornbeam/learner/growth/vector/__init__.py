"""Trees whose leaves are vectors: one layer of the CPU's buffers for each output, over the same rows."""
