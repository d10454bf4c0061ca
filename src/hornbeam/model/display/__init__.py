"""Models in words, for the terminal, the notebook and the plots."""
