"""Finds each row's leaves, and adds them up."""
