"""Refit a model over a grid of splits, sizes and settings, by shortcut where one is exact."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context

from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows
from erm_magic.core.refit import linear, squares
from erm_magic.core.refit.fitting import read, refit_sample
from erm_magic.core.refit.job import GridIndex, RefitJob, RefitOutcome, SeededSplit, configured
from erm_magic.core.refit.runner import Runner
from erm_magic.core.refit.shortcuts import as_linear, find_shortcut, split_pipeline

MOST_REFITS = 100_000
_BATCH_CELLS = 20_000_000

PlacedOutcome = tuple[GridIndex, RefitOutcome]


@dataclass(frozen=True, eq=False)
class _GridBlock:
    """A block of the grid. One that is not ``whole`` loses little by dividing its settings."""

    splits: dict[int, SeededSplit]
    sizes: Sequence[int]
    settings: Sequence[int]
    cost: float
    whole: bool = True

    @property
    def count(self) -> int:
        return len(self.splits) * len(self.sizes) * len(self.settings)

    def divided(self, parts: int) -> Sequence[Self]:
        parts = 1 if self.whole else min(parts, len(self.settings))
        return [replace(self, settings=self.settings[i::parts]) for i in range(parts)]


def refit(job: RefitJob, splits: Sequence[SeededSplit], runner: Runner) -> NDArray[np.object_]:
    """Return a `RefitOutcome` by split, size and setting; None where the runner stopped first.

    The model and the data are never changed. A refit that raises is an outcome like any other.
    ``job.sizes`` must increase.
    """
    shape = len(splits), len(job.sizes), len(job.settings)
    if (count := math.prod(shape)) > MOST_REFITS:
        raise InputError(
            f"This asks for {count:,} refits, and the limit is {MOST_REFITS:,}. "
            "Use fewer splits, rounds or values."
        )
    model = configured(job.model, {})
    job = replace(job, model=model, X=job.X.tocsr() if sparse.issparse(job.X) else job.X)
    outcomes = np.full(shape, None, object)
    if found := as_linear(job):
        solve = partial(_solve, found[1])
        for place, outcome in runner.run(solve, found[0], _batches(job, splits), here=True):
            outcomes[place] = outcome
    for place, outcome in runner.run(_work, job, _tasks(job, splits, outcomes)):
        outcomes[place] = outcome
    return outcomes


def _batches(job: RefitJob, splits: Sequence[SeededSplit]) -> list[_GridBlock]:
    """Return as few tasks as memory allows, for the one shortcut that spans splits."""
    width = math.prod(getattr(job.X, "shape", ())[1:])
    step = max(1, _BATCH_CELLS // (count_rows(job.X) * (1 + width // 8) + width**2))
    grid = range(len(job.sizes)), range(len(job.settings))
    starts = range(0, len(splits), step)
    return [_GridBlock(dict(enumerate(splits[i : i + step], i)), *grid, cost=1) for i in starts]


def _tasks(
    job: RefitJob, splits: Sequence[SeededSplit], outcomes: NDArray[np.object_]
) -> list[_GridBlock]:
    """Return tasks for the unanswered cells, split by split and the largest size first."""
    missing = ~outcomes.astype(bool)
    if not missing.any():
        return []
    prefix, rest, settings = split_pipeline(job.model, job.settings)
    whole = job.shortens and find_shortcut(rest, settings) is not None
    tasks = []
    for i, split in enumerate(splits):
        for k in reversed(range(len(job.sizes))):
            left, rows = np.flatnonzero(missing[i, k]).tolist(), len(split.train[: job.sizes[k]])
            groups = [left] if whole or prefix is not None else [[j] for j in left]
            tasks += [
                _GridBlock({i: split}, [k], g, (rows + 1) * len(g), whole) for g in groups if g
            ]
    return tasks


def _solve(scaler: Any, job: RefitJob, task: _GridBlock) -> list[PlacedOutcome]:
    first, splits = min(task.splits), list(task.splits.values())
    cells: list[PlacedOutcome] = []
    # Whatever a shortcut trips over, plain refitting meets again and reports.
    with suppress(Exception):
        if job.reader.from_squares and job.on_train:
            cells = [((first + i, k, j), o) for (i, k, j), o in squares.scores(job, splits, scaler)]
            if len(cells) == task.count:
                return cells
            cells = []
        for places, answers in linear.many_samples(job, splits, scaler):
            if places:
                scored = job.scored(splits[places[0][0]], job.sizes[places[0][1]])
                found = read(job, scored, answers, None).values()
                cells += zip(((first + i, k, j) for i, k, j in places), found, strict=True)
    return cells


def _work(job: RefitJob, task: _GridBlock) -> list[PlacedOutcome]:
    ((i, split),), (k,) = task.splits.items(), task.sizes
    own = replace(job, settings=[job.settings[j] for j in task.settings])
    vetted = job.vetted.issuperset(task.settings)
    with config_context(skip_parameter_validation=vetted):
        outcomes = dict(zip(task.settings, refit_sample(own, split, job.sizes[k]), strict=True))
    if task.count == 1 and not vetted and not outcomes[task.settings[0]].error:
        # A search succeeds though it has dropped invalid candidates, and must keep dropping them.
        names = configured(own.model, own.settings[0]).get_params()
        if not any(name.endswith("error_score") for name in names):
            job.vetted.update(task.settings)
    return [((i, k, j), outcome) for j, outcome in outcomes.items()]
