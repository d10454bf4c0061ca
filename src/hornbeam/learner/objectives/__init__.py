"""Losses to minimise: their gradients, links, intercepts and labels."""
