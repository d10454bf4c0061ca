"""From the ``device`` parameter to a processor."""

from functools import cache

from hornbeam.learner.backends.cpu import CPU, Processor


@cache
def processor_for(device: str) -> Processor:
    """The processor for a checked ``device`` parameter."""
    if device == "cpu":
        return CPU
    from hornbeam.learner.backends.gpu import GpuProcessor

    return GpuProcessor()
