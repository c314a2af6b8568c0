"""Run tasks here or on joblib's workers, with progress, a time budget and interrupts."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from multiprocessing import active_children
from numbers import Integral, Real
from pickle import PicklingError
from typing import Any, Literal, Protocol, Self

from joblib import effective_n_jobs
from joblib.parallel import LokyBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from erm_magic.core.errors import InputError, got
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.refit.job import RefitJob
from erm_magic.core.refit.progress import progress_bar
from erm_magic.core.refit.sending import as_they_finish, imported, keyed, sent_once
from erm_magic.core.signals import heeding_signals, in_main_thread, raise_swallowed

Progress = bool | Callable[[int, int], object]
Stop = Literal["interrupt", "time budget"]

# Seconds that it takes to start the workers, and the least work worth handing to live ones.
_START_COST = 1.2
_WORTH_SENDING = 0.06
# Past a megabyte, joblib passes the data through a file, which takes more work to repay.
_LARGE_CELLS, _WORTH_SENDING_LARGE = 125_000, 0.5
_SHORTEST_BATCH = 0.015
_QUIET_SECONDS = 1.5
_ATTEMPTS = 3


class Task(Protocol):
    """Some refits, which report back as a list of cells."""

    @property
    def count(self) -> int:
        """The number of refits."""

    @property
    def cost(self) -> float:
        """The work, in any unit."""

    def divided(self, parts: int) -> Sequence[Self]:
        """Return the same refits as about ``parts`` tasks, if that wastes little."""


class _Pool:
    """The work done without joblib's workers. It decides where a task runs, never its result."""

    forgone = 0.0

    @classmethod
    def pays(cls, seconds: float, job: RefitJob) -> bool:
        """Say whether to share out work: when it, with what has gone unshared, repays a start."""
        large = math.prod(getattr(job.X, "shape", ())) > _LARGE_CELLS
        if seconds < (_WORTH_SENDING_LARGE if large else _WORTH_SENDING):
            return False
        saved = (seconds + cls.forgone) * (1 - 1 / effective_n_jobs(-1))
        return cls.is_alive() or saved > _START_COST

    @staticmethod
    def is_alive() -> bool:
        """Say whether workers have been started."""
        return any(child.name.startswith("Loky") for child in active_children())


class Runner:
    """Where and for how long refits run. The clock starts when it is made.

    Parameters
    ----------
    n_jobs : int, optional
        Workers, as in joblib. By default an enclosing ``joblib.parallel_config`` decides; without
        one, all cores are used once the first refits show that it pays.
    time_budget : float, optional
        Seconds after which no more refits start.
    progress : bool or callable
        Show a bar for long work, or call ``progress(done, total)``.
    cancel : threading.Event, optional
        Acts as an interrupt once set.
    """

    def __init__(
        self,
        *,
        n_jobs: int | None = None,
        time_budget: float | None = None,
        progress: Progress = False,
        cancel: threading.Event | None = None,
    ) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise InputError(
                f"n_jobs must be a whole number but 0; got {got(n_jobs)}. -1 is all cores."
            )
        if time_budget is not None and not (isinstance(time_budget, Real) and time_budget > 0):
            raise InputError(
                f"time_budget must be seconds above 0; got {got(time_budget)}. Try 30."
            )
        self.stopped: Stop | None = None
        self.done = self.total = 0
        self._n_jobs, self._progress, self._cancel = n_jobs, progress, cancel
        self._start = time.time()
        self._deadline = self._start + (time_budget or math.inf)
        self._bar: Any = None
        self._starting: Iterator[None] = iter(())
        # By type of model: seconds per unit of cost, and those that the workers cannot run.
        self._rates: dict[type, float] = {}
        self._local: set[type] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._await_workers()
        if self._bar is not None:
            self._bar.close()

    def warm_up(self) -> None:
        """Start the local workers now, for work that will need them, and go on meanwhile."""
        backend, configured = get_active_backend()
        workers = effective_n_jobs(self._n_jobs or configured or -1)
        if isinstance(backend, LokyBackend) and workers > 1 and not _Pool.is_alive():
            calls = (delayed(imported)() for _ in range(workers))
            self._starting = Parallel(workers, return_as="generator", batch_size=1)(calls)

    def _await_workers(self) -> None:
        with suppress(BrokenExecutor):  # The refits meet that again, and know what to do.
            list(self._starting)

    @property
    def seconds(self) -> float:
        """The time since it was made."""
        return time.time() - self._start

    def run(
        self,
        work: Callable[[Any, Any], list[Any]],
        job: Any,
        tasks: Sequence[Task],
        *,
        here: bool = False,
    ) -> list[Any]:
        """Return the cells of ``work(job, task)`` for every task that finished, in any order.

        ``here`` keeps the work in this process.
        """
        if not tasks:
            return []
        self.total = max(self.total, self.done + sum(task.count for task in tasks))
        cells: list[Any] = []
        try:
            results = self._results(work, job, list(tasks), here)
            with _undisturbed(), heeding_signals(), closing(results):
                for finished in results:
                    # A task that caught a signal's exception holds a half-trained or failed fit.
                    raise_swallowed()
                    cells += finished
                    self._advance(len(finished))
        except KeyboardInterrupt:
            if not self.done:
                raise
            self.stopped = "interrupt"
        return cells

    def _results(self, work: Any, job: RefitJob, tasks: list[Task], here: bool) -> Any:
        backend, configured = get_active_backend()
        n_jobs, local = self._n_jobs or configured, isinstance(backend, LokyBackend)
        if here or n_jobs == 1 or (local and effective_n_jobs(n_jobs or -1) == 1):
            yield from (work(job, task) for task in takewhile(self._going, tasks))
        elif local and n_jobs is None:
            yield from self._share_if_it_pays(work, job, tasks)
        else:
            yield from self._share(work, job, tasks, n_jobs)

    def _share_if_it_pays(self, work: Any, job: RefitJob, tasks: list[Task]) -> Iterator[Any]:
        """Run tasks here, the cheapest first, until their pace shows that workers would pay."""
        kind = type(job.model)
        if kind not in self._rates:
            tasks.insert(0, tasks.pop(min(range(len(tasks)), key=lambda i: tasks[i].cost)))
        while tasks and self._going():
            left = self._rates.get(kind, 0) * sum(task.cost for task in tasks)
            if kind not in self._local and len(tasks) > 1 and _Pool.pays(left, job):
                try:
                    yield from self._share(work, job, tasks, -1, seconds=left)
                except InputError:
                    self._local.add(kind)
                continue
            task, start = tasks.pop(0), time.perf_counter()
            cells, seconds = work(job, task), time.perf_counter() - start
            self._rates[kind] = seconds / task.cost
            _Pool.forgone += seconds
            yield cells

    def _share(
        self, work: Any, job: RefitJob, tasks: list[Task], n_jobs: Any, seconds: float | None = None
    ) -> Iterator[Any]:
        """Run tasks on workers and take them off the list; those of a lost worker run again."""
        self._await_workers()
        if len(tasks) < 8 * (workers := effective_n_jobs(n_jobs)):
            tasks[:] = [part for task in tasks for part in task.divided(workers)]
        # A batch must be long enough to repay its posting, and short enough to share out evenly.
        batch = (
            "auto"
            if seconds is None
            else math.ceil(min(_SHORTEST_BATCH / seconds, 0.25 / workers) * len(tasks))
        )
        left, sent = dict(enumerate(tasks)), sent_once(job)
        for _ in range(_ATTEMPTS):
            # Tasks wait in a queue, so each carries the deadline. The very first has none.
            feed = (
                delayed(keyed)(
                    work, sent, key, task, self._deadline if key or self.done else math.inf
                )
                for key, task in takewhile(self._going, list(left.items()))
            )
            try:
                for key, cells in as_they_finish(feed, n_jobs, batch):
                    if not cells:
                        self.stopped = "time budget"
                    tasks.remove(left.pop(key))
                    yield cells
            except (PicklingError, BrokenExecutor) as error:
                trouble = error
            else:
                _Pool.forgone = 0.0
                return
        raise InputError(
            f"The workers could not refit this model ({type(trouble).__name__}). Pass n_jobs=1."
        ) from trouble

    def _going(self, _: object = None) -> bool:
        if self._cancel is not None and self._cancel.is_set():
            self.stopped = "interrupt"
        elif self.done and not self.stopped and time.time() > self._deadline:
            self.stopped = "time budget"
        return self.stopped is None

    def _advance(self, count: int) -> None:
        self.done += count
        if callable(self._progress):
            self._progress(self.done, self.total)
        elif self._progress and self.seconds > _QUIET_SECONDS:
            if self._bar is None:
                self._bar = progress_bar("Refitting", "fit", initial=self.done, total=self.total)
            self._bar.total = self.total
            self._bar.update(self.done - self._bar.n)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep the user's random state and hide warnings, unless the user's code runs beside ours."""
    if in_main_thread():
        with kept_random_state(), warnings.catch_warnings(action="ignore"):
            yield
    else:
        yield
