"""A ``Reducer`` over the network.

Workers exchange in pairs, with one partner for each bit of their number. A long array is halved at each step, so
that each worker sums one slice, and the slices then spread back the same way (Rabenseifner's algorithm). A worker
thus sends under twice the array, however many there are. Where their count is not a power of two, the first few
pair off beforehand: the odd one is the *guest* of the even one, which stands for both and sends the array once more.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from hornbeam.distributed.network.encoding import decode, encode
from hornbeam.distributed.network.links import LINK_ERRORS, MESSAGE_BYTES
from hornbeam.distributed.network.member import Member
from hornbeam.errors import ClusterError
from hornbeam.runtime.parallel.reducer import Reducer

_Value = TypeVar("_Value")
_Bytes = bytes | memoryview

_SHORT_BYTES = 2048  # fits any socket's buffer, so both ends may send before they read
_MOST_VALUE_BYTES = 1 << 31


def pairings(rank: int, size: int) -> tuple[int | None, list[int]]:
    """A worker's guest or host, if it has one, and its partner in each step. A guest has no steps."""
    n_steps = size.bit_length() - 1
    n_guests = size - (1 << n_steps)
    mate, number = (rank ^ 1, rank // 2) if rank < 2 * n_guests else (None, rank - n_guests)
    others = [number ^ (1 << step) for step in range(n_steps)] if mate is None or mate > rank else []
    return mate, [other + min(other, n_guests) for other in others]


def partners_of(rank: int, size: int) -> list[int]:
    mate, steps = pairings(rank, size)
    return steps if mate is None else [mate, *steps]


class NetworkReducer(Reducer):
    """It counts the bytes that it has sent, and the exchanges that it has taken part in."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.rank = member.rank
        self.size = member.size
        self.n_bytes_sent = self.n_exchanges = 0
        self._mate, self._steps = pairings(self.rank, self.size)

    def abort(self, cause: BaseException) -> None:
        self.member.fail(f"failed with {type(cause).__name__}: {cause}")

    def reduce(self, values: NDArray[Any], operation: np.ufunc = np.add) -> None:
        self.member.check()
        self.n_exchanges += 1
        flat = values.reshape(-1)
        mate = self._mate
        if mate is not None and mate < self.rank:
            self._send(mate, flat.data)
            self._take(mate, flat, None)
            return
        if mate is not None:
            self._take(mate, flat, operation)
        if flat.nbytes > _SHORT_BYTES:
            self._halve(flat, self._steps, operation)
        else:
            for partner in self._steps:
                self._send(partner, flat.data)
                self._take(partner, flat, operation)
        if mate is not None:
            self._send(mate, flat.data)

    def _halve(self, values: NDArray[Any], steps: list[int], operation: np.ufunc) -> None:
        if steps:
            partner = steps[0]
            low = values[: len(values) // 2]
            high = values[len(values) // 2 :]
            own, other = (low, high) if self.rank < partner else (high, low)
            self._swap(partner, other, own, operation)
            self._halve(own, steps[1:], operation)
            self._swap(partner, own, other, None)

    def _swap(self, partner: int, given: NDArray[Any], taken: NDArray[Any], operation: np.ufunc | None) -> None:
        """The lower rank sends first: if both did, full buffers would leave both waiting."""
        if self.rank < partner:
            self._send(partner, given.data)
        self._take(partner, taken, operation)
        if self.rank > partner:
            self._send(partner, given.data)

    def _take(self, partner: int, values: NDArray[Any], operation: np.ufunc | None) -> None:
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
        self.member.check()
        self.n_exchanges += 1
        mate = self._mate
        try:
            if mate is not None and mate < self.rank:
                self._send_value(mate, value)
                return cast(_Value, self._receive_value(mate))
            if mate is not None:
                value = combine(value, self._receive_value(mate))
            for partner in self._steps:
                if self.rank < partner:
                    self._send_value(partner, value)
                    value = combine(value, self._receive_value(partner))
                else:
                    other = self._receive_value(partner)
                    self._send_value(partner, value)
                    value = combine(other, value)
            if mate is not None:
                self._send_value(mate, value)
            return value
        except BaseException as error:  # the partners are left halfway
            self.abort(error)
            raise

    def _send_value(self, partner: int, value: Any) -> None:
        text = encode(value)
        if len(text) > _MOST_VALUE_BYTES:
            raise ValueError(f"a value of {len(text):,} bytes cannot be sent; the limit is {_MOST_VALUE_BYTES:,}")
        self._send(partner, len(text).to_bytes(5))  # no number is five bytes long, so none is mistaken for this
        self._send(partner, text)

    def _receive_value(self, partner: int) -> Any:
        size = min(int.from_bytes(self._receive(partner, 5)), _MOST_VALUE_BYTES)
        lengths = (min(MESSAGE_BYTES, size - start) for start in range(0, size, MESSAGE_BYTES))
        return decode(b"".join(self._receive(partner, length) for length in lengths))

    def _send(self, partner: int, content: _Bytes) -> None:
        connection = self.member.links[partner].connection
        view = memoryview(content)
        try:
            for start in range(0, view.nbytes, MESSAGE_BYTES):
                connection.send_bytes(view.cast("B")[start : start + MESSAGE_BYTES])
        except LINK_ERRORS as error:
            self.member.lose(partner, error)
        self.n_bytes_sent += view.nbytes

    def _receive(self, partner: int, size: int) -> bytes:
        try:
            message = self.member.links[partner].connection.recv_bytes(MESSAGE_BYTES)
        except LINK_ERRORS as error:
            self.member.lose(partner, error)
        if len(message) != size:
            problem = f"is out of step with worker {partner}; all must make the same calls in the same order"
            self.member.fail(problem)
            raise ClusterError(f"worker {self.rank} {problem}")
        return message
