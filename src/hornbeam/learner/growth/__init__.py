"""One tree from gradients: histograms, splits, partitions and the order of growth."""
