"""Refit a model over a grid of splits, sizes and settings, by shortcut where one is exact."""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows, take_rows
from erm_magic.core.refit import linear
from erm_magic.core.refit.job import (
    Answers,
    Job,
    Outcome,
    Rows,
    Sample,
    Split,
    configured,
    params_for,
)
from erm_magic.core.refit.runner import Runner, in_main_thread
from erm_magic.core.refit.shortcuts import LINEAR, find_shortcut, split_pipeline

MOST_REFITS = 100_000
_BATCH_CELLS = 20_000_000
_LONGEST_ERROR = 200

Cell = tuple[tuple[int, int, int], Outcome]


@dataclass(frozen=True, eq=False)
class _Task:
    """A block of the grid. One that is not ``whole`` loses little by dividing its settings."""

    splits: dict[int, Split]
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


def refit(job: Job, splits: Sequence[Split], runner: Runner) -> NDArray[np.object_]:
    """Return an `Outcome` by split, size and setting; None where the runner stopped first.

    The model and the data are never changed. A refit that raises is an outcome like any other.
    ``job.sizes`` must increase.
    """
    shape = len(splits), len(job.sizes), len(job.settings)
    check_refits(shape[0] * shape[1] * shape[2])
    try:
        model = clone(job.model)
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"{type(job.model).__name__} cannot be cloned, so it cannot be refitted. Pass an "
            "estimator object whose get_params returns its constructor's arguments."
        ) from error
    job = replace(job, model=model, X=job.X.tocsr() if sparse.issparse(job.X) else job.X)
    outcomes = np.full(shape, None, object)
    if _exact(job) and LINEAR.fits(model) and find_shortcut(model, job.settings):
        for place, outcome in runner.run(_solve, job, _batches(job, splits), here=True):
            outcomes[place] = outcome
    for place, outcome in runner.run(_work, job, _tasks(job, splits, outcomes)):
        outcomes[place] = outcome
    return outcomes


def check_refits(count: int) -> None:
    """Refuse a request that would never end."""
    if count > MOST_REFITS:
        raise InputError(
            f"This asks for {count:,} refits, and the limit is {MOST_REFITS:,}. "
            "Use fewer splits, rounds or values."
        )


def _exact(job: Job) -> bool:
    return job.reader.method is not None and not job.params


def _batches(job: Job, splits: Sequence[Split]) -> list[_Task]:
    """Return as few tasks as memory allows, for the one shortcut that spans splits."""
    width = np.shape(job.X)[-1]
    step = max(1, _BATCH_CELLS // (count_rows(job.X) * (1 + width // 8) + width**2))
    grid = range(len(job.sizes)), range(len(job.settings))
    starts = range(0, len(splits), step)
    return [_Task(dict(enumerate(splits[i : i + step], i)), *grid, cost=1) for i in starts]


def _tasks(job: Job, splits: Sequence[Split], outcomes: NDArray[np.object_]) -> list[_Task]:
    """Return tasks for the unanswered cells, split by split and the largest size first."""
    missing = ~outcomes.astype(bool)
    if not missing.any():
        return []
    prefix, rest, settings = split_pipeline(job.model, job.settings)
    whole = _exact(job) and find_shortcut(rest, settings) is not None
    tasks = []
    for i, split in enumerate(splits):
        for k in reversed(range(len(job.sizes))):
            left, rows = np.flatnonzero(missing[i, k]).tolist(), len(split.train[: job.sizes[k]])
            groups = [left] if whole or prefix is not None else [[j] for j in left]
            tasks += [_Task({i: split}, [k], g, (rows + 1) * len(g), whole) for g in groups if g]
    return tasks


def _solve(job: Job, task: _Task) -> list[Cell]:
    places, splits = list(task.splits), list(task.splits.values())
    cells: list[Cell] = []
    # Whatever a shortcut trips over, plain refitting meets again and reports.
    with suppress(Exception):
        for i, k, answers in linear.many_samples(job, splits):
            found = _read(job, job.scored(splits[i], job.sizes[k]), answers, None)
            cells += [((places[i], k, j), outcome) for j, outcome in found.items()]
    return cells


def _work(job: Job, task: _Task) -> list[Cell]:
    ((i, split),), (k,) = task.splits.items(), task.sizes
    job = replace(job, settings=[job.settings[j] for j in task.settings])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcomes = list(_outcomes(job, split, job.sizes[k], caught))
        except Exception as error:
            outcomes = [_failure(error)] * len(job.settings)
    return [((i, k, j), outcome) for j, outcome in zip(task.settings, outcomes, strict=True)]


def _outcomes(job: Job, split: Split, size: int | None, caught: list[Any]) -> Iterator[Outcome]:
    """Yield the outcome of each setting on one training set."""
    train, scored = split.train[:size], job.scored(split, size)
    model, settings = _seeded(job.model, split.seed), job.settings
    y = None if job.y is None else job.y[train]
    sample = Sample(_take(job, train, train), y, [_take(job, rows, train) for rows in scored])
    answered: dict[int, Outcome] = {}
    _seed_globals(split.seed)
    if _exact(job):
        prefix, model, settings = split_pipeline(model, settings)
        if prefix is not None:
            prefix = clone(prefix)
            X = prefix.fit_transform(sample.X, y)
            # Step by step: a pipeline that ends in a stateless step can take itself for unfitted.
            parts = sample.scored
            for step in (step for _, step in prefix.steps if step not in (None, "passthrough")):
                parts = [step.transform(part) for part in parts]
            sample = Sample(X, y, parts)
        with suppress(Exception):
            shortcut = find_shortcut(model, settings)
            if shortcut and (answers := shortcut(model, sample, settings, str(job.reader.method))):
                answered = _read(job, scored, answers, None if y is None else np.unique(y))
    for j, setting in enumerate(settings):
        if j in answered:
            yield answered[j]
            continue
        # An estimator may work in place, and must not spoil the sample for the next.
        own = deepcopy(sample) if j < len(settings) - 1 else sample
        caught.clear()
        _seed_globals(split.seed + 1)
        try:
            yield _plain(
                job, _seeded(configured(model, setting), split.seed), own, train, scored, caught
            )
        except Exception as error:
            yield _failure(error)


def _plain(
    job: Job, model: Any, sample: Sample, train: Rows, scored: list[Rows], caught: list[Any]
) -> Outcome:
    model.fit(sample.X, sample.y, **params_for(job.params, train, count_rows(job.X)))
    # scikit-learn's networks swallow an interrupt, and keep the half-trained model.
    if any("interrupted by user" in str(warning.message) for warning in caught):
        raise KeyboardInterrupt
    if job.reader.method is None:
        truths = [None if job.y is None else job.y[rows] for rows in scored]
        return Outcome(*map(job.reader.reduce, [model] * 2, sample.scored, truths))
    outputs = [np.asarray(getattr(model, job.reader.method)(part))[None] for part in sample.scored]
    outcome = _read(job, scored, ([0], outputs), getattr(model, "classes_", None))[0]
    warned = any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    return outcome._replace(exhausted=warned or _used_all_steps(model))


def _read(job: Job, scored: list[Rows], answers: Answers, classes: Any) -> dict[int, Outcome]:
    settings, outputs = answers
    results = [
        job.reader.reduce(None if job.y is None else job.y[rows], stack, classes)
        for rows, stack in zip(scored, outputs, strict=True)
    ]
    return dict(zip(settings, map(Outcome, *results), strict=True))


def _take(job: Job, rows: Rows, train: Rows) -> Any:
    """Return rows of X; of a precomputed kernel, only their columns for the training rows."""
    X = job.X
    taken = X[rows] if type(X) is np.ndarray else take_rows(X, rows)
    square = np.ndim(X) == 2 and X.shape[0] == X.shape[1] if hasattr(X, "shape") else False
    return taken[:, train] if square and get_tags(job.model).input_tags.pairwise else taken


def _seeded(model: Any, seed: int) -> Any:
    """Return the model, or a copy of it in which nothing is left unseeded."""
    params = model.get_params()
    unseeded = [name for name in params if name.endswith("random_state") and params[name] is None]
    return configured(model, dict.fromkeys(unseeded, seed)) if unseeded else model


def _seed_globals(seed: int) -> None:
    if in_main_thread():
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002


def _used_all_steps(model: Any) -> bool:
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    steps, budget = getattr(last, "n_iter_", None), getattr(last, "max_iter", None)
    return steps is not None and budget is not None and bool(0 < budget <= np.max(steps))


def _failure(error: Exception) -> Outcome:
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return Outcome(error=text if len(text) <= _LONGEST_ERROR else text[:_LONGEST_ERROR] + "…")
