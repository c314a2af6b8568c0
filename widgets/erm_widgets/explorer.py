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
from erm_magic.views.panels import compose
from erm_magic.views.plots.stack import Term, waterfall
from erm_widgets.background import BackgroundJob, running_loop
from erm_widgets.controls import Controls, Knob, release
from erm_widgets.guide import Guide
from erm_widgets.player import Player
from erm_widgets.scenes import Scene
from erm_widgets.screen import Screen
from erm_widgets.status import Status

State = dict[str, Any]
_SETTLE_SECONDS = 0.6
_PROGRESS_SECONDS = 0.1


def setting() -> Any:
    """Return a trait that is part of an explorer's state."""
    return traitlets.Any().tag(setting=True)


class Explorer(widgets.VBox):  # type: ignore[misc]
    """Controls above a picture. Each control mirrors a trait that code can read and set."""

    def __init__(self, guide: Guide, *buttons: Any) -> None:
        self._state: State = {}
        self._report: Report | None = None
        self._lock = threading.RLock()
        self._job: BackgroundJob | None = None
        self._advanced = 0.0
        self._settling: asyncio.TimerHandle | None = None
        self._guide, self._player = guide, Player(self._play, self._is_ready)
        self._controls = Controls(self._picked, *buttons, self._player.box)
        screen, self._status = Screen(), Status(self.cancel, self.resume)
        parts = [guide.box, self._controls.box, screen.pictures, screen.words, self._status.box]
        self._screen = screen
        super().__init__([*parts, screen.appendix, screen.style], layout={"max_width": "1100px"})
        self.add_class("erm-explorer")
        self.observe(self._assigned, self.trait_names(setting=True))

    @property
    def report(self) -> Report:
        """The current view's numbers. While it is being refined, they are the coarse ones."""
        self._catch_up()
        return self._report or Report()

    @property
    def figure(self) -> Figure:
        """The current view as a new matplotlib figure."""
        self._catch_up()
        if (scene := self._screen.scene) is None:
            raise InputError("There is no picture yet. Call .wait() first.")
        if scene.terms is None:
            return compose(scene.panels)
        terms = [Term(term.name, term.color, term.value, ()) for term in scene.terms.terms]
        first, last = scene.panels
        return compose([first, waterfall(terms, scene.terms.risk, "The terms"), last])

    @property
    def controls(self) -> dict[str, Any]:
        """The sliders and menus, by the name of the trait that each sets."""
        return dict(self._controls.by_name)

    @property
    def busy(self) -> bool:
        """Whether the picture is still being refined."""
        self._catch_up()
        return bool(self._job and not self._job.cancelled.is_set())

    @property
    def stopped(self) -> str:
        """Why refining was cut short, or "" if it was not. `resume` takes it up again."""
        self._catch_up()
        return self._status.reason

    def update(self, **settings: Any) -> None:
        """Change several settings, and redraw once. A refused change leaves all as it was."""
        self._player.stop()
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
            self._player.stop()
            if self.busy:
                if self._screen.scene is None:
                    self._screen.say("There is no picture yet.")
                self._stop("Cancelled before the end.")

    def resume(self) -> Self:
        """Take up refining that was cancelled or ran out of time; return the explorer."""
        with self._lock:
            if self.stopped:
                self._take_up()
        return self

    def close(self) -> None:
        """Stop all work and release every widget."""
        if getattr(self, "comm", None) is None:
            return
        self._stop()
        if self._settling:
            self._settling.cancel()
        self._player.stop()
        release([*self.children, *self._screen.images, self.layout])
        super().close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._screen.text}>"

    def _ipython_display_(self) -> None:
        # A viewer without widgets shows this as nothing, and the copy beneath it alone.
        unseen = {"text/html": "<span></span>", "text/plain": f"<{type(self).__name__}>"}
        display(self._repr_mimebundle_() | unseen, raw=True)
        self._screen.display_copy()

    def _apply(self, changes: State) -> State:
        """Draw the view that the changes ask for, and return its whole state."""
        raise NotImplementedError

    def _knobs(self) -> dict[str, Knob]:
        """Return the controls that suit the current state."""
        raise NotImplementedError

    def _take_up(self) -> None:
        """Start the work that is left."""
        raise NotImplementedError

    def _is_ready(self) -> bool:
        """Return whether a slider that is playing may move on."""
        return True

    def _show(self, report: Report, scene: Scene) -> None:
        self._screen.show(scene)
        self._report = report

    def _assigned(self, _: object) -> None:
        traits = self.trait_values(setting=True)
        if changes := {k: v for k, v in traits.items() if v is not self._state.get(k)}:
            self.update(**changes)

    def _picked(self, name: str, value: Any) -> None:
        self._player.stop()
        self._try({name: value})

    def _play(self, name: str, value: Any) -> bool:
        return self._try({name: value})

    def _try(self, changes: State) -> bool:
        """Make a change that the reader asked for, and return whether it could be made."""
        try:
            self._change(changes)
        except InputError as error:
            self._screen.say(str(error))
            return False
        self._settle()
        return True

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
            knobs = self._knobs()
            self._controls.show(knobs, self._state)
            self._player.show(knobs)

    def _settle(self) -> None:
        """Refresh the saved picture once the controls have been still for a moment."""
        if self._settling:
            self._settling.cancel()
        if loop := running_loop():
            self._settling = loop.call_later(_SETTLE_SECONDS, self._screen.refresh_copies)
        else:
            self._screen.refresh_copies()

    def _refine(self, work: Callable[[BackgroundJob], str]) -> BackgroundJob:
        """Start slow work in place of any that is running, and show its progress.

        The work returns why it was cut short, or "" if it came to its end.
        """

        def guarded(job: BackgroundJob) -> None:
            try:
                reason = work(job)
            except Exception as error:
                message = str(error) if isinstance(error, InputError) else type(error).__name__
                reason = f"Refining failed: {message}"
            job.post(self._settle)
            job.post(lambda: self._stop(reason))

        if self._job:
            self._job.stop()
        self._status.advance(0, "Refining")
        self._job = BackgroundJob(guarded, self._lock)
        self._job.thread.start()
        return self._job

    def _catch_up(self) -> None:
        """Serve a cell that asks for results, and so cannot mind the work going on beside it."""
        if self._job:
            self._job.resume()
            self._job.deliver()

    def _stop(self, reason: str = "") -> None:
        if self._job:
            self._job.stop()
        self._status.end(reason)

    def _advance(self, job: BackgroundJob, done: int, total: int, unit: str) -> bool:
        """Report progress from the job's thread, and return whether to carry on."""

        if time.monotonic() > self._advanced + _PROGRESS_SECONDS:
            self._advanced = time.monotonic()
            job.post(lambda: self._status.advance(done / total, f"{done:,} of {total:,} {unit}"))
        return job.pause()
