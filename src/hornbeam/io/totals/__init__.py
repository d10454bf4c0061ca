"""Rows of totals and subtotals, which people add to a table under any label or none, and which are no records."""
