"""The live picture with its caption, and the copy that a saved notebook keeps."""

import base64
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle
from PIL.Image import Image

from erm_magic.views.html import safe_text
from erm_magic.views.panels import Canvas, Frame, Panel, as_png
from erm_magic.views.wording.lesson_terms import Caption

_MOST_PANELS = 3
_FRAMES_KEPT = 8
_WORDS = (
    '<div style="line-height:1.5;min-height:3em;overflow-wrap:anywhere">{}'
    '<div style="opacity:.72">{}</div></div>'
)
_COPY = (
    '<details style="font-size:13px"><summary style="display:list-item;cursor:pointer;opacity:.6">'
    '{}</summary><img alt="The explorer" width="{}" style="max-width:100%;height:auto" '
    'src="data:image/png;base64,{}">{}</details>'
)


class Screen:
    """Each panel is an image of its own, so that panels wrap in a narrow pane."""

    def __init__(self) -> None:
        self.images = [widgets.Image(format="png") for _ in range(_MOST_PANELS)]
        layout = {"flex_flow": "row wrap", "align_items": "flex-start", "margin": "8px 0 0 0"}
        self.pictures, self.words = widgets.Box(layout=layout), widgets.HTML()
        self.panels: Sequence[Panel] = ()
        self.text = ""
        self._canvases: dict[Frame, Canvas] = {}
        self._painted: list[Image] = []
        self._handles: list[Any] = []

    def show(self, panels: Sequence[Panel], caption: Caption) -> None:
        """Redraw the marks on each panel, and its frame only if that is new."""
        self.panels, self._sentence, self._painted = panels, caption.sentence, []
        if len(self._canvases) > _FRAMES_KEPT:
            self._canvases.clear()
        for panel, image in zip(panels, self.images, strict=False):
            frame, width = panel.frame, panel.frame.width
            if frame not in self._canvases:
                self._canvases[frame] = Canvas(frame)
            self._painted.append(self._canvases[frame].paint(panel.marks))
            with image.layout.hold_sync():
                image.layout.flex, image.layout.margin = f"{width} 1 {0.78 * width:.0f}px", "0"
                image.layout.min_width, image.layout.max_width = "0", f"{1.15 * width:.0f}px"
        # Sent together, so that the browser shows the panels of one frame at once.
        for image, png in zip(
            self.images, [as_png([p], effort=1) for p in self._painted], strict=False
        ):
            image.value = png
        self.pictures.children = self.images[: len(panels)]
        self.text = f"{caption.title.subject} · {caption.title.context}"
        self.say(caption.sentence, caption.caution)

    def say(self, sentence: str, caution: str = "") -> None:
        """Put words under the picture."""
        self.words.value = _WORDS.format(safe_text(sentence), safe_text(caution))

    def png(self) -> str:
        """Return the panels as one picture, encoded for an output."""
        return base64.b64encode(as_png(self._painted)).decode() if self._painted else ""

    def display_copy(self) -> None:
        """Add an output that outlasts the kernel, as a widget does not."""
        self._handles.append(DisplayHandle())
        self._handles[-1].display(self._copy(), raw=True)

    def refresh_copies(self) -> None:
        """Bring those outputs up to date."""
        for handle in self._handles:
            handle.update(self._copy(), raw=True)

    def _copy(self) -> dict[str, str]:
        if not self._painted:
            return {"text/plain": ""}
        summary, width = f"Saved picture: {self.text}", sum(p.frame.width for p in self.panels)
        html = _COPY.format(safe_text(summary), width, self.png(), self.words.value)
        return {"text/html": html, "text/plain": f"{summary}\n{self._sentence}"}
