"""The calls of a long loop, put off until they turn out to matter. Most never do.

Once a line has run many times, its fits and splits wait here, each until its next turn replaces it.
A score that only needs counting leaves them waiting. Any other call has them read first.
"""

import weakref
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from types import FrameType, SimpleNamespace
from typing import Any, cast

from erm_magic.capture.adapters import learns_afresh
from erm_magic.capture.calls import Call, Watched

# After this many turns, a line that has done the same on each is taken to go on doing so. Reading
# them in full has by then cost about a tenth of a second.
LONG_LOOP = 50


@dataclass(frozen=True)
class Waiting:
    """A call that has ended, its result, and the key that its rows had then."""

    watched: Watched
    call: Call
    result: Any
    key: int | None = None


class Backlog:
    """One cell's waiting calls, in the order in which they ran."""

    def __init__(self) -> None:
        self._turns: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, Waiting] = {}
        self._models: dict[Hashable, int] = {}
        self._earlier: dict[Hashable, weakref.ref[Any]] = {}
        self._counted = 0
        self._counted_before: dict[Hashable, int] = {}

    def __iter__(self) -> Iterator[Waiting]:
        return iter(self._waiting.values())

    def puts_off(self, call: Call, watched: Watched) -> bool:
        """Whether a call that begins is one more turn of a long loop, and can be read later."""
        line = _line(call)
        self._turns[line] += 1
        if (
            watched.learns
            and self._turns[line] == LONG_LOOP // 2
            and type(call.owner).__weakrefoffset__
        ):
            self._earlier[line] = weakref.ref(call.owner)
        if self._turns[line] <= LONG_LOOP or watched.waits == "never":
            return False
        if watched.learns and (self._carries_on(line, call.owner) or self._keeps(line, call.owner)):
            return False
        if watched.waits == "if scored":
            # A prediction that no call scores may be scored by hand, from variables that change.
            before, self._counted_before[line] = self._counted_before.get(line), self._counted
            if before in (None, self._counted):
                return False
        self._waiting.pop(line, None)
        return True

    def _keeps(self, line: Hashable, model: Any) -> bool:
        """Whether the user keeps this line's models, any of which may be scored later."""
        earlier = self._earlier[line]() if line in self._earlier else None
        return earlier is not None and earlier is not model

    def _carries_on(self, line: Hashable, model: Any) -> bool:
        """Whether a fit may build on this line's last one, which must then have been read."""
        same, self._models[line] = self._models.get(line) == id(model), id(model)
        afresh = learns_afresh(model)
        return same and (not afresh or getattr(model, "__dict__", {}).get("warm_start") is True)

    def add(self, watched: Watched, call: Call, result: Any, key: int | None) -> None:
        """Keep a call. Its callers' frames move on, and hold the user's variables."""
        call.callers = [_still(frame) for frame in call.callers]
        self._waiting[_line(call)] = Waiting(watched, call, result, key)

    def counted(self) -> None:
        """Take note that a score was only counted."""
        self._counted += 1

    def take(self) -> list[Waiting]:
        """Return the waiting calls, which are now to be read."""
        waiting, self._waiting = list(self), {}
        return waiting


def _line(call: Call) -> Hashable:
    return call.name, *((id(frame.f_code), frame.f_lasti) for frame in call.callers)


def _still(frame: FrameType) -> FrameType:
    """Return where a frame is now, without its local variables."""
    place = {name: getattr(frame, name) for name in ("f_code", "f_lineno", "f_lasti", "f_globals")}
    return cast("FrameType", SimpleNamespace(**place, f_locals=frame.f_globals))
