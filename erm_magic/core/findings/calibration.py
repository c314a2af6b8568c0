"""``miscalibrated``: probabilities that are too high, too low or too sure of themselves."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from erm_magic.core.bounds.heldout import beats
from erm_magic.core.errors import InputError
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.slips import CLEAR, lead
from erm_magic.core.metrics import METRICS, Linearization, Scored, score_constant
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.scoring import score_codes
from erm_magic.core.records.columns import some
from erm_magic.core.records.scores import Holdout
from erm_magic.core.records.units import ROWS, Units
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.spelling import figure, metric_name

# On a million rows any model is clearly off. A note needs this share of the score to be at stake.
_WORTH = 0.02
# A few parameters are fitted on so many probabilities, in about 10 ms.
_MOST_FITTED, _MOST_CLASSES = 20_000, 20
# With fewer rows for each parameter, the fit would flatter the recalibrated score.
_ROWS_EACH = 25
# A probability of 0 counts as this, as a forest's vote does where no tree of many agrees.
_LEAST = 1e-6
# The recalibrated model has seen these rows, so its tests are ten times stricter than a card's.
_LOG_DELTA = math.log(0.005)
_FIX = "Calibrate it, as CalibratedClassifierCV does, or drop any class weights and resampling."


@dataclass(frozen=True)
class Miscalibration:
    """What is off, the score once it is mended, and whether a constant is then beaten."""

    cause: str
    honest: float
    explains_baseline: bool


def miscalibrated(case: Inspection) -> Iterator[Finding]:
    """Yield a note that says what recalibrating would give."""
    if (found := miscalibration(case)) is None or case.result is None:
        return
    name, value = metric_name(case.result.metric), case.result.value
    effect = f"Recalibrated, {name} would be about {figure(found.honest)}, not {figure(value)}"
    if found.explains_baseline and (baseline := case.result.baseline):
        effect += f", which is better than {baseline.name} ({figure(baseline.value)})"
    message = f"{found.cause} {effect}. {_FIX}"
    yield Finding("miscalibrated", "note", message, case.result.n, honest_value=found.honest)


def miscalibration(case: Inspection) -> Miscalibration | None:
    """Return a clear bias of the probabilities, or a boldness that alone loses to a constant."""
    record, baseline = case.record, case.result.baseline if case.result else None
    scored = record.scored if isinstance(record, Holdout) else record.predictions
    if scored is None or not _is_forecast(scored) or record.hindsight.hard:
        return None
    units = record.sample.units if isinstance(record, Holdout) else ROWS
    bias, lost = _bias(scored, units), baseline is not None and not baseline.beaten
    for cause, bold in (
        (bias, False),
        (bias or "The probabilities are too sure of themselves.", True),
    ):
        if cause is None or (bold and not lost):
            continue
        better, slope = _recalibrated(scored, bold=bold)
        explains = lost and _beats_constant(better, units)
        worth = lead(better, scored) >= _WORTH * scored.value
        if (
            worth
            and explains
            and (bias or (slope < 1 and beats(better, scored, _LOG_DELTA, units)))
        ):
            return Miscalibration(cause, better.value, explains_baseline=True)
        if worth and bias and (bold or not lost):
            return Miscalibration(cause, better.value, explains_baseline=False)
    return None


def _is_forecast(scored: Scored) -> bool:
    """Whether it is a loss of probabilities, with enough rows of each class to fit a rescaling."""
    coded, metric = scored.coded, scored.metric
    if coded is None or metric.needs != "probabilities" or metric.family != "mean":
        return False
    size = len(coded.classes)
    if coded.multilabel or size > _MOST_CLASSES or scored.n < _ROWS_EACH * size:
        return False
    soft = ((coded.guess > 0) & (coded.guess < 1)).any()
    return bool(soft and np.bincount(coded.truth, minlength=size).all())


def _bias(scored: Scored, units: Units) -> str | None:
    """Describe the class whose mean probability is furthest from its share, if that is clear."""
    coded, weights = scored.codes, scored.mass / scored.n
    means = weights @ coded.guess
    shares = np.bincount(coded.truth, weights, len(means))
    worst = int(coded.focus[0] if len(means) == 2 else np.abs(means - shares).argmax())
    chances, excess = coded.guess[:, worst], float(means[worst] - shares[worst])
    errors = weights * (chances - (coded.truth == worst) - excess)
    errors = errors if units.codes is None else np.bincount(units.codes, errors)
    # The larger of the spread that the rows show, and that which right probabilities would give.
    variance = max(errors @ errors, weights**2 @ (chances * (1 - chances)))
    if abs(excess) <= -special.stdtrit(max(len(errors) - 1, 1), special.ndtr(-CLEAR)) * math.sqrt(
        variance
    ):
        return None
    whose = "The probabilities" if len(means) == 2 else f"The probabilities in column {worst}"
    return (
        f"{whose} are too {'high' if excess > 0 else 'low'}: they average {means[worst]:.1%}, "
        f"and {shares[worst]:.1%} of the {scored.n:,} rows are in that class."
    )


def _recalibrated(scored: Scored, *, bold: bool) -> tuple[Scored, float]:
    """Shift each class's log-probability, and if ``bold`` scale them all. Return the scale too."""
    coded = scored.codes
    logs, size = np.log(np.maximum(coded.guess, _LEAST), dtype=float), len(coded.classes)
    rows = some(scored.n, _MOST_FITTED // size)
    fitted, marks = logs[rows], np.eye(size)[coded.truth[rows]]
    weights = scored.mass[rows] / max(scored.mass[rows].sum(), _LEAST)

    def loss(point: Array) -> tuple[float, Array]:
        scaled = special.log_softmax(point[0] * fitted + point[1:], axis=1)
        errors = weights[:, None] * (np.exp(scaled) - marks)
        slopes = np.r_[np.sum(errors * fitted), errors.sum(axis=0)]
        return -float(weights @ (marks * scaled).sum(axis=1)), slopes

    limits = [(0.0, 10.0) if bold else (1.0, 1.0), *[(-20.0, 20.0)] * size]
    best = optimize.minimize(loss, np.r_[1.0, np.zeros(size)], jac=True, bounds=limits).x
    return score_codes(scored, special.softmax(best[0] * logs + best[1:], axis=1)), float(best[0])


def _beats_constant(scored: Scored, units: Units) -> bool:
    """Whether it is ahead of the constant, and ranks the rows clearly better than chance."""
    if (found := score_constant(scored)) is None or lead(scored, found[1]) <= 0:
        return False
    ranking = replace(scored, metric=METRICS["roc_auc"], losses=None)
    with suppress(InputError):  # A class may have no weight.
        ranked = score_codes(ranking, scored.codes.guess)
        chance = replace(ranked, value=0.5, linear=Linearization(0.5, np.zeros(scored.n)))
        return beats(ranked, chance, _LOG_DELTA, units)
    return False
