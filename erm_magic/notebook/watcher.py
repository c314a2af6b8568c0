"""Record cells through IPython's hooks, and show each one's card when it ends."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from erm_magic.notebook.experiment import Experiment, plain_experiment
from erm_magic.notebook.output import quietly, say, show, show_card

if TYPE_CHECKING:
    from erm_magic.capture import Recorder, Subject
    from erm_magic.core.history import History
    from erm_magic.core.results.report import Report
    from erm_magic.notebook.witness import WatchedCells

_BUSY = "this cell was not observed, because a cell in another subshell was running. Run it again."
_OWN_MAGICS = "%%erm_experiment", "%erm_bound"


@dataclass
class Cell:
    """A running cell. Cells nest under ``%%capture``; the one that asked first is recorded."""

    source: str
    number: int
    recorded: bool = False
    experiment: Experiment | None = None
    report: "Report | None" = None
    shown: "Report | None" = None
    subject: "Subject | None" = None
    troubles: list[str] = field(default_factory=list)
    # Whether watching was on as the cell began, and after each %erm_watch on or off in it.
    watched: list[bool] = field(default_factory=list)


class Watcher:
    """The state of one loaded extension: the running cells, the recorder and the history."""

    def __init__(
        self,
        shell: InteractiveShell,
        *,
        delta: Callable[[], float],
        mute: Callable[["Report"], "Report"],
        thorough: Callable[[], bool],
        brief: Callable[[], bool],
    ) -> None:
        self.shell = shell
        self.watching = False
        self.declared: dict[str, str] = {}  # The columns of --groups, --time, --by and --baseline.
        self.metrics: tuple[str, ...] = ()  # The names of the functions of --metric.
        self.on_finish: Callable[[Cell], None] | None = None  # For the command line's gate.
        self._delta, self._mute, self._thorough = delta, mute, thorough
        self._brief = brief
        # The execution count of each editor cell's latest run, by the id that the editor sends.
        self._runs: dict[str, int] = {}
        self._recorder: Recorder | None = None
        self._history: History | None = None
        # A subshell runs its cells on a thread of its own.
        self._stacks: dict[int, list[Cell]] = {}
        # IPython 8 and 9 advance their counter at different moments; between cells they agree.
        self._next_number = shell.execution_count

        def hide_header(lines: list[str]) -> list[str]:
            plain = None if self._cells else plain_experiment("".join(lines))
            return plain[1].splitlines(keepends=True) if plain else lines

        # The terminal must still see a cell magic when it decides whether input is complete.
        hide_header.has_side_effects = True  # type: ignore[attr-defined]
        self._hide_header = hide_header

    def attach(self) -> None:
        """Start following the shell's cells, the one that loads the extension included."""
        self.shell.input_transformers_cleanup.insert(0, self._hide_header)
        self.shell.events.register("pre_run_cell", self._before_cell)
        self.shell.events.register("post_run_cell", self._after_cell)
        running = self.shell.displayhook.exec_result
        if running is not None and not running.info.silent:
            self._cells.append(Cell(running.info.raw_cell, running.execution_count))

    def detach(self) -> None:
        """Stop following the shell, and let go of all that was recorded."""
        self.shell.input_transformers_cleanup.remove(self._hide_header)
        self.shell.events.unregister("pre_run_cell", self._before_cell)
        self.shell.events.unregister("post_run_cell", self._after_cell)
        if self._recorder is not None:
            self._recorder.close()
        self._recorder = self._history = None

    @property
    def _cells(self) -> list[Cell]:
        return self._stacks.setdefault(threading.get_ident(), [])

    @property
    def recorder(self) -> "Recorder":
        """The recorder, which remembers fits and splits across cells."""
        if self._recorder is None:
            from erm_magic.capture import Recorder

            self._recorder = Recorder()
        self._recorder.thorough, self._recorder.declared = self._thorough(), self.declared
        self._recorder.own_metrics = self.metrics
        return self._recorder

    @property
    def history(self) -> "History":
        """All that was scored. Its first use imports scikit-learn."""
        if self._history is None:
            from erm_magic.core.history import History

            self._history = History()
        return self._history

    def watch(self, on: bool) -> None:
        """Switch watching on or off, from this line of the running cell."""
        self.watching = on
        for running in self._cells:
            running.watched.append(on)
        cell = self._recorded_cell()
        if on and self._cells and cell is None:
            self._start(self._cells[-1])
        elif not on and cell is not None and cell.experiment is None:
            self._stop(cell)

    def caught_up(self) -> "History | None":
        """Return the history, up to date with the running cell, or None if nothing was scored."""
        with self.unrecorded():
            return self._history

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Bring the history up to date, and keep the calls that a magic makes out of the cell's."""
        if cell := self._recorded_cell():
            self._stop(cell)
        try:
            yield
        finally:
            if cell:
                self._start(cell)

    def witness(self) -> "WatchedCells | None":
        """Return what recorded cells know, or None if there have been none."""
        if self._recorder is None:
            return None
        from erm_magic.notebook.witness import WatchedCells

        cell = self._cells[0].number if self._cells else self._next_number
        session = self.recorder.session
        contexts = session.contexts(self.shell.user_ns, thorough=True)
        return WatchedCells(session, self.history, cell, contexts)

    def shortened(self, report: "Report") -> "Report":
        """Return a report on rows that the history has just seen, with known causes marked."""
        if self._recorder is None or not self._cells:
            return report
        return self._in(self._cells[0], self.history.marked(report, self._cells[0].number))

    def _in(self, cell: Cell, report: "Report") -> "Report":
        found = (f if self._brief() else replace(f, shown_in=None) for f in report.findings)
        return (
            replace(report, findings=tuple(found), cell=cell.number) if report.findings else report
        )

    def show(self, report: "Report") -> None:
        """Display a card now, in place of the one that the running cell would get."""
        show(report)
        if cell := self._recorded_cell():
            cell.shown = report

    @contextmanager
    def experiment(self, experiment: Experiment, source: str) -> Iterator[Cell]:
        """Make the running cell an experiment; a sweep records its own runs."""
        outside_cells = not self._cells
        if outside_cells:
            self._cells.append(Cell(source, self._next_number))
        cell = self._recorded_cell() or self._cells[-1]
        if cell.recorded:
            self._stop(cell)
        cell.experiment = experiment
        if not experiment.reruns:
            self._start(cell)
        succeeded = False
        try:
            yield cell
            succeeded = True
        finally:
            if outside_cells:
                self._finish(self._cells.pop(), None, succeeded=succeeded)

    def _recorded_cell(self) -> Cell | None:
        return next((cell for cell in self._cells if cell.recorded), None)

    def _before_cell(self, info: ExecutionInfo) -> None:
        cell = Cell(info.raw_cell or "", self._next_number, watched=[self.watching])
        self._cells.append(cell)
        if len(self._cells) == 1:
            plain = plain_experiment(cell.source)
            cell.experiment = plain[0] if plain else None
            if plain or self.watching:
                self._start(cell)
            observed = self.watching or cell.source.lstrip().startswith(_OWN_MAGICS)
            if observed and (editors := getattr(info, "cell_id", None)):
                self._replace(editors, cell.number)

    def _replace(self, editors: str, number: int) -> None:
        """Let a cell that is run again take the place of its earlier run."""
        earlier, self._runs[editors] = self._runs.get(editors), number
        if earlier is not None and self._history is not None:
            self._history.forget([earlier])

    def _after_cell(self, result: ExecutionResult | None) -> None:
        self._next_number = self.shell.execution_count
        if result is None or result.info is None:
            # The cell was cancelled while it awaited.
            depth = 0
        else:
            # A blank cell ends without having begun, and so matches none.
            depths = [
                i for i, cell in enumerate(self._cells) if cell.source == result.info.raw_cell
            ]
            depth = max(depths, default=len(self._cells))
        succeeded = result is not None and result.success
        while len(self._cells) > depth:
            self._finish(self._cells.pop(), result and result.result, succeeded=succeeded)

    def _start(self, cell: Cell) -> None:
        with quietly(cell.troubles):
            if self.recorder.thread not in (None, threading.get_ident()):
                if self.recorder.may_score(cell.source, self.shell.user_ns):
                    cell.troubles.append(_BUSY)
                return
            self.recorder.start(
                cell=cell.number,
                source=cell.source,
                namespace=self.shell.user_ns,
                keep_subject=cell.experiment is not None and cell.experiment.refits,
            )
            cell.recorded = True

    def _stop(self, cell: Cell, last_value: Any = None, *, ended: bool = False) -> None:
        cell.recorded = False
        # In mid-cell, an interrupt is meant for the user's code.
        with quietly(cell.troubles, interruptible=not ended):
            recording = self.recorder.stop(last_value=last_value)
            cell.troubles += recording.troubles
            cell.subject = recording.subject or cell.subject
            if not recording.records:
                return
            if report := self.history.annotate(recording.records, delta=self.delta_of(cell)):
                # A magic in mid-cell cuts the recording in two, which must lose no finding.
                codes = {finding.code for finding in report.findings}
                earlier = cell.report.findings if cell.report else ()
                kept = tuple(f for f in earlier if f.code not in codes and f.severity != "note")
                cell.report = replace(report, findings=report.findings + kept)

    def delta_of(self, cell: Cell) -> float:
        """Return the δ of a cell's card."""
        return (cell.experiment and cell.experiment.delta) or self._delta()

    def _finish(self, cell: Cell, last_value: Any, *, succeeded: bool) -> None:
        if cell.recorded:
            self._stop(cell, last_value, ended=True)
        experiment = cell.experiment
        if experiment and experiment.refits and succeeded:
            with quietly(cell.troubles):
                from erm_magic.notebook.refits import add_refits

                delta = self.delta_of(cell)
                # One at a time, so that what has finished outlasts a later error or interrupt.
                for grown in add_refits(cell.report, cell.subject, experiment, delta=delta):
                    cell.report = grown
        report = cell.report and self._mute(
            self._in(cell, replace(cell.report, brief=self._brief()))
        )
        if experiment and experiment.out:
            self.shell.user_ns[experiment.out] = report
        if report:
            with quietly(cell.troubles):
                show_card(report, beside=cell.shown or last_value)
        if experiment and succeeded and not (cell.report or cell.troubles):
            say("no score was seen in this cell.")
        for trouble in dict.fromkeys(cell.troubles):
            say(trouble)
        if self.on_finish:
            self.on_finish(cell)
