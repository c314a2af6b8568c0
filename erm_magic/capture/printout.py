"""Read what a cell prints as it passes, and leave it unchanged."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


class Printout:
    """Listens to one thread's writes to ``sys.stdout``, in the way that IPython's history does.

    The stream stays the same object, and other threads' text passes straight through.
    """

    def __init__(self, hear: Callable[[str, FrameType], None]) -> None:
        self._hear, self._thread, self._muted = hear, threading.get_ident(), False
        self._stream: Any = sys.stdout
        self._own = getattr(self._stream, "__dict__", {})
        self._before, self._write = self._own.get("write"), self._stream.write
        self._own["write"] = self.write

    def write(self, text: str) -> Any:
        """Pass the text on, and then tell of it."""
        if threading.get_ident() != self._thread:
            return self._write(text)
        if self._muted:
            return len(text)
        written = self._write(text)
        self._hear(text, sys._getframe())
        return written

    def close(self) -> None:
        """Stop listening. If something else has since wrapped our method, that keeps working."""
        self._thread = -1
        if self._own.get("write") == self.write:
            del self._own["write"]
            self._own.update({"write": self._before} if self._before else {})

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Drop what this thread prints meanwhile, which is ours and not the user's."""
        self._muted = True
        try:
            yield
        finally:
            self._muted = False
