"""The work on the rows, on the threads of one process. Start at ``row_store.py``; ``workspace.py`` has the terms."""
