"""Slow work on a thread, whose results are shown from the kernel's own thread."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the kernel's event loop, or None in a script."""
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


class Job:
    """Runs ``work(job)`` on a thread. What it posts is run holding ``lock``, unless cancelled.

    Drawing sets matplotlib's global style for a moment. Posting it to the event loop, which
    turns only between cells, keeps that moment away from the user's own plots.
    """

    def __init__(self, work: Callable[["Job"], None], lock: AbstractContextManager[Any]) -> None:
        self.cancelled = threading.Event()
        self._posted: deque[Callable[[], object]] = deque()
        self._lock, self._loop = lock, running_loop()
        self.thread = threading.Thread(target=work, args=[self], name="erm-explorer", daemon=True)

    def post(self, action: Callable[[], object]) -> None:
        """Have ``action`` run as soon as the kernel is idle."""
        self._posted.append(action)
        if self._loop is None or self._loop.is_closed():
            self.deliver()
        else:
            self._loop.call_soon_threadsafe(self.deliver)

    def deliver(self) -> None:
        """Run what has been posted."""
        with self._lock:
            while self._posted and not self.cancelled.is_set():
                self._posted.popleft()()
