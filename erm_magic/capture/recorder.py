"""Follow the calls of one cell, and hand those that the user made to the observer."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any

from erm_magic.capture.calls import NAMES, Call, read_call, role_of
from erm_magic.capture.drivers import Driver
from erm_magic.capture.relevance import may_use_models

if TYPE_CHECKING:
    from erm_magic.capture.fitting import Models
    from erm_magic.capture.scene import Scene
    from erm_magic.core.records.events import Record, Score

Ending = Callable[[Any], object]


@dataclass(frozen=True)
class Subject:
    """The model that a cell fitted last, with its data, for refits on request."""

    model: Any
    X_train: Any
    y_train: Any
    X_test: Any = None
    y_test: Any = None
    metric: Any = None


@dataclass(frozen=True)
class Recording:
    """What was seen in a cell, and one quiet line for each thing that went wrong."""

    records: tuple["Record", ...] = ()
    troubles: tuple[str, ...] = ()
    subject: Subject | None = None


@dataclass(frozen=True)
class Cell:
    """The cell being recorded, with the sources of the few before it."""

    number: int
    source: str
    earlier: tuple[str, ...]
    namespace: Mapping[str, Any] = field(repr=False)
    keep_subject: bool = False


@dataclass(frozen=True)
class _Open:
    """A running call. Only a score is seen through, to the prediction and metric inside it."""

    frame: FrameType
    call: Call | None
    ending: Ending | None

    @property
    def opaque(self) -> bool:
        return self.call is None or self.call.role not in ("score", "display")


class Recorder:
    """Records cells, one at a time, and remembers fits and splits from one to the next."""

    def __init__(self) -> None:
        self.names = NAMES
        self.top: FrameType | None = None
        self.opaque = False
        self.interrupted = False
        self._open: list[_Open] = []
        self._driver: Any = None
        self._cell: Cell | None = None
        self._sources: deque[str] = deque(maxlen=2)
        self._models: Models | None = None
        self._scene: Scene | None = None
        self._troubles: dict[str, None] = {}

    def start(
        self, *, cell: int, source: str, namespace: Mapping[str, Any], keep_subject: bool = False
    ) -> None:
        """Begin recording a cell. With ``keep_subject``, hold on to its last model and data."""
        self._cell = Cell(cell, source, tuple(self._sources), namespace, keep_subject)
        self._sources.append(source)
        self.interrupted = False
        if sys.version_info >= (3, 12) or may_use_models(source, namespace):
            self._driver = Driver(self)
            self._note(self._driver.start())

    def stop(self, last_value: Any = None) -> Recording:
        """Stop, and return what was seen. ``last_value`` is the cell's result."""
        self._halt()
        if self._models is not None and self._cell is not None:
            from erm_magic.capture.handwritten import read_variables

            with self._guard():
                read_variables(self._current(), last_value)
        scene, troubles = self._scene, tuple(self._troubles)
        self._scene, self._cell, self._troubles = None, None, {}
        if scene is None:
            return Recording(troubles=troubles)
        return Recording(tuple(scene.records), troubles, scene.subject)

    def inquire(self, subject: Any, X: Any, y: Any, *, cell: int) -> "Score | None":
        """Return what is known of a model on rows ``X``, or of predictions if ``X`` is None."""
        if self._models is None:
            return None
        from erm_magic.capture.inquiry import inquire
        from erm_magic.core.records.events import Place

        return inquire(self._models, Place(cell), subject, X, y)

    def close(self) -> None:
        """Stop, and forget everything."""
        self._halt()
        self._scene = self._models = self._cell = None

    def enter(self, frame: FrameType) -> None:
        """Take note that a function with a watched name has started."""
        with self._guard():
            role = role_of(frame)
            if role is None:
                return
            nested = bool(self._open)
            call = read_call(frame, role, nested=nested)
            # A splitter is a generator: it has no end to wait for.
            if role != "fold":
                self._push(_Open(frame, None, None))
            if call is None:
                return
            ending = self._inner_ending(call) if nested else self._observe(call)
            if role != "fold":
                self._open.pop()
                if ending is None and call.role == "fit":
                    self._refresh()  # Not a model's fit, so it may hold calls that matter.
                else:
                    self._push(_Open(frame, call, ending))

    def leave(self, value: object, *, failed: bool) -> None:
        """Take note that the call in ``top`` has ended."""
        ending = self._open.pop().ending
        self._refresh()
        if ending is not None and not failed:
            with self._guard():
                ending(value)

    def _observe(self, call: Call) -> Ending | None:
        """Hand a call to the observer. The first one imports scikit-learn."""
        from erm_magic.capture.observer import observe

        return observe(self._current(), call)

    def _current(self) -> "Scene":
        if self._scene is None:
            from erm_magic.capture.fitting import Models
            from erm_magic.capture.scene import Scene

            assert self._cell is not None
            self._models = self._models or Models()
            self._scene = Scene(self._cell, self._models)
        return self._scene

    def _inner_ending(self, call: Call) -> Ending:
        outer = self._open[0].call
        assert outer is not None
        return lambda value: outer.inner.append((call, value))

    def _push(self, opened: _Open) -> None:
        self._open.append(opened)
        self._refresh()

    def _refresh(self) -> None:
        self.top = self._open[-1].frame if self._open else None
        self.opaque = bool(self._open) and self._open[-1].opaque

    def _halt(self) -> None:
        if self._driver is not None:
            self._note(self._driver.stop())
        self._driver = None
        self._open.clear()
        self._refresh()

    def _note(self, trouble: str | None) -> None:
        if trouble:
            self._troubles[trouble] = None

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Keep our own faults out of the user's cell. An interrupt is theirs, and goes on."""
        try:
            yield
        except Exception as error:
            cause = " ".join(str(error).split())[:120]
            self._note(f"A call could not be recorded ({type(error).__name__}: {cause}).")
        except BaseException:
            self.interrupted = True
            raise
