"""Refit on one training set: a pipeline's first steps once, then a shortcut or plain fits."""

import random
import re
from collections.abc import Sequence
from contextlib import suppress
from traceback import walk_tb
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows, take_rows
from erm_magic.core.records.learners import last_step
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit.job import (
    Answers,
    Overrides,
    RefitJob,
    RefitOutcome,
    SeededSplit,
    TrainingSet,
    configured,
    params_for,
)
from erm_magic.core.refit.quiet import caught_warnings
from erm_magic.core.refit.shortcuts import find_shortcut, split_pipeline
from erm_magic.core.signals import in_main_thread, raise_swallowed


def refit_sample(job: RefitJob, split: SeededSplit, size: int | None) -> list[RefitOutcome]:
    """Return the outcome of each of the job's settings. No warning or error escapes."""
    try:
        sample = training_set(job, split, size)
    except Exception as error:
        return [failure(error)] * len(job.settings)
    return refit_on(job, sample, split, size)


def training_set(job: RefitJob, split: SeededSplit, size: int | None) -> TrainingSet:
    """Return copies of a split's rows, which an estimator may change."""
    train = split.train[:size]
    parts = [_inputs(job, rows, train) for rows in job.scored(split, size)]
    return TrainingSet(_inputs(job, train, train), _targets(job, train), parts)


def transformed(prefix: Any, sample: TrainingSet, seed: int) -> TrainingSet:
    """Return the sample as a copy of a pipeline's first steps hands it on."""
    prefix = _seeded(prefix, {}, seed)
    X, parts = prefix.fit_transform(sample.X, sample.y), sample.scored
    # Step by step, since a pipeline that ends in a stateless step can take itself for unfitted.
    for _, step in prefix.steps:
        if step not in (None, "passthrough"):
            parts = [step.transform(part) for part in parts]
    return TrainingSet(X, sample.y, parts)


def refit_on(
    job: RefitJob, sample: TrainingSet, split: SeededSplit, size: int | None
) -> list[RefitOutcome]:
    """Return each setting's outcome on a split's sample. Steps that none touches are shared."""
    train, scored = split.train[:size], job.scored(split, size)
    prefix, model, settings = split_pipeline(job.model, job.settings)
    with caught_warnings() as caught:
        try:
            if prefix is None or not job.shortens:
                model, settings = job.model, job.settings
            else:
                sample = transformed(prefix, sample, split.seed)
        except Exception as error:
            return [failure(error)] * len(job.settings)
        outcomes = _by_shortcut(job, model, sample, settings, scored, split.seed)
        left = [j for j in range(len(settings)) if j not in outcomes]
        for j in left:
            raise_swallowed()
            caught.clear()
            try:
                # An estimator may work in place, and must not spoil the sample for the next.
                own = sample if j == left[-1] else sample.copy()
                fitted = _seeded(model, settings[j], split.seed)
                fitted.fit(own.X, own.y, **params_for(job.params, train, count_rows(job.X)))
                outcomes[j] = _outcome(job, fitted, own, scored, caught)
            except Exception as error:
                outcomes[j] = failure(error)
    return [outcomes[j] for j in range(len(settings))]


def read(
    job: RefitJob, scored: list[Positions], answers: Answers, classes: Any
) -> dict[int, RefitOutcome]:
    """Return the outcomes of stacked outputs, by setting."""
    settings, outputs = answers
    results = [
        job.reader.reduce(_targets(job, rows), stack, classes)
        for rows, stack in zip(scored, outputs, strict=True)
    ]
    return dict(zip(settings, map(RefitOutcome, *results), strict=True))


def _by_shortcut(
    job: RefitJob,
    model: Any,
    sample: TrainingSet,
    settings: Sequence[Overrides],
    scored: list[Positions],
    seed: int,
) -> dict[int, RefitOutcome]:
    if job.shortens and (shortcut := find_shortcut(model, settings)):
        # Whatever a shortcut trips over, plain refitting meets again and reports.
        with suppress(Exception):
            if answers := shortcut(
                _seeded(model, {}, seed), sample, settings, str(job.reader.method)
            ):
                classes = np.unique(sample.y) if is_classifier(model) else None
                return read(job, scored, answers, classes)
    return {}


def _outcome(
    job: RefitJob, fitted: Any, sample: TrainingSet, scored: list[Positions], caught: list[Any]
) -> RefitOutcome:
    raise_swallowed(caught)
    if job.reader.method is None:
        pairs = zip(sample.scored, scored, strict=True)
        outcome = RefitOutcome(
            *(job.reader.reduce(fitted, X, _targets(job, rows)) for X, rows in pairs)
        )
    else:
        outputs = [np.asarray(getattr(fitted, job.reader.method)(X))[None] for X in sample.scored]
        if any(stack.dtype.kind == "f" and np.isnan(stack).any() for stack in outputs):
            return RefitOutcome(error="it predicted NaN")
        outcome = read(job, scored, ([0], outputs), getattr(fitted, "classes_", None))[0]
    last = last_step(fitted)
    steps, budget = getattr(last, "n_iter_", None), getattr(last, "max_iter", None)
    return outcome._replace(
        exhausted=bool(steps is not None and budget and 0 < budget <= np.max(steps)),
        warned=any(issubclass(warning.category, ConvergenceWarning) for warning in caught),
    )


def _inputs(job: RefitJob, rows: Positions, train: Positions) -> Any:
    """Return rows of X; of a precomputed kernel, only their columns for the training rows."""
    taken = job.scratch.take(job.X, rows) if type(job.X) is np.ndarray else take_rows(job.X, rows)
    shape = getattr(job.X, "shape", ())
    square = shape[:1] == shape[1:] != () and hasattr(job.model, "__sklearn_tags__")
    return taken[:, train] if square and get_tags(job.model).input_tags.pairwise else taken


def _targets(job: RefitJob, rows: Positions) -> Any:
    return None if job.y is None else job.y.take(rows, axis=0)


def _seeded(model: Any, setting: Overrides, seed: int) -> Any:
    """Return a copy with the setting applied, and seed whatever the user left unseeded."""
    copy = configured(model, setting)
    params = copy.get_params()
    if unseeded := [k for k in params if k.endswith("random_state") and params[k] is None]:
        copy.set_params(**dict.fromkeys(unseeded, seed))
    if in_main_thread():
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
    return copy


def failure(error: Exception) -> RefitOutcome:
    """Return an error as its class and its place. Its text may quote the user's rows."""
    # Reading the locals of the frame that caught the error would tie it in a cycle, with its rows.
    frames = [frame for frame, _ in walk_tb(error.__traceback__)][1:]
    selves = [frame.f_locals.get("self") for frame in frames if "self" in frame.f_code.co_varnames]
    if estimators := [self for self in selves if hasattr(type(self), "get_params")]:
        # Of scikit-learn's refusal of a parameter, the parameter's name is safe to keep.
        refused = re.match(r"The '(\w+)' parameter of", str(error))
        named = f"'s {refused[1]}" if refused and hasattr(estimators[-1], refused[1]) else ""
        return RefitOutcome(
            error=f"{type(error).__name__} in {type(estimators[-1]).__name__}{named}"
        )
    cause = (isinstance(error, InputError) and error.__cause__) or error
    return RefitOutcome(error=f"{type(cause).__name__} in reading the rows or the predictions")
