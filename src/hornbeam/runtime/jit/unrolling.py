"""Makes a copy of a helper for each value of a count, so that its inner loop has a constant length."""

from collections.abc import Callable
from typing import Any

from hornbeam.runtime.jit.decorators import helper


def for_counts_up_to(most: int, body: Callable[..., None]) -> Callable[[int, tuple[Any, ...]], None]:
    """A helper ``(count, arguments)`` that calls ``body(count, *arguments)``, for a count from 1 to ``most``."""

    def only(count: int, arguments: Any) -> None:
        body(1, *arguments)

    def either(count: int, arguments: Any) -> None:
        if count == most:
            body(most, *arguments)
        else:
            fewer(count, arguments)

    if most == 1:
        return helper(only)
    fewer = for_counts_up_to(most - 1, body)
    return helper(either)
