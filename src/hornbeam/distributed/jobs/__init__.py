"""What Spark and Dask share. They place the rows and start the tasks; this is what a task does."""
