"""Training across workers: the links between them, and what Spark and Dask share."""
