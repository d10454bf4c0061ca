"""Features that a model computes from its columns, and that its trees read beside them.

``features.py`` says what they are, ``computing.py`` computes them, and ``shares.py`` credits them back to the columns.
``terms.py`` and ``prose.py`` read free text. ``automl/derivation`` chooses them.
"""
