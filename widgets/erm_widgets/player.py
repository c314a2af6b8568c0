"""Play buttons, which move a slider from its first stop to its last."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ipywidgets as widgets

from erm_widgets.background import running_loop
from erm_widgets.controls import ROW, Knob, button

_FRAME_SECONDS = 0.45
_PLAYED = ("n", "steps")


class Player:
    """Paced by the kernel, so that frames never queue up behind a slow one.

    ``move(name, value)`` draws a frame, and the next one waits until ``ready()``.
    """

    def __init__(self, move: Callable[[str, Any], bool], ready: Callable[[], bool]) -> None:
        self._move, self._ready = move, ready
        self._knobs: Mapping[str, Knob] = {}
        self._timer: asyncio.TimerHandle | None = None
        self.playing: str | None = None
        self._buttons = {name: button("Play", partial(self._toggle, name)) for name in _PLAYED}
        self.box = widgets.Box(list(self._buttons.values()), layout=ROW)

    def show(self, knobs: Mapping[str, Knob]) -> None:
        """Offer a button for each of these sliders that plays."""
        self._knobs = knobs
        for name, shown in self._buttons.items():
            plays = name in knobs and knobs[name].plays
            shown.layout.display = None if plays else "none"
            if plays:
                verb = "■ Stop" if name == self.playing else "► Play"
                shown.description = shown.tooltip = f"{verb} {knobs[name].label}"

    def stop(self) -> None:
        """Leave the slider where it is."""
        if self._timer:
            self._timer.cancel()
        if self.playing:
            self.playing = None
            self.show(self._knobs)

    def _toggle(self, name: str) -> None:
        starts = name != self.playing
        self.stop()
        if starts:
            self.playing = name
            self._play(name, list(self._knobs[name].values))

    def _play(self, name: str, left: list[Any]) -> None:
        loop = running_loop()
        while left:
            if (not loop or self._ready()) and not self._move(name, left.pop(0)):
                break
            if loop and left:
                self.show(self._knobs)
                self._timer = loop.call_later(_FRAME_SECONDS, self._play, name, left)
                return
        self.stop()
