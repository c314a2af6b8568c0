"""Keep our own faults out of the user's cell, and never one of theirs."""

import signal
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from erm_magic.core.signals import was_noted


@dataclass(frozen=True)
class contained:
    """Ends a block quietly on an exception, unless a signal's handler raised it.

    A class, since it guards every watched call, and a generator would cost ten times as much.
    """

    note: Callable[[Exception], object] | None = None
    interrupted: Callable[[], object] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, KeyboardInterrupt) and self.interrupted:
            self.interrupted()
        if not isinstance(error, Exception) or from_signal(error):
            return False
        if self.note is not None:
            self.note(error)
        return True


def from_signal(error: BaseException | None) -> bool:
    """Whether the exception, or one that it replaced, came out of a signal's handler."""
    if was_noted(error):
        return True
    codes = set()  # Asking for every handler is slow, and needless after a fault in our own code.
    while error is not None:
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        codes |= {
            frame.f_code
            for frame in frames
            if not frame.f_globals.get("__name__", "").startswith("erm_magic")
        }
        error = error.__cause__
    handlers = (signal.getsignal(number) for number in range(1, signal.NSIG) if codes)
    return any(_code_of(handler) in codes for handler in handlers if callable(handler))


def _code_of(handler: Any) -> Any:
    """Return the code of a function, a method, a partial or a callable object."""
    while hasattr(handler, "func"):
        handler = handler.func
    function = handler if hasattr(handler, "__code__") else getattr(handler, "__call__", None)  # noqa: B004
    return getattr(function, "__code__", None)
