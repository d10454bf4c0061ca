"""Where the work on the rows is done. ``choice.py`` chooses, and ``combinations.py`` says what is refused."""
