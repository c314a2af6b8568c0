"""Refit several models on the same splits. Those that begin with the same steps share them."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

from threadpoolctl import ThreadpoolController

from erm_magic.core.refit.fitting import failure, refit_on, training_set, transformed
from erm_magic.core.refit.job import Overrides, Reader, RefitJob, RefitOutcome, SeededSplit
from erm_magic.core.refit.quiet import caught_warnings
from erm_magic.core.refit.runner import Runner

# Enough tasks to keep two or four workers evenly busy. Each fits the shared steps again.
_TASKS = 6
thread_pools = cache(ThreadpoolController)


class Rival(NamedTuple):
    """A model as its first steps (or None) and the rest, with the settings of the rest to try.

    ``one_thread`` keeps its fits from OpenMP, which is slower on small data and hangs after a fork.
    """

    front: Any
    rest: Any
    settings: Sequence[Overrides]
    reader: Reader
    one_thread: bool = False


# A rival's key, a split's place and a setting's place.
Cell = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class _Heat:
    """Rivals with one front, on one split."""

    place: int
    split: SeededSplit
    rivals: Mapping[int, Rival]

    @property
    def count(self) -> int:
        return sum(len(rival.settings) for rival in self.rivals.values())

    @property
    def cost(self) -> float:
        return len(self.rivals) * len(self.split.train)

    def divided(self, parts: int) -> Sequence[Self]:
        return [self]


def refit_rivals(
    job: RefitJob,
    splits: Mapping[int, SeededSplit],
    due: Mapping[int, Mapping[int, Rival]],
    runner: Runner,
) -> dict[Cell, RefitOutcome]:
    """Return the outcomes of the rivals that are ``due`` on each split, on the job's data.

    Those that the runner stopped before are left out.
    """
    tasks: list[_Heat] = []
    for place, rivals in due.items():
        most = math.ceil(len(rivals) / math.ceil(_TASKS / len(due)))
        for front in dict.fromkeys(id(rival.front) for rival in rivals.values()):
            alike = [pair for pair in rivals.items() if id(pair[1].front) == front]
            parts = math.ceil(len(alike) / most)
            tasks += [_Heat(place, splits[place], dict(alike[i::parts])) for i in range(parts)]
    return dict(runner.run(_work, job, tasks))


def _work(job: RefitJob, task: _Heat) -> list[tuple[Cell, RefitOutcome]]:
    split, front = task.split, next(iter(task.rivals.values())).front
    try:
        with caught_warnings():
            sample = training_set(job, split, None)
            sample = sample if front is None else transformed(front, sample, split.seed)
    except Exception as error:
        failed = failure(error)
        keys = ((key, j) for key, rival in task.rivals.items() for j in range(len(rival.settings)))
        return [((key, task.place, j), failed) for key, j in keys]
    cells = []
    for key, rival in task.rivals.items():
        own = replace(job, model=rival.rest, settings=rival.settings, reader=rival.reader)
        limit = rival.one_thread and thread_pools().limit(limits=1, user_api="openmp")
        with limit or nullcontext():
            outcomes = refit_on(own, sample.copy(), split, None)
        cells += [((key, task.place, j), outcome) for j, outcome in enumerate(outcomes)]
    return cells
