"""Let what a signal's handler raises reach the user, though other code has caught it.

scikit-learn's networks catch an interrupt and keep the half-trained model. Its searches, like our
refits, take any exception for a failed fit, a timer's ``TimeoutError`` too.
"""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from warnings import WarningMessage

# For each block that is open in the main thread, what handlers have raised during it.
_raised: list[list[BaseException]] = []


def in_main_thread() -> bool:
    """Say whether this thread runs signals' handlers, and may borrow the global random state."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def heeding_signals(kind: type[BaseException] = BaseException) -> Iterator[None]:
    """End the block with the first exception of this kind that a handler raised during it."""
    __tracebackhide__ = True
    if not in_main_thread():
        yield
        return
    raised: list[BaseException] = []

    def noting(handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        try:
            handler(number, frame)
        except kind as error:
            raised.append(error)
            raise

    handlers = {number: signal.getsignal(number) for number in range(1, signal.NSIG)}
    ours = {number: partial(noting, h) for number, h in handlers.items() if callable(h)}
    _raised.append(raised)
    try:
        for number, wrapper in ours.items():
            signal.signal(number, wrapper)
        yield
    finally:
        _raised.pop()
        for number, wrapper in ours.items():
            # A handler that the user's code has set meanwhile stays.
            if signal.getsignal(number) is wrapper:
                signal.signal(number, handlers[number])
        if raised:
            raise raised[0]


def was_noted(error: BaseException | None) -> bool:
    """Whether a handler raised this exception during a block that is still open."""
    return any(error is noted for block in _raised for noted in block)


def raise_swallowed(warned: Iterable[WarningMessage] = ()) -> None:
    """Raise now what would end the innermost block, or an interrupt that a network warned of.

    On a worker, that warning is the only trace of the interrupt.
    """
    __tracebackhide__ = True
    if in_main_thread() and _raised and _raised[-1]:
        raise _raised[-1][0]
    if any("interrupted by user" in str(warning.message) for warning in warned):
        raise KeyboardInterrupt
