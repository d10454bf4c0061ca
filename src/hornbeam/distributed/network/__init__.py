"""The links between a job's workers, and a ``Reducer`` over them."""
