"""How the workers of a job combine what each knows of its own rows.

Every worker must make the same calls in the same order, and all get the same bits back. So no call may
depend on a worker's own rows or threads.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Value = TypeVar("_Value")


class Reducer:
    """The reducer of a single machine, which changes nothing. That of a cluster overrides the first three methods."""

    rank = 0
    size = 1

    def reduce(self, values: NDArray[Any], operation: np.ufunc = np.add) -> None:
        """Combine all workers' entries in place. The array is contiguous, and of one size and type throughout."""

    def merge(self, value: _Value, combine: Callable[[_Value, _Value], _Value]) -> _Value:
        """Combine values, lower ranks on the left. They hold numbers, text, arrays, lists, tuples and dicts."""
        return value

    def abort(self, cause: BaseException) -> None:
        """End the job, so that every other worker raises an error that quotes this one."""

    def total(self, values: ArrayLike, operation: np.ufunc = np.add) -> NDArray[Any]:
        """As ``reduce``, on a copy."""
        result = np.array(values, order="C")
        self.reduce(result, operation)
        return result

    def sum(self, number: Any) -> float:
        """The total of one number. On one machine it makes no array, which would slow a small table's rounds."""
        return float(number if self.size == 1 else self.total(float(number)))

    def any(self, truth: Any) -> bool:
        """Whether something holds on any worker."""
        return bool(truth if self.size == 1 else self.total(bool(truth), np.logical_or))

    def gather(self, value: _Value) -> list[_Value]:
        """Every worker's value, by rank."""
        return self.merge([value], operator.add)

    def agree(self, facts: dict[str, Any]) -> dict[str, Any]:
        """All workers' facts. Those who state one must state the same, or all raise an error."""

        def join(left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
            for name, (rank, fact) in right.items():
                first_rank, first = left.setdefault(name, (rank, fact))
                if first != fact:
                    raise ValueError(
                        f"the workers disagree on {name}: worker {first_rank} has {first!r:.200}, "
                        f"and worker {rank} has {fact!r:.200}"
                    )
            return left

        stated = self.merge({name: (self.rank, fact) for name, fact in facts.items()}, join)
        return {name: fact for name, (_, fact) in stated.items()}

    def place(self, count: int) -> tuple[int, int]:
        """The number of this worker's first row, if it has ``count`` of them, and the count of all workers'."""
        counts = self.gather(count)
        return sum(counts[: self.rank]), sum(counts)

    def spaced(self, count: int, most: int) -> slice:
        """This worker's part of at most ``most`` evenly spaced rows of all workers."""
        first, total = self.place(count)
        step = -(-total // most)
        return slice(-first % step, None, step)

    def concatenate(self, values: NDArray[Any]) -> NDArray[Any]:
        """All workers' small arrays, joined along the last axis."""
        return values if self.size == 1 else np.concatenate(self.gather(values), axis=-1)


ALONE = Reducer()
