"""Whether the model can be told from a constant prediction."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from erm_magic.core.bounds.folds import fold_margin
from erm_magic.core.bounds.heldout import beats
from erm_magic.core.errors import InputError
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import (
    Linearization,
    Scored,
    baseline_predictions,
    factorize,
    score_constant,
    score_rows,
)
from erm_magic.core.records.scores import CrossValidation, Holdout
from erm_magic.core.records.units import Units
from erm_magic.core.results.evaluation import Baseline, Finding
from erm_magic.core.results.spelling import metric_name

# With more folds than this, the constant is scored once on all rows, which is about their mean.
_MOST_FOLDS_SCORED = 30


def measure_baseline(scored: Scored, log_delta: float, units: Units) -> Baseline | None:
    """Return a constant's score on the same rows, and the verdict of a paired test."""
    if (found := score_constant(scored)) is None:
        return None
    name, constant = found
    assert scored.linear is not None
    assert constant.linear is not None
    # The question is about the classes seen, and a constant has no surprises in store.
    model = replace(scored, linear=replace(scored.linear, unseen=(0.0, 0.0)))
    steady = replace(constant, linear=Linearization(constant.value, constant.linear.influence))
    return Baseline(name, constant.value, beats(model, steady, log_delta, units))


def measure_fold_baseline(
    record: CrossValidation, log_delta: float, luck: float
) -> Baseline | None:
    """Return a constant's mean score on the same folds, and the verdict of a paired test.

    ``luck`` is the part of the learner's lead that came from picking the best of several.
    """
    folds, metric, y = record.folds, record.metric, record.folds.y
    with suppress(InputError):
        if y is None or (found := baseline_predictions(metric, y)) is None:
            return None
        name, constant = found
        classes = factorize(y)[0] if metric.needs != "numbers" and y.ndim == 1 else None
        by_fold = record.pooled is None and 0 < len(folds.tests) <= _MOST_FOLDS_SCORED
        parts = folds.tests if by_fold else [np.arange(len(y))]
        scores = np.array(
            [score_rows(metric, y[i], constant[i], classes=classes).value for i in parts]
        )
        own = record.scores + record.value - record.scores.mean()
        leads = (own - scores) * (1 if metric.higher_is_better else -1)
        margin = float(fold_margin(leads, folds.ratio, log_delta)) if len(leads) > 1 else 0.0
        return Baseline(name, float(scores.mean()), bool(leads.mean() - luck > margin + 1e-12))
    return None


def not_beaten(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for a model that is not shown to beat the constant."""
    result, record = case.result, case.record
    if result is None or (baseline := result.baseline) is None or baseline.beaten:
        return
    if record.summary_of:  # The user may be after another metric, at this one's expense.
        return
    advice = (
        "The lead may be luck: score more rows."
        if result.merit > baseline.value * (1 if result.higher_is_better else -1) + 1e-12
        else "Check the features and the labels, or try another model or metric."
    )
    labels = record.sample.labels.values if isinstance(record, Holdout) else None
    if labels is not None and (labels == labels[0]).all():
        advice = "Every row has the same true value: score rows that differ."
    rows = "this one row" if result.n == 1 else f"these {result.n:,} rows"
    message = (
        f"On {rows} the model is not shown to beat a constant ({baseline.name}: "
        f"{metric_name(result.metric)} {round(baseline.value, 12) + 0:.3g}). {advice}"
    )
    yield Finding("no-better-than-baseline", "warning", message, result.n)
