"""Train on shuffled labels, to see how much of a training score is memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.analysis.evaluation import evaluate
from erm_magic.core.diagnosis.curves import nothing_fitted, run_findings
from erm_magic.core.diagnosis.data import read_data, stack_rows, stack_targets
from erm_magic.core.diagnosis.readers import scored_reader
from erm_magic.core.diagnosis.splits import as_splits, generators
from erm_magic.core.findings.overlap import check_overlap
from erm_magic.core.metrics import default_metric, describe, resolve_metric
from erm_magic.core.refit import Job, Progress, Runner, refit
from erm_magic.core.results.diagnosis import Skipped
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report


def random_labels(
    model: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    metric: Any = None,
    delta: float = 0.05,
    random_state: Any = 0,
    n_jobs: int | None = None,
    time_budget: float | None = None,
    progress: Progress = True,
) -> Report:
    """Refit a clone on the real training labels and another on shuffled ones, and score both.

    Shuffled labels hold nothing to learn. A model that still scores well on its training rows can
    memorize, so its training score says nothing about new rows. Both are tested on real labels.

    Parameters
    ----------
    metric, delta
        As in `bound`.
    random_state, n_jobs, time_budget, progress
        As in `learning_curve`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> report = random_labels(DecisionTreeClassifier(), X[::2], y[::2], X[1::2], y[1::2])
    >>> [(e.label, e.train_value, e.value > 0.8) for e in report.evaluations]
    [('real labels', 1.0, True), ('shuffled labels', 1.0, False)]
    """
    runner, rng = (
        Runner(n_jobs=n_jobs, time_budget=time_budget, progress=progress),
        generators(random_state)[1],
    )
    train = read_data(model, X_train, y_train, part="_train")
    test = read_data(model, X_test, y_test, part="_test")
    reader = scored_reader(
        model, default_metric(model) if metric is None else resolve_metric(metric)
    )
    X, y, n = stack_rows(train.X, test.X), stack_targets(train, test), train.n
    splits = as_splits([(np.arange(n), np.arange(n, len(y)))], rng)
    labels = {"real labels": y, "shuffled labels": np.concatenate([rng.permutation(y[:n]), y[n:]])}
    with runner:
        jobs = [Job(model, X, targets, reader, on_train=True) for targets in labels.values()]
        outcomes = np.concatenate([refit(job, splits, runner).ravel() for job in jobs])
    if (real := outcomes[0]) is None or real.error:
        raise nothing_fitted(model, [Skipped(None, real.error)] if real else [])
    overlap = check_overlap(
        train=(X_train, y_train), test=(X_test, y_test), losses=real.test.losses
    )
    evaluations: list[Evaluation] = []
    findings: list[tuple[Finding, ...]] = []
    for label, outcome in zip(labels, outcomes, strict=True):
        if outcome and not outcome.error:
            evaluation, found = evaluate(
                outcome.test,
                model=describe(model),
                train=outcome.train,
                delta=delta,
                findings=(overlap,) if overlap else (),
            )
            evaluations.append(replace(evaluation, label=label))
            findings.append(found)
    # That shuffled labels overfit and lose to a baseline is the point, not a finding.
    return Report(tuple(evaluations), findings=findings[0] + run_findings(train, runner, outcomes))
