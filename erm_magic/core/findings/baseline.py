"""Whether the model can be told from a constant prediction, or from a naive forecast."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from erm_magic.core.bounds.exact import count_limits
from erm_magic.core.bounds.folds import fold_margin
from erm_magic.core.bounds.heldout import beats
from erm_magic.core.errors import InputError
from erm_magic.core.findings import naive
from erm_magic.core.findings.calibration import miscalibration
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.slips import lead, rescored
from erm_magic.core.metrics import (
    Linearization,
    Metric,
    Scored,
    baseline_predictions,
    factorize,
    score_constant,
    score_rows,
)
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.rows import Rows
from erm_magic.core.records.scores import Counts, CrossValidation, Holdout
from erm_magic.core.results.evaluation import Baseline, Evaluation, Finding
from erm_magic.core.results.spelling import baseline_name, figure, metric_name

# With more folds than this, the constant is scored once on all rows, which is about their mean.
_MOST_FOLDS_SCORED = 30
# A forecast differs from fold to fold, so each is scored: about 20 ms for this many.
_MOST_FOLDS_FORECAST = 200
_ROUNDING = 1e-12
# A model with under this share of its baseline's loss is not weak. Its rows are few, which its
# interval shows.
_FAR_AHEAD = 1 / 3
# A class is named only if there are few, each with many rows, and its name is one short word.
_MOST_NAMED, _LONGEST_CLASS = 10, 12


def measure_baseline(record: Holdout, log_delta: float) -> Baseline | None:
    """Return the best simple prediction's score on the same rows, and a paired test's verdict."""
    scored, units = record.scored, record.sample.units
    if isinstance(record.outcome, Counts):
        return _majority(record.outcome, record.sample.labels, log_delta)
    if scored is None or (found := score_constant(scored)) is None:
        return None
    name, constant = found
    assert scored.linear is not None
    assert constant.linear is not None
    # The question is about the classes seen, and a constant has no surprises in store.
    model = replace(scored, linear=replace(scored.linear, unseen=(0.0, 0.0)))
    rival = constant
    for forecast, guessed in naive.of_holdout(record) if _takes_forecasts(scored.metric) else ():
        if (other := rescored(scored, scored.y_true, guessed)) and lead(other, rival) > _ROUNDING:
            name, rival = forecast, other
    assert rival.linear is not None
    steady = replace(rival, linear=Linearization(rival.value, rival.linear.influence))
    # A constant's errors follow the series itself, whose memory is no fault of the model's.
    units = replace(units, ranks=None)
    guess = _class_of(constant) if name == "majority class" else None
    return Baseline(name, rival.value, beats(model, steady, log_delta, units), guess=guess)


def _majority(counts: Counts, labels: Rows, log_delta: float) -> Baseline | None:
    """Return the commonest label's score. With no rows to pair, a bound must clear it."""
    most = int(labels.tally[1].max())
    if not labels.hashed or len(labels.tally[1]) > len(labels) / 2:
        return None
    metric, value = counts.metric, replace(counts, correct=most).value
    limits = count_limits(counts.n - counts.correct, counts.n, metric)
    worst = limits.pessimistic(log_delta, higher_is_better=metric.higher_is_better)
    return Baseline("majority class", value, metric.sign * (worst - value) > 0)


def _class_of(constant: Scored) -> str | None:
    """Return the class that a constant predicts, unless the labels could be ids or long text."""
    coded = constant.codes
    if coded.guess.ndim > 1 or len(coded.classes) > min(_MOST_NAMED, constant.n / _MOST_NAMED):
        return None
    label = coded.classes.tolist()[int(coded.guess[0])]
    if isinstance(label, str):
        return f'"{label}"' if label.isalpha() and len(label) <= _LONGEST_CLASS else None
    if isinstance(label, bool):
        return str(label)
    plain = isinstance(label, int | float) and abs(label) < 100
    return f"class {label}".removesuffix(".0") if plain else None


def measure_fold_baseline(
    record: CrossValidation, log_delta: float, luck: float
) -> Baseline | None:
    """Return the best simple prediction's mean score on the same folds, and a test's verdict.

    ``luck`` is the part of the learner's lead that came from picking the best of several.
    """
    folds, metric, y = record.folds, record.metric, record.folds.y
    if y is None or (constant := baseline_predictions(metric, y)) is None:
        return None
    sign = metric.sign
    name, scores = constant[0], _fold_scores(record, constant[1], _MOST_FOLDS_SCORED)
    if scores is None:
        return None
    few = record.pooled is not None or 0 < len(folds.tests) <= _MOST_FOLDS_FORECAST
    for forecast, guess in naive.of_folds(record) if few and _takes_forecasts(metric) else ():
        other = _fold_scores(record, guess, _MOST_FOLDS_FORECAST)
        if other is not None and sign * (other.mean() - scores.mean()) > _ROUNDING:
            name, scores = forecast, other
    leads = sign * (record.scores + record.value - record.scores.mean() - scores)
    margin = float(fold_margin(leads, folds.ratio, log_delta)) if len(leads) > 1 else 0.0
    return Baseline(name, float(scores.mean()), bool(leads.mean() - luck > margin + _ROUNDING))


def _fold_scores(record: CrossValidation, guess: Array, most: int) -> Array | None:
    """Return the guess's score on each fold, or on all rows at once if there are over ``most``."""
    metric, y, tests = record.metric, record.folds.y, record.folds.tests
    assert y is not None
    with suppress(InputError):
        classes = factorize(y)[0] if metric.needs != "numbers" and y.ndim == 1 else None
        parts = tests if record.pooled is None and 0 < len(tests) <= most else [np.arange(len(y))]
        return np.array([score_rows(metric, y[i], guess[i], classes=classes).value for i in parts])
    return None


def _takes_forecasts(metric: Metric) -> bool:
    """Whether an earlier label is a prediction of the kind that the metric scores."""
    return metric.needs in ("numbers", "labels")


def not_beaten(case: Inspection) -> Iterator[Finding]:
    """Yield a finding for a model that is not shown to beat its baseline."""
    result, record = case.result, case.record
    if result is None or (baseline := result.baseline) is None or baseline.beaten:
        return
    if record.summary_of:  # The user may be after another metric, at this one's expense.
        return
    if (found := miscalibration(case)) and found.explains_baseline:
        return
    verdict, advice = "may be no better", "Score more rows to tell."
    if result.merit <= baseline.value * result.sign + _ROUNDING:
        ends = result.interval
        clear = ends is not None and not ends.low <= baseline.value <= ends.high
        verdict = "does worse" if clear else "does no better"
        advice = "Check the features and the labels."
    labels = record.sample.labels.values if isinstance(record, Holdout) else None
    if labels is not None and (labels == labels[0]).all():
        advice = "Every row has the same true value: pass y_true first, or score rows that differ."
    message = (
        f"It {verdict} than {baseline_name(baseline)} "
        f"({metric_name(result.metric)} {figure(round(baseline.value, 12) + 0)}). {advice}"
    )
    minor = _is_well_ahead(result, baseline, record)
    yield Finding("no-better-than-baseline", "note" if minor else "warning", message, result.n)


def _is_well_ahead(
    result: Evaluation, baseline: Baseline, record: Holdout | CrossValidation
) -> bool:
    """Whether a lead that few rows cannot prove is large, or is over hindsight.

    A constant is fitted to the scored rows, and no forecast could have known a period's level.
    """
    ordered = isinstance(record, Holdout) and record.sample.units.ordered
    hindsight = ordered and not baseline.name.startswith(naive.REPEATING)
    perfect = record.metric.limits[record.metric.higher_is_better]
    share = 1 if hindsight and record.metric.needs == "numbers" else _FAR_AHEAD
    return abs(perfect - result.value) < share * abs(perfect - baseline.value)
