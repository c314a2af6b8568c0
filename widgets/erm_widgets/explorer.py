"""What every explorer shares: state in traits, one observer, progress and a saved picture."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import ipywidgets as widgets
import traitlets
from IPython.display import display
from matplotlib.figure import Figure

from erm_magic.core.errors import InputError
from erm_magic.core.results.report import Report
from erm_magic.views.palette import BLUE
from erm_magic.views.panels import compose
from erm_magic.views.plots.lesson import panels
from erm_magic.views.wording.lesson import caption
from erm_widgets.background import BackgroundJob, running_loop
from erm_widgets.controls import Controls, Knob
from erm_widgets.screen import Screen

State = dict[str, Any]
_SETTLE_SECONDS = 0.6
_PROGRESS_SECONDS = 0.1


def setting() -> Any:
    """Return a trait that is part of an explorer's state."""
    return traitlets.Any().tag(setting=True)


class Explorer(widgets.VBox):  # type: ignore[misc]
    """Controls above a picture. Each control mirrors a trait that code can read and set."""

    def __init__(self, *buttons: Any) -> None:
        self._state: State = {}
        self._report: Report | None = None
        self._lock = threading.RLock()
        self._job: BackgroundJob | None = None
        self._advanced = 0.0
        self._settling: asyncio.TimerHandle | None = None
        self._controls, self._screen = Controls(self._picked, *buttons), Screen()
        self._bar = widgets.FloatProgress(
            max=1, style={"bar_color": BLUE}, layout={"height": "14px"}
        )
        self._status = widgets.Label()
        stop = widgets.Button(description="Cancel", layout={"width": "auto", "flex": "none"})
        stop.on_click(lambda _: self.cancel())
        row = {"display": "none", "align_items": "center", "flex_flow": "row wrap"}
        self._progress = widgets.Box([self._bar, stop, self._status], layout=row)
        controls, screen = self._controls, self._screen
        parts = [controls.menus, controls.sliders, screen.pictures, screen.words, self._progress]
        super().__init__(parts, layout={"max_width": "1100px"})
        self.observe(self._assigned, self.trait_names(setting=True))

    @property
    def report(self) -> Report:
        """The current view's numbers. While it is being refined, they are the coarse ones."""
        self._catch_up()
        return self._report or Report()

    @property
    def figure(self) -> Figure:
        """The current view as a new matplotlib figure."""
        if not self.report.lesson:
            raise InputError("There is no picture yet. Call .wait() first.")
        return compose(self._screen.panels)

    @property
    def controls(self) -> dict[str, Any]:
        """The sliders and menus, by the name of the trait that each sets."""
        return dict(self._controls.by_name)

    @property
    def busy(self) -> bool:
        """Whether the picture is still being refined."""
        self._catch_up()
        return bool(self._job and not self._job.cancelled.is_set())

    def update(self, **settings: Any) -> None:
        """Change several settings, and redraw once. A refused change leaves all as it was."""
        self._change(settings)
        self._screen.refresh_copies()

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the picture is final, or for ``timeout`` seconds; return the explorer."""
        if job := self._job:
            job.resume()
            job.thread.join(timeout)
            job.deliver()
            self._screen.refresh_copies()
        return self

    def cancel(self) -> None:
        """Stop refining, and keep the picture as it is."""
        with self._lock:
            if self.busy and not self._screen.panels:
                self._screen.say("Cancelled before the first picture.")
            self._stop()

    def close(self) -> None:
        """Stop all work and release every widget."""
        if getattr(self, "comm", None) is None:
            return
        self._stop()
        if self._settling:
            self._settling.cancel()
        owned = [*self.children, *self.controls.values(), *self._screen.images, self.layout]
        while owned:
            widget = owned.pop()
            owned += getattr(widget, "children", ())
            owned += [
                getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name)
            ]
            widget.close()
        super().close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._screen.text}>"

    def _ipython_display_(self) -> None:
        # The PNG is for viewers that cannot show widgets.
        still = {"image/png": png} if (png := self._screen.png()) else {}
        display(self._repr_mimebundle_() | still, raw=True)
        self._screen.display_copy()

    def _apply(self, changes: State) -> State:
        """Draw the view that the changes ask for, and return its whole state."""
        raise NotImplementedError

    def _knobs(self) -> dict[str, Knob]:
        """Return the controls that suit the current state."""
        raise NotImplementedError

    def _show(self, report: Report) -> None:
        assert report.lesson is not None
        self._screen.show(panels(report.lesson), caption(report))
        self._report = report

    def _assigned(self, _: object) -> None:
        traits = self.trait_values(setting=True)
        if changes := {k: v for k, v in traits.items() if v is not self._state.get(k)}:
            self.update(**changes)

    def _picked(self, name: str, value: Any) -> None:
        try:
            self._change({name: value})
        except InputError as error:
            self._screen.say(str(error))
        self._settle()

    def _change(self, changes: State) -> None:
        with self._lock:
            try:
                self._state = self._apply(changes)
            finally:
                self._mirror()

    def _mirror(self) -> None:
        """Make the traits and the controls say what the state says."""
        with self.hold_trait_notifications():
            for name in self.trait_names(setting=True):
                setattr(self, name, self._state.get(name))
        if self._state:
            self._controls.show(self._knobs(), self._state)

    def _settle(self) -> None:
        """Refresh the saved picture once the controls have been still for a moment."""
        if self._settling:
            self._settling.cancel()
        if loop := running_loop():
            self._settling = loop.call_later(_SETTLE_SECONDS, self._screen.refresh_copies)
        else:
            self._screen.refresh_copies()

    def _refine(self, work: Callable[[BackgroundJob], None]) -> BackgroundJob:
        """Start slow work in place of any that is running, and show its progress."""

        def guarded(job: BackgroundJob) -> None:
            try:
                work(job)
            except Exception as error:
                message = str(error) if isinstance(error, InputError) else type(error).__name__
                job.post(lambda: self._fail(message))
            job.post(self._settle)
            job.post(self._stop)

        if self._job:
            self._job.stop()
        self._status.value = "Refining"
        self._bar.value, self._progress.layout.display = 0, "flex"
        self._job = BackgroundJob(guarded, self._lock)
        self._job.thread.start()
        return self._job

    def _catch_up(self) -> None:
        """Serve a cell that asks for results, and so cannot mind the work going on beside it."""
        if self._job:
            self._job.resume()
            self._job.deliver()

    def _stop(self) -> None:
        if self._job:
            self._job.stop()
        self._progress.layout.display = "none"

    def _fail(self, message: str) -> None:
        self._screen.say(f"Refining stopped: {message}")

    def _advance(self, job: BackgroundJob, done: int, total: int, unit: str) -> bool:
        """Report progress from the job's thread, and return whether to carry on."""

        def show() -> None:
            self._bar.value, self._status.value = done / total, f"{done:,} of {total:,} {unit}"

        if time.monotonic() > self._advanced + _PROGRESS_SECONDS:
            self._advanced = time.monotonic()
            job.post(show)
        return job.pause()
