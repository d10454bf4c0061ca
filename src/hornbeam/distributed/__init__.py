"""Training across workers.

``tracker`` introduces the workers, ``communicator`` connects each to its partners by the authenticated sockets of
``channel``, and ``reducer`` adds up their arrays. ``job``, ``local_data`` and ``estimator`` are what a task of Spark or
Dask runs.
"""
