"""Keep our own faults out of the user's cell, and never one of theirs."""

import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def contained(note: Callable[[Exception], object] | None = None) -> Iterator[None]:
    """End the block quietly on an exception, unless a signal's handler raised it."""
    try:
        yield
    except Exception as error:
        if from_signal(error):
            raise
        if note is not None:
            note(error)


def from_signal(error: BaseException | None) -> bool:
    """Whether the exception, or one that it replaced, came out of a signal's handler."""
    handlers = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    while error is not None:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if any(frame.f_code in handlers for frame in frames):
            return True
        error = error.__cause__
    return False


def _code_of(handler: Any) -> Any:
    """Return the code of a function, a method, a partial or a callable object."""
    while hasattr(handler, "func"):
        handler = handler.func
    function = handler if hasattr(handler, "__code__") else getattr(handler, "__call__", None)  # noqa: B004
    return getattr(function, "__code__", None)
