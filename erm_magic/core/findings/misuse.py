"""``metric-misuse``: a metric that was given the wrong kind of predictions, or cannot apply."""

import math
from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.slips import CLEAR, Pair, Slip, lead, reported, rescored
from erm_magic.core.findings.target_units import other_units
from erm_magic.core.metrics import METRICS, Scored, score_rows
from erm_magic.core.records.scores import Holdout
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.spelling import figure, metric_name

_CODE = "metric-misuse"
# Where the column is known to be the other class's, the rows need only rule out that the labels
# were turned round to match it.
_BACKWARDS = 2.0
# One missed zero is divided by 2e-16, which takes MAPE past this. Zeros that are hit add nothing.
_EXPLODED = 1e3


def wrong_number(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for a number that does not measure what its name says."""
    yield from _zeros(case) or reported(_CODE, _first_slip)(case)


def hard_labels(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for decided classes in a metric of scores. Its interval still holds."""
    record, metric = case.record, case.record.metric
    if "response_method='predict'" not in metric.keywords or not _needs_scores(metric.name):
        yield from reported(_CODE, _decided)(case)
        return
    message = (
        f"The scorer asks the model for classes, not scores, so this {metric_name(metric.name)} is "
        'not what its name says. Pass response_method="predict_proba" to make_scorer.'
    )
    count = len(record.sample) if isinstance(record, Holdout) else record.folds.n
    yield Finding(_CODE, "warning", message, count)


def _needs_scores(name: str) -> bool:
    return name in METRICS and METRICS[name].needs in ("scores", "probabilities")


def _first_slip(given: Pair) -> Slip | None:
    return _broadcast(given) or _wrong_column(given) or other_units(given)


def _broadcast(given: Pair) -> Slip | None:
    if given.known.unbroadcast is None:
        return None
    n = given.scored.n
    return Slip(
        f"A column of shape ({n}, 1) met a vector, so every label met every prediction.",
        "Flatten both with ravel().",
        "Row by row",
        given.known.unbroadcast,
    )


def _zeros(case: Inspection) -> list[Finding]:
    """Return a warning for a percentage of zero. No value is right, so none is saved."""
    record = case.record
    if record.metric.base != "mape":
        return []
    scored = record.scored if isinstance(record, Holdout) else record.predictions
    truth = scored.y_true if scored else None if isinstance(record, Holdout) else record.folds.y
    value = record.outcome.value if isinstance(record, Holdout) else record.value
    if truth is None or value < _EXPLODED or not (count := int(np.count_nonzero(truth == 0))):
        return []
    instead = ""
    if scored is not None:
        errors = np.abs(scored.y_true - scored.y_pred)
        mae = np.average(errors.reshape(scored.n, -1).mean(axis=1), weights=scored.weights)
        instead = f", which is {figure(mae)}"
    message = (
        f"{count:,} of the {truth.size:,} true values are zero, and MAPE divides by them, so "
        f"{'it' if math.isnan(value) else figure(value)} means nothing. Report MAE{instead}."
    )
    return [Finding(_CODE, "warning", message, count)]


def _is_binary(scored: Scored) -> bool:
    """Whether a metric of scores was given one number per row, for two classes."""
    coded = scored.coded
    if coded is None or scored.metric.needs == "labels" or scored.y_pred.ndim > 1:
        return False
    return not coded.multilabel and len(coded.classes) == 2 and 0 < coded.truth.mean() < 1


def _decided(given: Pair) -> Slip | None:
    scored, known = given.scored, given.known
    if not _is_binary(scored) or known.hard is False:
        return None
    guess = scored.y_pred
    # A full-grown tree's probabilities are all 0.0 or 1.0, so floats show nothing.
    if not known.hard and (
        guess.dtype.kind not in "biu" or not np.isin(guess, scored.y_true).all()
    ):
        return None
    right = None
    if known.scores is not None:
        scores = known.scores[:, -1] if known.scores.ndim == 2 else known.scores
        above = guess == scored.codes.classes[scored.codes.focus[0]]
        # The scores must be of the class that counts as positive.
        agree = above.all() or not above.any() or scores[above].mean() > scores[~above].mean()
        if agree and (known.scores.ndim == 1 or known.scores.shape[1] == 2):
            right = rescored(scored, scored.y_true, scores)
        if len(np.unique(scores)) <= 2 and right and math.isclose(right.value, scored.value):
            return None
    if (guess == guess[0]).all() and (right is None or math.isclose(right.value, scored.value)):
        return None  # A constant, scored for comparison.
    what = "only balanced accuracy" if scored.metric.over_pairs else "not what its name says"
    return Slip(
        f"The {scored.n:,} predictions are classes, not scores, so this number is {what}.",
        "Pass predict_proba(X)[:, 1].",
        "From the model's scores",
        right.value if right else None,
    )


def _wrong_column(given: Pair) -> Slip | None:
    scored, known = given.scored, given.known
    if not _is_binary(scored) or known.hard or scored.y_pred.dtype.kind != "f":
        return None
    if given.holdout and given.holdout.only_output:
        return None
    guess, coded = scored.y_pred, scored.codes
    positive, seen = coded.truth == coded.focus[0], known.column is not None
    if seen and known.column == coded.classes[coded.focus[0]]:
        return None
    if guess[positive].mean() >= guess[~positive].mean() or guess.min() < 0 or guess.max() > 1:
        return None
    auc = score_rows(METRICS["roc_auc"], positive, guess).value
    error = math.sqrt((scored.n + 1) / (12 * positive.sum() * (~positive).sum()))
    right = rescored(scored, scored.y_true, known.scores if seen else 1 - guess)
    if 0.5 - auc < (_BACKWARDS if seen else CLEAR) * error or not right or lead(right, scored) <= 0:
        return None
    cause = (
        "are the negative class's" if seen else "rank the rows backwards, like the other class's"
    )
    return Slip(
        f"The {scored.n:,} probabilities {cause}.",
        "Pass the positive class's column, usually predict_proba(X)[:, 1].",
        "From the other column",
        right.value,
        estimated=not seen,  # Rounding ties the probabilities near 1, and not those near 0.
    )
