"""The rounds of boosting: what joins data, an objective, the grower and the forest."""
