"""The hook for Python 3.12 and later, on ``sys.monitoring``, which costs next to nothing."""

import sys
import threading
from types import CodeType
from typing import Any

from erm_magic.capture.hooks.listener import Listener

# The other ids are reserved for debuggers, coverage, profilers and optimizers.
_FREE_IDS = (4, 3)


class Monitor:
    """Reports the calls of the thread that starts it."""

    def __init__(self, listener: Listener) -> None:
        self._listener, self._names = listener, listener.names
        self._monitoring: Any = getattr(sys, "monitoring")  # noqa: B009 (typed only from 3.12)
        self._thread = threading.get_ident()
        self._tool: int | None = None
        events = self._monitoring.events
        self._callbacks = {
            events.PY_START: self._on_start,
            events.PY_YIELD: self._on_yield,
            events.PY_RETURN: self._on_return,
            events.PY_UNWIND: self._on_unwind,
        }

    def start(self) -> str | None:
        """Begin observing, or return why that cannot be done."""
        self._tool = next((i for i in _FREE_IDS if self._monitoring.get_tool(i) is None), None)
        if self._tool is None:
            return "Other tools hold Python's monitoring slots, so this cell was not observed."
        self._monitoring.use_tool_id(self._tool, "erm_magic")
        for event, callback in self._callbacks.items():
            self._monitoring.register_callback(self._tool, event, callback)
        self._monitoring.set_events(self._tool, sum(self._callbacks))
        return None

    def stop(self) -> str | None:
        """Stop observing, and leave the id as its next owner expects it."""
        if self._tool is not None:
            self._monitoring.set_events(self._tool, 0)
            for event in self._callbacks:
                self._monitoring.register_callback(self._tool, event, None)
            self._monitoring.restart_events()
            self._monitoring.free_tool_id(self._tool)
            self._tool = None
        return None

    def _on_start(self, code: CodeType, _: int) -> object:
        if code.co_name not in self._names and code.co_qualname not in self._names:
            return self._monitoring.DISABLE
        heard = not self._listener.opaque or code.co_name == "<module>"
        if heard and threading.get_ident() == self._thread:
            self._listener.enter(sys._getframe(1))
        elif code.co_name in self._listener.metrics and threading.get_ident() == self._thread:
            self._listener.overhear(sys._getframe(1))
        return None

    def _on_yield(self, code: CodeType, _: int, value: object) -> object:
        if code.co_name not in self._names and code.co_qualname not in self._names:
            return self._monitoring.DISABLE
        if not self._listener.opaque and threading.get_ident() == self._thread:
            self._listener.yielded(sys._getframe(1), value)
        return None

    def _on_return(self, code: CodeType, _: int, value: object) -> object:
        if code.co_name not in self._names and code.co_qualname not in self._names:
            return self._monitoring.DISABLE
        if sys._getframe(1) is self._listener.top:
            self._listener.leave(value, failed=False)
        return None

    def _on_unwind(self, *_: object) -> None:
        if self._listener.top is not None and sys._getframe(1) is self._listener.top:
            self._listener.leave(None, failed=True)
