"""What ``--curve``, ``--diagnose`` and ``--random-labels`` add to a cell's card."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

import erm_magic as erm
from erm_magic.capture import Subject
from erm_magic.core.diagnosis.curves import was_interrupted
from erm_magic.core.errors import InputError
from erm_magic.core.findings import is_invalid
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report
from erm_magic.notebook.experiment import Experiment

_FOLDS = 5
_ANSWERS = {"groups": "non-iid-groups", "time": "non-iid-time"}
_COPIES = "overlap", "note"
_VOIDED = Finding(
    "no-diagnosis",
    "note",
    "Nothing was refitted, since advice from these rows would share their fault. Mend that first.",
)


def add_refits(
    report: Report | None, subject: Subject | None, experiment: Experiment, *, delta: float
) -> Iterator[Report]:
    """Yield the report as each result of refitting clones of the cell's model is added."""
    if subject is None:
        raise InputError(
            "No scikit-learn model was fitted in this cell, so there is nothing to refit. "
            "Move the fit into it, or call erm_magic.diagnose(model, X, y)."
        )
    fit = subject.model, subject.X_train, subject.y_train
    metric = experiment.metric or subject.metric
    limits: dict[str, Any] = {"n_jobs": experiment.n_jobs, "time_budget": experiment.time_budget}
    limits = {name: value for name, value in limits.items() if value is not None}
    report = report or Report()
    scores = [e for e in report.evaluations if e.kind != "train"]
    voided = is_invalid(report.findings) and not (scores and scores[-1].interval)
    rows = {"groups": subject.groups, "cv": _forward(subject), **limits}
    if voided and (experiment.diagnose or experiment.curve):
        yield (report := _merge(report, Report(findings=(_VOIDED,))))
    if experiment.diagnose and not voided:
        diagnosis = erm.diagnose(*fit, metric=metric, **rows)
        yield (report := _merge(report, _unsaid(diagnosis, report, subject)))
    if experiment.curve and not voided and not was_interrupted(report.findings):
        yield (report := _merge(report, erm.learning_curve(*fit, scoring=metric, **rows)))
    if experiment.random_labels and not was_interrupted(report.findings):
        if subject.X_test is None:
            raise InputError("--random-labels needs test rows. Score the model in this cell.")
        test = subject.X_test, subject.y_test
        limits |= {"groups_train": subject.groups, "groups_test": subject.groups_test}
        both = erm.random_labels(*fit, *test, metric=metric, delta=delta, **limits)
        # Stopped before the shuffled labels were fitted, it has no row to add.
        added = _new_rows(both.evaluations, report) if len(both.evaluations) == 2 else ()
        said = {(f.code, f.severity) for f in report.findings if f.severity == "invalid"}
        news = tuple(f for f in both.findings if (f.code, f.severity) not in said)
        yield _merge(report, replace(both, evaluations=added, findings=news))


def _forward(subject: Subject) -> list[tuple[Any, Any]] | None:
    """Return folds that test later rows than they train on, if only a time is declared."""
    if subject.times is None or subject.groups is not None:
        return None
    moments, ranks = np.unique(subject.times, return_inverse=True)
    if len(moments) < 3:
        return None
    folds = TimeSeriesSplit(min(_FOLDS, len(moments) - 1)).split(moments)
    order = np.argsort(ranks, kind="stable")
    return [(np.flatnonzero(ranks <= a[-1]), order[np.isin(ranks[order], b)]) for a, b in folds]


def _unsaid(diagnosis: Report, report: Report, subject: Subject) -> Report:
    """Drop the questions that the cell's card has asked, or that the user has answered."""
    said = {f.code for f in report.findings} | {_ANSWERS[kind] for kind in subject.settled}
    said |= {"overlap"} if "groups" in subject.settled else set()
    asked = {"target-leak", "preprocessing-leak", "overlap", *_ANSWERS.values()} & said
    kept = (
        f
        for f in diagnosis.findings
        if f.code not in asked or f.severity == "invalid" or (f.code, f.severity) == _COPIES
    )
    return replace(diagnosis, findings=tuple(kept))


def _new_rows(rows: tuple[Evaluation, ...], report: Report) -> tuple[Evaluation, ...]:
    """Prefer the cell's own row for the real labels: it knows of leaks and of other candidates."""
    real, shuffled = rows
    own = next(
        (e for e in report.evaluations if (e.kind, e.metric) == (real.kind, real.metric)), None
    )
    if own is not None:
        # The shuffled fit is no candidate, so it shares a table only with a model that is alone.
        rows = (replace(shuffled, test_set=own.test_set if own.candidates == 1 else -1),)
    if is_invalid(report.findings):
        return tuple(replace(row, interval=None, bound=None) for row in rows)
    if own is not None and own.interval and own.interval.guarantee == "approximate":
        return tuple(map(_approximate, rows))
    return rows


def _approximate(row: Evaluation) -> Evaluation:
    interval = row.interval and replace(row.interval, guarantee="approximate")
    bound = row.bound and replace(row.bound, guarantee="approximate")
    return replace(row, interval=interval, bound=bound)


def _merge(first: Report, second: Report) -> Report:
    parts = {name: getattr(second, name) for name in second.parts}
    parts["evaluations"] = first.evaluations + second.evaluations
    parts["findings"] = tuple(dict.fromkeys(first.findings + second.findings))
    return replace(first, **parts)
