"""Two ways to be told when chosen functions start and end. Neither patches anything."""

import inspect
import sys
import threading
import traceback
from dis import opmap
from types import CodeType, FrameType
from typing import Any, Protocol

_PAUSES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Listener(Protocol):
    """What a driver reports to. While ``opaque``, only the end of the call in ``top`` matters."""

    names: frozenset[str]
    top: FrameType | None
    opaque: bool
    interrupted: bool

    def enter(self, frame: FrameType) -> None:
        """Take note that a function with one of ``names`` has started."""

    def leave(self, value: object, *, failed: bool) -> None:
        """Take note that the call in ``top`` has ended."""


class Profiler:
    """The driver for Python 3.11, on ``sys.setprofile``.

    A profile function slows every call, and nearly all calls happen inside a fit, where nothing
    needs to be seen. So there, a function that was once seen to free its frame on return runs
    unprofiled from then on, and the freeing of its frame turns profiling back on.
    """

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.thread: int | None = None
        self.prompt: set[CodeType] = set()
        self.paused_by: int | None = None

    def start(self) -> str | None:
        """Begin observing this thread, or return why that cannot be done."""
        if sys.getprofile() is not None:
            return "A profiler is running, so this cell was not observed."
        self.thread = threading.get_ident()
        sys.setprofile(self.on_event)
        return None

    def stop(self) -> str | None:
        """Stop observing, and return a warning if part of the cell was missed."""
        if self.thread is None:
            return None
        self.thread = None
        if sys.getprofile() == self.on_event:
            sys.setprofile(None)
            return None
        if self.paused_by is not None:
            failure = traceback.walk_tb(getattr(sys, "last_traceback", None))
            ended_cell = any(id(frame.f_trace) == self.paused_by for frame, _ in failure)
            return None if ended_cell else "Part of this cell could not be observed."
        if self.listener.interrupted:
            return None
        return "A profiler took over, so part of this cell was not observed."

    def on_event(self, frame: FrameType, event: str, value: object) -> None:
        listener = self.listener
        if event == "call":
            if listener.opaque:
                self._skip(frame)
            elif frame.f_code.co_name in listener.names and not _resumes(frame):
                listener.enter(frame)
        elif frame is listener.top and event == "return":
            # An exception also ends in a "return" event, at some other instruction.
            returned = frame.f_code.co_code[frame.f_lasti] == opmap["RETURN_VALUE"]
            listener.leave(value, failed=not returned)

    def _skip(self, frame: FrameType) -> None:
        code = frame.f_code
        # A debugger or coverage needs f_trace for itself.
        if code.co_flags & _PAUSES or code is _FRAME_END or sys.gettrace() is not None:
            return
        frame.f_trace = end = _FrameEnd(self, code, frame.f_back)
        if code in self.prompt:
            self.paused_by = id(end)
            sys.setprofile(None)

    def resume(self, current: FrameType) -> None:
        """Profile again, and drop the calls that an exception ended meanwhile."""
        self.paused_by = None
        if self.thread != threading.get_ident() or sys.getprofile() is not None:
            return
        while (top := self.listener.top) is not None and not _is_running(top, current):
            self.listener.leave(None, failed=True)
        sys.setprofile(self.on_event)


class _FrameEnd:
    """Rides on a frame's unused ``f_trace`` slot, and so is freed when the frame is."""

    __slots__ = ("caller", "code", "profiler")

    def __init__(self, profiler: Profiler, code: CodeType, caller: FrameType | None) -> None:
        self.profiler, self.code, self.caller = profiler, code, caller

    def __call__(self, *_: object) -> None:
        """Do nothing, should a debugger start while the frame runs."""

    def __del__(self) -> None:
        current = sys._getframe().f_back
        if self.profiler.paused_by == id(self) and current is not None:
            self.profiler.resume(current)
        elif current is self.caller:
            self.profiler.prompt.add(self.code)


_FRAME_END = _FrameEnd.__del__.__code__


def _resumes(frame: FrameType) -> bool:
    """Whether a generator is carrying on: its RESUME instruction then has an argument."""
    return frame.f_code.co_code[frame.f_lasti + 1] != 0


def _is_running(frame: FrameType, current: FrameType | None) -> bool:
    while current is not None and current is not frame:
        current = current.f_back
    return current is frame


class Monitor:
    """The driver for Python 3.12 and later, on ``sys.monitoring``, which costs next to nothing."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.monitoring: Any = getattr(sys, "monitoring")  # noqa: B009 (typed only from 3.12)
        self.thread = threading.get_ident()
        self.tool: int | None = None
        events = self.monitoring.events
        self.callbacks = {
            events.PY_START: self.on_start,
            events.PY_RETURN: self.on_return,
            events.PY_UNWIND: self.on_unwind,
        }

    def start(self) -> str | None:
        """Begin observing this thread, or return why that cannot be done."""
        # The other ids are reserved for debuggers, coverage, profilers and optimizers.
        self.tool = next((i for i in (4, 3) if self.monitoring.get_tool(i) is None), None)
        if self.tool is None:
            return "Other tools hold Python's monitoring slots, so this cell was not observed."
        self.monitoring.use_tool_id(self.tool, "erm_magic")
        for event, callback in self.callbacks.items():
            self.monitoring.register_callback(self.tool, event, callback)
        self.monitoring.set_events(self.tool, sum(self.callbacks))
        return None

    def stop(self) -> str | None:
        """Stop observing."""
        if self.tool is not None:
            self.monitoring.set_events(self.tool, 0)
            for event in self.callbacks:
                self.monitoring.register_callback(self.tool, event, None)
            self.monitoring.free_tool_id(self.tool)
            self.tool = None
        return None

    def on_start(self, code: CodeType, _: int) -> object:
        if code.co_name not in self.listener.names:
            return self.monitoring.DISABLE
        if not self.listener.opaque and threading.get_ident() == self.thread:
            self.listener.enter(sys._getframe(1))
        return None

    def on_return(self, code: CodeType, _: int, value: object) -> object:
        if code.co_name not in self.listener.names:
            return self.monitoring.DISABLE
        if sys._getframe(1) is self.listener.top:
            self.listener.leave(value, failed=False)
        return None

    def on_unwind(self, *_: object) -> None:
        if self.listener.top is not None and sys._getframe(1) is self.listener.top:
            self.listener.leave(None, failed=True)


Driver = Monitor if sys.version_info >= (3, 12) else Profiler
