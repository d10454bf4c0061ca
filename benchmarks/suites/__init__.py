"""What is timed. A suite is a module whose docstring says what its clock covers, with one function:

``prepare(library, problem, settings)`` does the untimed set-up and returns the job to time. The job
returns a function, called after the clock stops, that gives the held-out loss. A suite that only some
libraries can run names them in ``LIBRARIES``.
"""

from collections.abc import Callable

Job = Callable[[], Callable[[], float]]
