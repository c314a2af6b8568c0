"""The live picture with its words, and the copy that a saved notebook keeps."""

import base64
import secrets
from typing import Any

import ipywidgets as widgets
import traitlets
from IPython.display import DisplayHandle
from markupsafe import escape
from PIL.Image import Image

from erm_magic.views.html import safe_text
from erm_magic.views.panels import Canvas, Frame, Panel, as_png
from erm_widgets.scenes import Scene

_MOST_PANELS = 2
_FRAMES_KEPT = 8
_WORDS = (
    '<div style="display:flex;flex-wrap:wrap;gap:6px 24px;line-height:1.5;overflow-wrap:anywhere">'
    '<div style="flex:1 1 280px;min-height:7.5em">{}<div style="opacity:.72">{}</div></div>'
    '<div style="flex:1.4 1 480px">{}</div></div>'
)
# VS Code paints every widget on white. And while the widget shows, its saved copy need not.
_STYLE = """<style>
.cell-output-ipywidget-background:has(.erm-explorer) { background: transparent !important }
.cell-output-ipywidget-background .erm-explorer {
  color: var(--vscode-editor-foreground);
  --jp-widgets-color: var(--vscode-editor-foreground);
  --jp-widgets-label-color: var(--vscode-editor-foreground);
  --jp-widgets-readout-color: var(--vscode-editor-foreground);
  --jp-content-font-color1: var(--vscode-editor-foreground);
  --jp-ui-font-color1: var(--vscode-editor-foreground);
  --jp-widgets-input-color: var(--vscode-input-foreground);
  --jp-widgets-input-background-color: var(--vscode-input-background);
  --jp-layout-color2: var(--vscode-input-background);
}
.erm-explorer .widget-readout { min-width: 48px }
.erm-explorer .widget-dropdown > select { width: auto }
.MARK { display: none }
</style>"""
# Without its kernel the widget is a bare line of text, "model not found", which the copy hides.
_COPY = (
    '<div class="erm-saved {mark} tex2jax_ignore mathjax_ignore" '
    'style="max-width:1100px;font-family:system-ui,sans-serif;font-size:13px">'
    "<style>.jp-OutputArea-child:has(+ * .erm-saved):has(> .jupyter-widgets)"
    ":not(:has(.erm-explorer)) {{ display: none }}</style>"
    '<div><b>{label}</b> <span style="opacity:.72">· Run the cell for its controls.</span></div>'
    '<img alt="{alt}" width="{width}" style="max-width:100%;height:auto" '
    'src="data:image/png;base64,{png}">{words}</div>'
)


class _TitledImage(widgets.Image):  # type: ignore[misc]
    """An image whose ``tooltip`` is its title, which screen readers take for its alt text."""

    # The browser fails to draw a widget that has a tooltip and lacks this.
    description = traitlets.Unicode().tag(sync=True)


class Screen:
    """Each panel is an image of its own, so that panels wrap in a narrow pane."""

    def __init__(self) -> None:
        self.images = [_TitledImage(format="png") for _ in range(_MOST_PANELS)]
        layout = {"flex_flow": "row wrap", "align_items": "flex-start", "margin": "8px 0 0 0"}
        self.pictures, self.words = widgets.Box(layout=layout), widgets.HTML()
        # What follows the words: for the user's model, code and fixes.
        self.appendix = widgets.HTML()
        self._mark = f"erm-saved-{secrets.token_hex(4)}"
        self.style = widgets.HTML(_STYLE.replace("MARK", self._mark), layout={"display": "none"})
        self.scene: Scene | None = None
        self.text = ""
        self._canvases: dict[Frame, Canvas] = {}
        self._painted: list[Image] = []
        self._handles: list[Any] = []

    def show(self, scene: Scene) -> None:
        """Redraw the marks on each panel, and its frame only if that is new."""
        if len(self._canvases) > _FRAMES_KEPT:
            self._canvases.clear()
        self.scene, self._painted = scene, list(map(self._paint, scene.panels))
        # Encoded first and sent together, so that the browser shows one frame's panels at once.
        pngs = [as_png([painted], effort=1) for painted in self._painted]
        for image, panel, png, description in zip(
            self.images, scene.panels, pngs, scene.descriptions, strict=False
        ):
            width = panel.frame.width
            with image.layout.hold_sync():
                image.layout.flex, image.layout.margin = f"{width} 1 {0.72 * width:.0f}px", "0"
                image.layout.min_width, image.layout.max_width = "0", f"{1.15 * width:.0f}px"
            with image.hold_sync():
                image.value, image.tooltip = png, description
        self.pictures.children = self.images[: len(pngs)]
        said = scene.caption
        self.text = f"{said.title.subject} · {said.title.context}"
        self.words.value = _words(said.sentence, said.caution, scene.table())

    def say(self, sentence: str) -> None:
        """Put these words alone under the picture."""
        self.words.value = _words(sentence, "", "")

    def display_copy(self) -> None:
        """Add an output that outlasts the kernel, as a widget does not."""
        self._handles.append(DisplayHandle())
        self._handles[-1].display(self._copy(), raw=True)

    def refresh_copies(self) -> None:
        """Bring those outputs up to date."""
        for handle in self._handles:
            handle.update(self._copy(), raw=True)

    def _paint(self, panel: Panel) -> Image:
        if panel.frame not in self._canvases:
            self._canvases[panel.frame] = Canvas(panel.frame)
        return self._canvases[panel.frame].paint(panel.marks)

    def _copy(self) -> dict[str, str]:
        if (scene := self.scene) is None:
            return {"text/plain": ""}
        label, said = f"Saved picture: {self.text}", scene.caption
        png = base64.b64encode(as_png(self._painted)).decode()
        html = _COPY.format(
            mark=self._mark,
            label=safe_text(label),
            alt=escape(" ".join(scene.descriptions)),
            width=sum(panel.frame.width for panel in scene.panels),
            png=png,
            words=_words(said.sentence, said.caution, scene.table()) + self.appendix.value,
        )
        # The PNG is for exports that cannot show HTML.
        return {"text/html": html, "image/png": png, "text/plain": f"{label}\n{said.sentence}"}


def _words(sentence: str, caution: str, table: str) -> str:
    return _WORDS.format(safe_text(sentence), safe_text(caution), table)
