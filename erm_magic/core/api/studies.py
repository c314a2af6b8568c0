"""From the user's arguments to the study behind a diagnosis, and from that to a report."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.diagnosis.columns import used_columns
from erm_magic.core.diagnosis.curves import (
    fold_findings,
    make_curve,
    run_findings,
    usable,
)
from erm_magic.core.diagnosis.data import Data, read_data
from erm_magic.core.diagnosis.decomposition import StudyLosses, decompose, measured_advice
from erm_magic.core.diagnosis.readers import (
    directed,
    loss_metric,
    loss_name,
)
from erm_magic.core.diagnosis.splits import as_splits, fold_count, generators, remixed
from erm_magic.core.diagnosis.stand_ins import StandIn
from erm_magic.core.diagnosis.study import FEWEST_SIZES, Study
from erm_magic.core.errors import InputError
from erm_magic.core.findings import before_refits
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.inputs import take_rows
from erm_magic.core.metrics import Metric, as_numbers
from erm_magic.core.naming import describe
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.rows import Positions, sample_of
from erm_magic.core.records.scores import CrossValidation, Folds, Usage
from erm_magic.core.refit import Runner, SeededSplit
from erm_magic.core.results.diagnosis import Curve
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import figure

_FEWEST_ROWS = 20
_MOST_CLASSES = 200
_MOST_SPLITS = 50
# Up to this many rows the folds are drawn twice, since one draw is noisy and a second is cheap.
_REPEATED_ROWS = 2000
_UNSTABLE = 0.25


def plan_study(
    subject: StandIn,
    X: Any,
    y: Any,
    settings: Any,
    metric: Any,
    cv: Any,
    groups: Any,
    random_state: Any,
    max_rows: int | None,
) -> Study:
    """Check the data, and return its study with nothing measured yet."""
    model = subject.model
    rng, whole = generators(random_state)[1], read_data(model, X, y, groups).with_copies()
    data, loss = whole.at_most(max_rows, rng), loss_metric(model, metric)
    if data.y is None or (data.y.ndim > 1 and loss.needs != "numbers"):
        raise InputError("y must hold one label, or numbers, for each row. Pass one label column.")
    if data.size < _FEWEST_ROWS:
        raise InputError(f"A diagnosis needs {_FEWEST_ROWS} rows or more; got {data.size}.")
    if data.classes is None:
        as_numbers(data.y, "y")
    elif not 2 <= len(data.classes) <= _MOST_CLASSES:
        raise InputError(
            f"y must hold from 2 to {_MOST_CLASSES} classes for a diagnosis; got "
            f"{len(data.classes):,}. learning_curve takes any number."
        )
    splits = _splits(data, whole, cv, groups, rng)
    if (first := len(splits)) > _MOST_SPLITS:
        raise InputError(f"cv must make at most {_MOST_SPLITS} splits; got {first:,}. Try cv=5.")
    if fold_count(cv) is not None and data.size <= _REPEATED_ROWS:
        splits += data.folds(cv, rng)
    findings = fold_findings(data, splits, ours=fold_count(cv) is not None)
    seen = replace(whole, X=used_columns(model, whole))
    findings += _leaks(seen, y, data.kept, loss, splits[0])
    X, loss = seen.X if data.kept is None else take_rows(seen.X, data.kept), directed(loss, data.y)
    return Study(model, data, loss, settings, splits, min(first, 10), findings, X)


def _leaks(
    data: Data, y: Any, kept: Positions | None, loss: Metric, split: SeededSplit
) -> tuple[Finding, ...]:
    """Return what the values show on one split. Refits would take a leak for a low floor."""
    sample = sample_of(data.X, y if hasattr(y, "iloc") else data.y)
    sample = sample.declare(groups=None if data.groups is None else hash_rows(data.groups))
    train, test = (
        np.sort(rows if kept is None else kept[rows]) for rows in (split.train, split.test)
    )
    folds = Folds(data.size, (len(test),), 1, sample, first=(train, test), y=data.y)
    record = CrossValidation(Learner(""), folds, loss, np.array([math.nan]))
    return before_refits(Inspection(record, Usage()))


def _splits(
    data: Data, whole: Data, cv: Any, groups: Any, rng: np.random.Generator
) -> list[SeededSplit]:
    if fold_count(cv) is not None:
        return data.folds(cv, rng)
    pairs = data.pairs(cv, whole, groups)
    # Every split is cut to the smallest, so the first few of a time series would cost most rows.
    most = max(len(train) for train, _ in pairs)
    pairs = [(train, test) for train, test in pairs if 2 * len(train) > most]
    return as_splits(remixed(pairs, data.strata, data.units, rng), rng)


def report_of(study: Study, j: int, runner: Runner) -> Report:
    """Return the diagnosis at one of the study's settings, from what has been measured."""
    outcomes = study.own[..., j]
    splits, sizes, skipped = usable(outcomes, study.sizes)
    findings = study.findings + run_findings(study.data, runner, outcomes, skipped, "{} rows")
    if not sizes:
        return Report(findings=findings)
    curve = replace(_curve(study, j, splits, sizes), skipped=skipped)
    if min(curve.test.mean) < 0:
        raise InputError(
            f"{curve.metric} is negative here, so it has no floor at zero. "
            "Choose a loss, or a score that is at most 1."
        )
    if study.leaks:
        return Report(curve=curve, findings=findings)
    if (evidence := study.evidence(j)) is None:
        text = (
            f"No decomposition: it needs {FEWEST_SIZES} sizes and the reference learners on one "
            f"split. {'Allow more time.' if runner.stopped else study.trouble(j)}"
        )
        return Report(curve=curve, findings=(*findings, Finding("no-diagnosis", "warning", text)))
    longer = ", ".join(f"{k.rpartition('__')[2]}={v}" for k, v in study.lift(j).items())
    found = decompose(evidence, model=curve.model, metric=curve.metric, longer=longer or None)
    if runner.stopped:
        found = replace(found, finished=False, advice=measured_advice(found, evidence))
    # The optimization term says more than this note does.
    findings = tuple(f for f in findings if not (longer and f.code == "not-converged"))
    return Report(decomposition=found, curve=curve, findings=findings + _unstable(evidence))


def _curve(study: Study, j: int, splits: list[int], sizes: list[int]) -> Curve:
    means = [[[rows.mean() for rows in study.own[i, k, j][:2]] for i in splits] for k in sizes]
    return make_curve(
        np.array(means),
        [study.sizes[k] for k in sizes],
        [study.splits[i] for i in splits],
        replace(
            study.metric, name=loss_name(study.metric), higher_is_better=False, limits=(0, math.inf)
        ),
        model=describe(study.models[j]),
        n=study.data.n,
        param=None,
    )


def _unstable(evidence: StudyLosses) -> tuple[Finding, ...]:
    losses = np.concatenate([rows[:, -1] for rows in evidence.own.rows])
    mean, error = (values[-1] for values in evidence.own.summary())
    if evidence.ceiling < math.inf or mean <= evidence.negligible or error < _UNSTABLE * mean:
        return ()
    text = (
        f"A few rows or splits dominate the loss: its mean is {figure(mean)} and its median "
        f"{figure(np.median(losses))}. Every term is unstable. Regularize, or try metric='mae'."
    )
    return (Finding("heavy-tail", "warning", text),)
