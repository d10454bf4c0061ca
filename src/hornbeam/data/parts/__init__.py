"""A table that is never whole in one place: it comes in batches, lies in pages, or is spread over workers."""
