"""The line under the picture that says how far slow work has come, or why it has stopped."""

from collections.abc import Callable

import ipywidgets as widgets

from erm_magic.views.html import safe_text
from erm_magic.views.palette import GREY
from erm_widgets.controls import ROW, button


class Status:
    """A progress bar with Cancel while work runs, and a reason with Resume once it is cut short."""

    def __init__(self, cancel: Callable[[], object], resume: Callable[[], object]) -> None:
        self.reason = ""
        self._bar = widgets.FloatProgress(
            max=1, style={"bar_color": GREY}, layout={"height": "14px"}, tooltip="Progress"
        )
        self._cancel, self._resume = button("Cancel", cancel), button("Resume", resume)
        self._words = widgets.HTML(layout={"flex": "1 1 200px"})
        parts = [self._bar, self._cancel, self._resume, self._words]
        self.box = widgets.Box(parts, layout=ROW | {"display": "none"})

    def advance(self, share: float, words: str) -> None:
        """Show work in progress."""
        self._bar.value = share
        self._show(words, self._bar, self._cancel)

    def end(self, reason: str = "") -> None:
        """Say why the work was cut short, or without a reason, show nothing."""
        if reason:
            self._show(reason, self._resume)
        else:
            self.box.layout.display = "none"
        self.reason = reason

    def _show(self, words: str, *parts: object) -> None:
        for part in (self._bar, self._cancel, self._resume):
            part.layout.display = None if part in parts else "none"
        self._words.value = f'<div role="status" style="line-height:1.5">{safe_text(words)}</div>'
        self.box.layout.display, self.reason = "flex", ""
