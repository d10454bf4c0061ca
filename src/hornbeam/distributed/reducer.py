"""A ``Reducer`` over the network.

Workers exchange in pairs, with one partner for each bit of their number. A long array is halved at each step, so
that each worker sums one slice, and the slices then spread back the same way (Rabenseifner's algorithm). A worker
thus sends under twice the array, however many there are. Where their count is not a power of two, the first few
form pairs of *neighbors*: the odd rank hands its array to the even one, which takes the steps for both and sends the
result back.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hornbeam.distributed.channel import CHANNEL_ERRORS, MESSAGE_BYTES
from hornbeam.distributed.communicator import Communicator
from hornbeam.distributed.encoding import decode, encode
from hornbeam.errors import ClusterError
from hornbeam.runtime.parallel.current import JobReducer

_Value = TypeVar("_Value")
_Bytes = bytes | memoryview

_SHORT_BYTES = 2048  # fits any socket's buffer, so both ends may send before they read
_MAX_VALUE_BYTES = 1 << 31


def pairings(rank: int, size: int) -> tuple[int | None, list[int]]:
    """A worker's neighbor, if it has one, and its partner in each step. The odd one of two neighbors has no steps."""
    n_steps = size.bit_length() - 1
    n_extra = size - (1 << n_steps)
    neighbor, number = (rank ^ 1, rank // 2) if rank < 2 * n_extra else (None, rank - n_extra)
    others = [number ^ (1 << step) for step in range(n_steps)] if neighbor is None or neighbor > rank else []
    return neighbor, [other + min(other, n_extra) for other in others]


def partners_of(rank: int, size: int) -> list[int]:
    neighbor, steps = pairings(rank, size)
    return steps if neighbor is None else [neighbor, *steps]


class NetworkReducer(JobReducer):
    """Combines arrays and values with those of the other workers, through a ``Communicator``'s channels."""

    def __init__(self, communicator: Communicator) -> None:
        self.communicator = communicator
        self.rank = communicator.rank
        self.size = communicator.size
        self._neighbor, self._steps = pairings(self.rank, self.size)

    def abort(self, cause: BaseException) -> None:
        self.communicator.fail(f"failed with {type(cause).__name__}: {cause}")

    def print_on_tracker(self, text: str) -> None:
        self.communicator.print_on_tracker(text)

    def leave(self) -> None:
        self.communicator.leave()

    def reduce(self, values: NDArray[Any], operation: np.ufunc = np.add) -> None:
        self.communicator.raise_if_failed()
        self.n_exchanges += 1
        flat = values.reshape(-1)
        neighbor = self._neighbor
        if neighbor is not None and neighbor < self.rank:
            self._send(neighbor, flat.data)
            self._receive_into(neighbor, flat, None)
            return
        if neighbor is not None:
            self._receive_into(neighbor, flat, operation)
        if flat.nbytes > _SHORT_BYTES:
            self._recursive_halving(flat, self._steps, operation)
        else:
            for partner in self._steps:
                self._send(partner, flat.data)
                self._receive_into(partner, flat, operation)
        if neighbor is not None:
            self._send(neighbor, flat.data)

    def _recursive_halving(self, values: NDArray[Any], steps: list[int], operation: np.ufunc) -> None:
        """Combine one half with the first partner, let the other partners finish that half, and swap the results."""
        if steps:
            partner = steps[0]
            low = values[: len(values) // 2]
            high = values[len(values) // 2 :]
            own, other = (low, high) if self.rank < partner else (high, low)
            self._exchange(partner, other, own, operation)
            self._recursive_halving(own, steps[1:], operation)
            self._exchange(partner, own, other, None)

    def _exchange(
        self, partner: int, outgoing: NDArray[Any], incoming: NDArray[Any], operation: np.ufunc | None
    ) -> None:
        """The lower rank sends first: if both did, full buffers would leave both waiting."""
        if self.rank < partner:
            self._send(partner, outgoing.data)
        self._receive_into(partner, incoming, operation)
        if self.rank > partner:
            self._send(partner, outgoing.data)

    def _receive_into(self, partner: int, values: NDArray[Any], operation: np.ufunc | None) -> None:
        """Combine a partner's entries with these, or with no operation put them in their place."""
        step = MESSAGE_BYTES // values.itemsize
        for start in range(0, len(values), step):
            own = values[start : start + step]
            other = np.frombuffer(self._receive(partner, own.nbytes), own.dtype)
            if operation is None:
                own[:] = other
            else:
                operation(*((own, other) if self.rank < partner else (other, own)), out=own)

    def merge(self, value: _Value, combine: Callable[[_Value, _Value], _Value]) -> _Value:
        self.communicator.raise_if_failed()
        self.n_exchanges += 1
        neighbor = self._neighbor
        try:
            if neighbor is not None and neighbor < self.rank:
                self._send_value(neighbor, value)
                return cast(_Value, self._receive_value(neighbor))
            if neighbor is not None:
                value = combine(value, self._receive_value(neighbor))
            for partner in self._steps:
                if self.rank < partner:
                    self._send_value(partner, value)
                    value = combine(value, self._receive_value(partner))
                else:
                    other = self._receive_value(partner)
                    self._send_value(partner, value)
                    value = combine(other, value)
            if neighbor is not None:
                self._send_value(neighbor, value)
            return value
        except BaseException as error:  # the partners would wait for the rest of this exchange
            self.abort(error)
            raise

    def _send_value(self, partner: int, value: Any) -> None:
        text = encode(value)
        if len(text) > _MAX_VALUE_BYTES:
            raise ValueError(f"a value of {len(text):,} bytes cannot be sent; the limit is {_MAX_VALUE_BYTES:,}")
        self._send(partner, len(text).to_bytes(5))  # no dtype has five bytes, so a partner in `reduce` notices
        self._send(partner, text)

    def _receive_value(self, partner: int) -> Any:
        size = min(int.from_bytes(self._receive(partner, 5)), _MAX_VALUE_BYTES)
        lengths = (min(MESSAGE_BYTES, size - start) for start in range(0, size, MESSAGE_BYTES))
        return decode(b"".join(self._receive(partner, length) for length in lengths))

    def _send(self, partner: int, content: _Bytes) -> None:
        connection = self.communicator.channels[partner].connection
        view = memoryview(content)
        try:
            for start in range(0, view.nbytes, MESSAGE_BYTES):
                connection.send_bytes(view.cast("B")[start : start + MESSAGE_BYTES])
        except CHANNEL_ERRORS as error:
            self.communicator.raise_lost(partner, error)
        self.n_bytes_sent += view.nbytes

    def _receive(self, partner: int, size: int) -> bytes:
        try:
            message = self.communicator.channels[partner].connection.recv_bytes(MESSAGE_BYTES)
        except CHANNEL_ERRORS as error:
            self.communicator.raise_lost(partner, error)
        if len(message) != size:
            problem = f"is out of step with worker {partner}; all must make the same calls in the same order"
            self.communicator.fail(problem)
            raise ClusterError(f"worker {self.rank} {problem}")
        return message
