"""Re-run a cell over values and seeds."""

import random
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from IPython.core.error import UsageError
from IPython.utils.capture import capture_output

from erm_magic.core.api.sweep import RunScore, SweepRun, summarize_runs
from erm_magic.core.assess.seeds import RunRows, rows_of
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.metrics import resolve_metric
from erm_magic.core.records.scores import Record
from erm_magic.core.refit.progress import progress_bar
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.sweep import Setting
from erm_magic.core.signals import heeding_signals, raise_swallowed
from erm_magic.notebook.arguments import evaluate, quote, suggest
from erm_magic.notebook.experiment import Experiment
from erm_magic.notebook.grid import read_grid
from erm_magic.notebook.output import quietly
from erm_magic.notebook.program import Program
from erm_magic.notebook.watcher import Cell, Watcher

# A sweep that ends sooner than this needs no bar.
_QUIET_SECONDS = 1
# The test rows that are kept for paired tests, over all runs: about 50 MB.
_MOST_ROWS = 1_000_000


class Sweeper:
    """One ``--sweep`` or ``--repeat`` cell. All is checked before its first run."""

    def __init__(self, watcher: Watcher, cell: Cell, experiment: Experiment, source: str) -> None:
        self._watcher, self._cell, self._experiment = watcher, cell, experiment
        self._namespace, self._room = watcher.shell.user_ns, _MOST_ROWS
        self._grid = read_grid(experiment.sweep, self._namespace, repeat=experiment.repeat or 1)
        self._metric = None if experiment.metric is None else resolve_metric(experiment.metric)
        pinned = [*self._grid, *[experiment.seed] * bool(experiment.repeat)]
        if len(set(pinned)) < len(pinned):
            raise UsageError(
                f"--repeat sets {experiment.seed}, which is also swept. Rename it with --seed NAME."
            )
        self._program = Program(watcher.shell, source, number=cell.number, pinned=pinned)
        known = self._program.reads | self._program.assigns | self._namespace.keys()
        for name in self._grid.keys() - known:
            hint = suggest(name, known) or "Use it in the cell, in place of the fixed value."
            raise UsageError(f"The cell has no variable {name} to sweep. {hint}")

    def run(self) -> None:
        """Run the cell's runs. Those that finished make its report, whatever stops the rest."""
        __tracebackhide__ = True
        repeat = self._experiment.repeat
        # Seeds vary slowest, so that an interrupt leaves every setting with some runs.
        plan = list(product(range(repeat) if repeat else [None], *self._grid.values()))
        runs: list[SweepRun] = []
        progress = progress_bar("Running", "run", iterable=plan, delay=_QUIET_SECONDS)
        try:
            with progress, self._kept_seeds() if repeat else nullcontext():
                for seed, *pairs in progress:
                    # The cell may catch its own timer's exception, but Stop ends the sweep.
                    with heeding_signals(KeyboardInterrupt):
                        run = self._run_once(seed, dict(zip(self._grid, pairs, strict=True)))
                    runs.append(run)
        except KeyboardInterrupt as stop:
            # IPython shows this in place of the frames, which would bury the card.
            line = f"KeyboardInterrupt: stopped after {len(runs):,} of {len(plan):,} runs."
            vars(stop)["_render_traceback_"] = lambda: [line]
            raise
        finally:
            with heeding_signals(Exception), quietly(self._cell.troubles):
                if any(run.scores for run in runs):
                    report = summarize_runs(
                        runs,
                        names=list(self._grid),
                        planned=len(plan),
                        metric=self._metric.name if self._metric else None,
                        seed_name=self._experiment.seed,
                        delta=self._watcher.delta_of(self._cell),
                    )
                    self._cell.report = self._watcher.history.marked(report, self._cell.number)
                self._watcher.history.end_sweep(self._cell.report, self._cell.number)

    def _run_once(self, seed: int | None, pairs: Mapping[str, tuple[Any, Any]]) -> SweepRun:
        __tracebackhide__ = True
        values = {name: value for name, (value, _) in pairs.items()}
        shown = {name: setting for name, (_, setting) in pairs.items()}
        settings = tuple(shown.values())
        if seed is not None:
            values[self._experiment.seed] = shown[self._experiment.seed] = seed
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
        recorder, last_value = self._watcher.recorder, None
        with _hidden_output() as warned:
            recorder.start(
                cell=self._cell.number, source=self._cell.source, namespace=self._namespace
            )
            try:
                last_value = self._program.run(values)
                raise_swallowed(warned)
            except Exception as error:
                error.add_note(
                    f"In the run with {', '.join(f'{k}={v}' for k, v in shown.items())}."
                )
                raise
            finally:
                recording = recorder.stop(last_value=last_value)
        self._cell.troubles += recording.troubles
        with heeding_signals(Exception):
            scores, findings = self._seen(recording.records, settings)
            scores = self._named() or scores
        if not self._cell.troubles:
            self._check(scores)
        return SweepRun(settings, seed, scores, findings, tuple(map(self._placed, warned)))

    def _placed(self, warning: warnings.WarningMessage) -> str:
        """Return a warning as its class and its place. Its text may quote the user's rows."""
        in_cell = warning.filename == self._program.filename
        place = f"on line {warning.lineno}" if in_cell else f"in {Path(warning.filename).name}"
        return f"{warning.category.__name__} {place}"

    def _check(self, scores: tuple[RunScore, ...]) -> None:
        if not scores:
            raise UsageError(
                "No test score was seen in the run. Score a model in the cell, or name the "
                "variables that hold its results: --test test_mse --train train_mse."
            )
        seen = [score.metric for score in scores]
        if self._metric and self._metric.name not in seen:
            raise UsageError(
                f"The cell computes no {self._metric.name}. Add it, or use --metric {seen[0]}."
            )

    def _seen(
        self, records: Sequence[Record], settings: tuple[Setting, ...]
    ) -> tuple[tuple[RunScore, ...], tuple[Finding, ...]]:
        with quietly(self._cell.troubles, interruptible=True):
            if records:
                report, own = self._watcher.history.scores(records, settings)
                scores = tuple(
                    RunScore(
                        e.model,
                        e.metric,
                        e.value,
                        e.train_value,
                        e.higher_is_better,
                        self._kept(record),
                    )
                    for e, record in zip(report.evaluations, own, strict=True)
                    if e.kind != "train"
                )
                return scores, report.findings
        return (), ()

    def _kept(self, record: Record) -> RunRows:
        rows = rows_of(record)
        self._room -= rows.size
        return rows if self._room >= 0 else rows.light()

    def _named(self) -> tuple[RunScore, ...]:
        tests, trains, metric = self._experiment.test, self._experiment.train, self._metric
        return tuple(
            RunScore(
                model=test,
                metric=metric.name if metric else "score",
                test=self._number(test),
                train=self._number(trains[place]) if trains else None,
                higher_is_better=metric.higher_is_better if metric else None,
            )
            for place, test in enumerate(tests)
        )

    def _number(self, expression: str) -> float:
        value = evaluate(expression, self._namespace)
        try:
            return float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            raise UsageError(
                f"{quote(expression)} must be one number after each run; got "
                f"{type(value).__name__}. Name the score itself, or its mean."
            ) from None

    @contextmanager
    def _kept_seeds(self) -> Iterator[None]:
        name, namespace = self._experiment.seed, self._namespace
        before = {name: namespace[name]} if name in namespace else {}
        try:
            with kept_random_state():
                yield
        finally:
            # Later cells may rely on a seed that this cell defines.
            if name not in self._program.assigns:
                namespace.pop(name, None)
            namespace.update(before)


@contextmanager
def _hidden_output() -> Iterator[list[warnings.WarningMessage]]:
    """Hide what a run prints and draws, and collect its warnings."""

    def figures() -> set[int]:
        pyplot = sys.modules.get("matplotlib.pyplot")
        return set(pyplot.get_fignums()) if pyplot else set()

    before = figures()
    try:
        with capture_output(), warnings.catch_warnings(record=True) as warned:
            yield warned
    finally:
        for number in figures() - before:
            sys.modules["matplotlib.pyplot"].close(number)
