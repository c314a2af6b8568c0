"""Slow work on a thread that stays out of the way of the user's cells.

Libraries change warning filters and drawing sets matplotlib's style, and both are global. So the
work rests while a cell runs, and its results are drawn from the kernel's event loop, between
cells.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from IPython.core.getipython import get_ipython

from erm_magic.core.refit.quiet import QuietThread

# How long a cell waits for the refit in hand to finish.
_PATIENCE_SECONDS = 0.5
# A rest outlasts the gaps between the cells of a Run All.
_QUIET_SECONDS = 0.3


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the kernel's event loop, or None in a script."""
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


class BackgroundJob:
    """Runs ``work(job)`` on a thread. What it posts is run holding ``lock``, until stopped."""

    def __init__(
        self, work: Callable[["BackgroundJob"], None], lock: AbstractContextManager[Any]
    ) -> None:
        self.cancelled, self._free, self._resting = (threading.Event() for _ in range(3))
        self.error: Exception | None = None
        # Called if the cell that started the job is run again, which clears the job's widget away.
        self.on_rerun: Callable[[], object] = lambda: None
        self._home: str | None = None
        self._posted: deque[Callable[[], object]] = deque()
        self._lock, self._loop = lock, running_loop()
        shell: Any = get_ipython()
        self._events = shell and shell.events
        self._hooks = (
            {"pre_run_cell": self._hold, "post_run_cell": self._release} if self._events else {}
        )
        for event, hook in self._hooks.items():
            self._events.register(event, hook)
        self.resume()
        self.thread = QuietThread(target=work, args=[self], name="erm-explorer", daemon=True)

    def pause(self) -> bool:
        """Rest the job's thread for as long as a cell runs; return whether to carry on."""
        while not self._free.is_set():
            self._resting.set()
            self._free.wait()
            self.cancelled.wait(_QUIET_SECONDS)
        self._resting.clear()
        return not self.cancelled.is_set()

    def resume(self) -> None:
        """Let the work go on, even if a cell is running."""
        self._free.set()

    def stop(self) -> None:
        """Ask the work to end, and drop whatever it posts."""
        self.cancelled.set()
        while self._hooks:
            self._events.unregister(*self._hooks.popitem())
        self._posted.clear()
        self.resume()

    def post(self, action: Callable[[], object]) -> None:
        """Have ``action`` run as soon as the kernel is idle."""
        if not self.cancelled.is_set():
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

    def _release(self, result: Any) -> None:
        self._home = self._home or (result and result.info and result.info.cell_id)
        self.resume()

    def _hold(self, info: Any) -> None:
        if self._home and info.cell_id == self._home:
            self.on_rerun()
        if self.thread.is_alive() and not self.cancelled.is_set():
            self._free.clear()
            self._resting.wait(_PATIENCE_SECONDS)
            # One long refit delays one cell, not each of those that follow.
            self._resting.set()
