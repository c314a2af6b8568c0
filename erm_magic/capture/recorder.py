"""Follow the calls of one cell, and hand the facts of those that the user made to the session."""

import itertools
import re
import sys
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from erm_magic.capture.adapters import CallTable
from erm_magic.capture.backlog import Backlog, Waiting
from erm_magic.capture.calls import Call, Watched, is_home_made, read_call, users_call, users_frames
from erm_magic.capture.cell import CellState, Recording
from erm_magic.capture.hooks.monitoring import Monitor
from erm_magic.capture.hooks.py311 import Profiler, may_use_models
from erm_magic.capture.overhearing import FOLD, Overhearer
from erm_magic.capture.own_metrics import declared_calls
from erm_magic.capture.printout import Printout
from erm_magic.capture.source import Flow
from erm_magic.core.faults import contained

if TYPE_CHECKING:
    from erm_magic.capture.session import Session

_DIGIT = re.compile(r"\d")
# A cell that prints numbers more often than this is logging, and the rest are not read.
_MOST_PRINTS = 2000
# A call that has given no rows this often since the last fit goes row by row. It is passed over.
_MOST_IDLE = 1000


class _Open(NamedTuple):
    """A running call. ``call`` is None when there is nothing to read from it."""

    frame: FrameType
    watched: Watched
    call: Call | None
    put_off: bool = False


class Recorder:
    """Records cells, one at a time, and remembers fits and splits from one to the next.

    With ``thorough``, data of any size is checked, whatever that costs.
    """

    def __init__(self) -> None:
        self._table, self._flow = CallTable(), Flow()
        self.names, self.metrics = self._table.names, self._table.metrics
        self._overhearer = Overhearer(self.metrics)
        self.top: FrameType | None = None
        self.opaque = self.interrupted = self.thorough = False
        self.thread: int | None = None
        self.declared: Mapping[str, str] = {}
        self.own_metrics: Sequence[str] = ()
        self._open: list[_Open] = []
        self._outer: _Open | None = None
        self._idle: dict[Hashable, tuple[int, Watched]] = {}
        self._hook: Monitor | Profiler | None = None
        self._cell: CellState | None = None
        self._backlog = Backlog()
        self._session: Session | None = None
        self._troubles: dict[str, None] = {}
        self._guard = contained(self._failed, self._interrupt)
        self._prints, self._passes = 0, itertools.count()

    @property
    def session(self) -> "Session":
        """All that has been seen. Its first use imports scikit-learn."""
        if self._session is None:
            from erm_magic.capture.session import Session

            self._session = Session(self._flow)
        self._session.models.lineage.thorough = self.thorough
        self._session.declared = self.declared
        if self._cell is not None:
            self._session.begin(self._cell)
        return self._session

    def may_score(self, source: str, namespace: Mapping[str, Any]) -> bool:
        """Whether a cell could make a watched call."""
        self._table.refresh()
        return may_use_models(source, namespace, self.names)

    def start(
        self, *, cell: int, source: str, namespace: Mapping[str, Any], keep_subject: bool = False
    ) -> None:
        """Begin recording a cell. With ``keep_subject``, hold on to its last model and data."""
        self._table.refresh()
        self._table.declare(declared_calls(self.own_metrics, namespace, self._note))
        self._cell = CellState(cell, source, namespace, Printout(self._printed), keep_subject)
        self.interrupted, self._prints, self.thread = False, 0, threading.get_ident()
        if sys.version_info >= (3, 12):
            self._hook = Monitor(self)
        elif self.may_score(source, namespace):
            self._hook = Profiler(self)
        self._note(self._hook.start() if self._hook else None)

    def stop(self, last_value: Any = None) -> Recording:
        """Stop, and return what was seen. ``last_value`` is the cell's result."""
        self._halt()
        recording, cell = Recording(), self._cell
        try:
            with self._guard:
                self._catch_up()
                if cell is not None and self._is_wanted(cell):
                    recording = self.session.end(last_value)
                if cell is not None:
                    self._flow.remember(cell.parsed)
        finally:
            self._backlog = Backlog()
            troubles, self._troubles, self._cell, self.thread = self._troubles, {}, None, None
        return Recording(recording.records, tuple(troubles), recording.subject)

    def close(self) -> None:
        """Stop, and forget everything."""
        self._halt()
        self._session, self._cell, self._backlog = None, None, Backlog()

    def enter(self, frame: FrameType) -> None:
        """Take note that a function with a watched name has started."""
        if not self._open and (idle := self._idle.get(_place(frame))) and idle[0] > _MOST_IDLE:
            self._open.append(_Open(frame, idle[1], None))
            self._refresh()
            return
        with self._guard:
            if frame.f_code.co_name == "<module>":
                self._table.refresh()
            elif watched := self._table.find(frame):
                self._enter(frame, watched)

    def imported(self) -> None:
        """Take note that libraries have been imported."""
        with self._guard:
            self._table.refresh()

    def overhear(self, frame: FrameType) -> None:
        """Take note that a metric has started inside another call, which may be one fold."""
        if self.top is not None and self._outer and self._outer.watched.inside == "folds":
            with self._guard:
                self._overhearer.hear(frame, self.top)

    def yielded(self, frame: FrameType, value: object) -> None:
        """Take note that a generator with a watched name has given a value."""
        with self._guard:
            watched, outer = self._table.find(frame), self._outer and self._outer.call
            if watched is None or watched.read is None or not watched.yields:
                return
            if frame.f_back is None or self._table.find(frame.f_back) is watched:
                return  # One splitter is passing on another's folds.
            if call := read_call(frame) if outer else users_call(frame, watched):
                for fact in watched.read(call, value):
                    self.session.add(fact, outer or call)

    def leave(self, value: object, *, failed: bool) -> None:
        """Take note that the call in ``top`` has ended."""
        opened = self._open.pop()
        self._refresh()
        if (failed and not opened.watched.even_failed) or not (opened.call and opened.watched.read):
            return
        with self._guard:
            if opened.put_off:
                self._put_off(opened.watched, opened.call, value)
            elif self._outer and (outer := self._outer.call):
                outer.inner += opened.watched.read(opened.call, value)
            else:
                self._read(opened.watched, opened.call, value)

    def _read(self, watched: Watched, call: Call, value: object) -> None:
        for fact in watched.read(call, value) if watched.read else ():
            self.session.add(fact, call)

    def _put_off(self, watched: Watched, call: Call, value: object) -> None:
        scores = watched.read(call, value) if watched.read and watched.waits == "score" else None
        if scores is None:
            self._backlog.add(watched, call, value, _key_of_rows(watched, call))
        elif len(found := list(scores)) == 1 and self.session.counts(found[0], call, self._backlog):
            self._backlog.counted()
        else:
            self._catch_up(Waiting(watched, call, value))

    def _catch_up(self, *more: Waiting) -> None:
        for waiting in (*self._backlog.take(), *more):
            if waiting.key is not None and waiting.key != _key_of_rows(
                waiting.watched, waiting.call
            ):
                continue  # The user has changed the rows since.
            if waiting.watched.rows is not None:
                self.session.prepare(waiting.call, waiting.watched)
            self._read(waiting.watched, waiting.call, waiting.result)

    def _enter(self, frame: FrameType, watched: Watched) -> None:
        outer = self._outer
        if watched.yields:
            if outer is None and self._cell is not None:
                self._cell.passes[id(frame.f_locals.get("self"))] = next(self._passes)
            return
        if outer is not None and outer.watched.inside == watched.inside == "folds":
            return  # As cross_val_score calls cross_validate.
        if watched.name == FOLD and outer and outer.call and outer.call.folds:
            self._overhearer.begin(outer.call.folds.outputs)
        if watched.read is None or (
            outer and (outer.watched.inside == "folds" or watched.by_anyone)
        ):
            call = None
        else:
            call = read_call(frame) if outer else users_call(frame, watched)
        own = call if outer is None and not watched.by_anyone else None
        put_off = bool(own and self._backlog.puts_off(own, watched))
        if own and not put_off:
            self._catch_up()
        if call and own and watched.rows is not None and not put_off:
            self.session.prepare(call, watched)
            if watched.learns:
                self._idle.clear()
            elif call.source is None and watched.inside == "nothing":
                self._idle[_place(frame)] = self._idle.get(_place(frame), (0,))[0] + 1, watched
            # A home-made fit that takes no rows may be the user's whole analysis.
            if call.source is None and watched.learns and is_home_made(call.owner):
                return
        self._open.append(_Open(frame, watched, call, put_off))
        self._refresh()

    def _printed(self, text: str, frame: FrameType) -> None:
        if self._outer or self._prints > _MOST_PRINTS or not _DIGIT.search(text):
            return
        self._prints += 1
        with self._guard, self._unheard():
            if self._cell and self._is_wanted(self._cell) and (frames := users_frames(frame)):
                self.session.printed(text, frames)

    def _is_wanted(self, cell: CellState) -> bool:
        """Whether scores can be at hand. A notebook with none never pays for scikit-learn."""
        return self._session is not None or (
            "numpy" in sys.modules and cell.compares_labels(self._flow)
        )

    @contextmanager
    def _unheard(self) -> Iterator[None]:
        """Keep the hook from our own calls, where we are not inside its callback already."""
        profile = sys.getprofile() if isinstance(self._hook, Profiler) else None
        self.opaque = True
        if profile:
            sys.setprofile(None)
        try:
            yield
        finally:
            self._refresh()
            if profile:
                sys.setprofile(profile)

    def _refresh(self) -> None:
        if not self._open:
            self.top, self._outer, self.opaque = None, None, False
            return
        top = self._open[-1]
        self.top, inside = top.frame, top.watched.inside
        self._outer = next((o for o in self._open if o.watched.inside != "all"), None)
        self.opaque = inside == "nothing" or (inside != "all" and not top.call)

    def _halt(self) -> None:
        self._note(self._hook.stop() if self._hook else None)
        if self._cell is not None:
            self._cell.printout.close()
        self._hook = None
        self._overhearer = Overhearer(self.metrics)
        self._open.clear()
        self._idle.clear()
        self._refresh()

    def _note(self, trouble: str | None) -> None:
        if trouble:
            self._troubles[trouble] = None

    def _failed(self, error: Exception) -> None:
        """Keep our own faults out of the user's cell. An error's text may hold their data."""
        self._note(f"A call could not be recorded ({type(error).__name__}).")

    def _interrupt(self) -> None:
        self.interrupted = True


def _key_of_rows(watched: Watched, call: Call) -> int | None:
    from erm_magic.capture.arrays import key_of, rows_in

    data = call.positional(watched.rows or 0)
    return key_of(data) if watched.rows is not None and rows_in(data) else None


def _place(frame: FrameType) -> Hashable:
    """Return what is the same each time that one place in the code calls one function."""
    caller = frame.f_back
    return id(frame.f_code), caller and (id(caller.f_code), caller.f_lasti)
