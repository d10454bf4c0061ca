"""Searches for the parameters that suit a table."""
