"""The hook for Python 3.11, on ``sys.setprofile``, and which cells are worth its cost."""

import importlib
import inspect
import re
import sys
import threading
import traceback
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from dis import opmap
from functools import partial
from itertools import islice, repeat
from types import CodeType, FrameType
from typing import Any

from erm_magic.capture.calls import is_home_made, is_users, module_of
from erm_magic.capture.hooks.listener import Listener

_PAUSES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_RETURN, _YIELD = opmap["RETURN_VALUE"], opmap["YIELD_VALUE"]
_HIDES_CALLS = re.compile(r"%run\b|\b(exec|eval|getattr)\(")
_IMPORT = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
_NO_MODELS = sys.stdlib_module_names | {"numpy", "pandas", "polars", "matplotlib", "seaborn"}
# Strings and frames have these too. A model's are reached through its variable.
_EVERYDAY_NAMES = {"split", "transform", "train", "clone"}
_MOST_ITEMS = 20
_DISPLACED = "A profiler took over, or a signal came, so part of this cell was not observed."


class Profiler:
    """Reports the calls of the thread that starts it.

    A profile function slows every call, and nearly all calls happen inside a fit, where nothing
    needs to be seen. So there, a function that was once seen to free its frame on return runs
    unprofiled from then on, and the freeing of its frame turns profiling back on. A library's
    import runs unprofiled too.
    """

    def __init__(self, listener: Listener) -> None:
        self._listener, self._names = listener, listener.names
        self._thread: int | None = None
        self._prompt: set[CodeType] = set()
        self._returned: tuple[CodeType, weakref.ref[_Marker]] | None = None
        self._pause: weakref.ref[Any] | None = None
        self._displaced = self._importing = False
        # Python 3.11 may collect garbage between picking the profile function and calling it, and
        # holds no reference meanwhile. A finalizer that pauses us then must not free it, or the
        # interpreter crashes. So both profile functions are made once, and kept.
        self._report = self._on_event
        # Each call of this installs _resume, whatever its argument, and runs no Python code.
        self._wake = partial(next, map(sys.setprofile, repeat(self._resume)))

    def start(self) -> str | None:
        """Begin observing, or return why that cannot be done."""
        if sys.getprofile() is not None:
            return "A profiler is running, so this cell was not observed."
        self._thread = threading.get_ident()
        sys.setprofile(self._report)
        return None

    def stop(self) -> str | None:
        """Stop observing, and return a warning if part of the cell was missed."""
        if self._thread is None:
            return None
        pause, self._pause, self._thread = self._pause, None, None
        if sys.getprofile() is self._report:
            sys.setprofile(None)
            return _DISPLACED if self._displaced else None
        if pause is not None:
            failure = _frames_of(getattr(sys, "last_value", None))
            ended_cell = any(frame.f_trace is pause() for frame in failure)
            return None if ended_cell else "Part of this cell could not be observed."
        return None if self._listener.interrupted else _DISPLACED

    def _on_event(self, frame: FrameType, event: str, value: object) -> None:
        if self._returned is not None:
            (code, marker), self._returned = self._returned, None
            if marker() is None:
                self._prompt.add(code)
        if event == "call":
            code, names = frame.f_code, self._names
            if self._listener.opaque:
                self._skip(frame)
            # A generator that carries on has an argument to its RESUME instruction.
            elif (code.co_name in names or code.co_qualname in names) and not (
                code.co_flags & _PAUSES and code.co_code[frame.f_lasti + 1]
            ):
                self._listener.enter(frame)
                if code.co_name == "<module>" and (lock := _import_lock(frame)):
                    self._importing = True
                    self._pause_for(lock)
        elif event == "return":
            listener, code = self._listener, frame.f_code
            # An exception also ends in a "return" event, at some other instruction.
            if frame is listener.top:
                listener.leave(value, failed=code.co_code[frame.f_lasti] != _RETURN)
            elif listener.opaque:
                if type(frame.f_trace) is _Marker:
                    self._returned = code, weakref.ref(frame.f_trace)
            elif (code.co_name in self._names or code.co_qualname in self._names) and (
                code.co_code[frame.f_lasti] == _YIELD
            ):
                listener.yielded(frame, value)
        elif value is sys.setprofile and not module_of(frame).startswith("erm_magic."):
            self._displaced = True

    def _skip(self, frame: FrameType) -> None:
        # A debugger or coverage needs f_trace for itself.
        if frame.f_code.co_flags & _PAUSES or sys.gettrace() is not None:
            return
        # An iterator ends by raising, and its frame then lives for as long as that is handled.
        if "next" in frame.f_code.co_name:
            return
        frame.f_trace = marker = _Marker()
        if frame.f_code in self._prompt:
            self._pause_for(marker)

    def _pause_for(self, mortal: object) -> None:
        """Pause until an object dies. No Python code runs then, so no interrupt is lost."""
        self._pause = weakref.ref(mortal, self._wake)
        sys.setprofile(None)

    def _resume(self, frame: FrameType, event: str, value: object) -> None:
        """Profile again, and drop the calls that an exception ended meanwhile."""
        self._pause = None
        if self._thread != threading.get_ident():
            sys.setprofile(None)
            return
        if self._importing:
            self._importing = False
            self._listener.imported()
        while self._listener.top is not None and not _leads_to(self._listener.top, frame):
            self._listener.leave(None, failed=True)
        sys.setprofile(self._report)
        self._on_event(frame, event, value)


def _import_lock(frame: FrameType) -> object:
    """Return the lock that lives for just as long as the import of a library's module.

    The module's frame would not do: a library that stores an ImportError keeps it alive. The
    locks are private, but Python 3.11 no longer changes, and a test fails if they move.
    """
    filename = frame.f_code.co_filename
    if is_users(filename) or frame.f_globals.get("__file__") != filename:
        return None
    lock = importlib._bootstrap._module_locks.get(module_of(frame))  # type: ignore[attr-defined]
    return lock and lock()


def _frames_of(error: BaseException | None) -> Iterator[FrameType]:
    """Yield the frames that an error keeps alive: its own, and those of the errors it replaced."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield from (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        error = error.__cause__ or error.__context__


def _leads_to(caller: FrameType, frame: FrameType | None) -> bool:
    while frame is not None and frame is not caller:
        frame = frame.f_back
    return frame is not None


class _Marker:
    """Rides on a frame's unused ``f_trace`` slot, and so is freed when the frame is."""

    def __call__(self, *_: object) -> None:
        """Do nothing, should a debugger start while the frame runs."""


def may_use_models(source: str, namespace: Mapping[str, Any], watched: Collection[str]) -> bool:
    """Whether the source, or a function that it names, could make a ``watched`` call."""
    if _HIDES_CALLS.search(source) or not _NO_MODELS.issuperset(_IMPORT.findall(source)):
        return True
    return _leads(re.findall(r"\w+", source), namespace, {*watched} - _EVERYDAY_NAMES, set())


def _leads(
    names: Iterable[str], scope: Mapping[str, Any], watched: set[str], seen: set[int]
) -> bool:
    return any(name in watched or _reaches(scope.get(name), watched, seen) for name in set(names))


def _reaches(value: Any, watched: set[str], seen: set[int]) -> bool:
    if id(value) in seen:
        return False
    seen.add(id(value))
    if type(value) in (dict, list, tuple):
        items = islice(value.values() if type(value) is dict else value, _MOST_ITEMS)
        return any(_is_active(item) and _reaches(item, watched, seen) for item in items)
    if inspect.ismodule(value):
        return value.__name__.partition(".")[0] not in _NO_MODELS and (
            is_users(vars(value).get("__file__") or "<frozen>")
            or not {*watched, "train"}.isdisjoint(vars(value))
        )
    if inspect.isfunction(value) and is_home_made(value) and not value.__closure__:
        return _leads(_names(value.__code__), value.__globals__, watched, seen)
    if _is_active(value):
        home = str(getattr(value, "__module__", None)).partition(".")[0]
        return home not in _NO_MODELS or inspect.ismethod(value) or home == "functools"
    return is_home_made(value) or inspect.isgenerator(value)


def _is_active(value: Any) -> bool:
    return callable(value) or hasattr(type(value), "fit") or hasattr(type(value), "get_n_splits")


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
