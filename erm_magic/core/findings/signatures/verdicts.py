"""From a sign in the rows to a finding on one model: whether it profits, and its honest score."""

import math
from typing import Any

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.signatures.learners import beats
from erm_magic.core.findings.signatures.table import Sign, SimpleFit
from erm_magic.core.metrics import Metric, Scored, score_if_possible
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.columns import Floats, is_coded
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.rows import Positions
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.spelling import figure, metric_name

# A model profits if it has this share of a rival's loss, by this many standard errors.
# The pattern itself has passed a stricter test.
_PROFITS, _CLEAR = 0.8, 2.0
# Fewer rows give no score worth quoting.
_FEWEST_ROWS = 20
# No class is ever quite ruled out, so that a log loss stays finite.
_LEAST_CHANCE = 0.01


def finding_of(sign: Sign, case: Inspection, classes: Floats | None) -> Finding | None:
    """Return the finding, unless the model made nothing of the pattern."""
    scored = case.holdout.scored if case.holdout else None
    columns = case.test.inputs.columns if case.holdout and case.test and case.test.inputs else None
    whole = scored if columns is not None and len(columns.at) == columns.n else None
    if sign.rival and not _profits(case, whole, sign.rival, classes):
        return None
    honest = _honest(sign, case, scored, classes) if scored else _in_fold(sign, case, classes)
    if sign.code == "shift" and scored and honest is not None and honest == scored.value:
        honest = None  # Rescaling was not the mend.
    value = ""
    if honest is not None:
        about = "about" if sign.exact and not case.folded else "roughly"
        # A score that is at most 1, such as R², means nothing beyond its third decimal.
        number = f"{honest:.3f}" if case.record.metric.limits[1] == 1 else figure(honest)
        number += " in one fold" * case.folded
        value = f" {sign.mended}, {metric_name(case.record.metric.name)} is {about} {number}."
    cause = sign.cause[0].upper() + sign.cause[1:]
    count = len(case.whole or case.test or ())
    message = f"{cause}{value} {sign.fix}"
    return Finding(sign.code, sign.severity, message, count, sign.cell, honest_value=honest)


def _profits(
    case: Inspection, scored: Scored | None, rival: SimpleFit, classes: Floats | None
) -> bool:
    """Whether the model is clearly better than the rival. If that is not known, it is."""
    metric = case.record.metric
    if scored and metric.needs in ("labels", "numbers") and scored.y_pred.ndim == 1:
        truth, guess = scored.y_true[rival.rows], scored.y_pred[rival.rows]
        if classes is not None:
            return beats((truth != guess) * 1.0, rival.losses, ratio=_PROFITS, errors=_CLEAR)
        if truth.dtype.kind == "f" and np.allclose(truth, rival.truth):
            return beats((truth - guess) ** 2, rival.losses, ratio=_PROFITS, errors=_CLEAR)
    own = scored.value if scored else getattr(case.record, "value", math.nan)
    theirs, best = _score_of(rival, case, scored, classes), metric.limits[metric.higher_is_better]
    if theirs is None or not math.isfinite(own + best):
        return True
    # A root or an absolute error falls by the root of what a squared error does.
    ratio = math.sqrt(_PROFITS) if metric.base in ("rmse", "mae") else _PROFITS
    return abs(own - best) <= ratio * abs(theirs - best)


def _in_fold(sign: Sign, case: Inspection, classes: Floats | None) -> float | None:
    """Return our learner's score on a fold that was seen. The folds' own models are gone."""
    if not sign.stand_in or not case.whole or not case.test or case.whole.rows.weights is not None:
        return None
    return _score_of(sign.stand_in, case, None, classes)


def _honest(sign: Sign, case: Inspection, scored: Scored, classes: Floats | None) -> float | None:
    assert case.holdout is not None
    inputs, again = case.holdout.sample.inputs, case.holdout.predict_again
    columns = inputs.columns if inputs else None
    if columns is None or columns.values is None:
        return None
    if sign.stand_in:
        return _score_of(sign.stand_in, case, scored if columns.whole else None, classes)
    if not columns.whole:
        return None
    if sign.fair is not None and _stand_for_all(sign.fair, scored, classes):
        return _value_on(scored, scored.y_pred, sign.fair)
    if sign.repair is None or again is None or is_coded(columns.values).any():
        return None
    # The same rows must give the same predictions, or this is no longer the model that was scored.
    if (same := _like(again(columns.values), scored.y_pred)) is None:
        return None
    numbers = same.dtype.kind == scored.y_pred.dtype.kind == "f"
    if not (
        np.allclose(same, scored.y_pred, 1e-4, 1e-6) if numbers else (same == scored.y_pred).all()
    ):
        return None
    mended = _like(again(sign.repair(columns.values)), scored.y_pred)
    return None if mended is None else _value_on(scored, mended, np.arange(scored.n))


def _stand_for_all(rows: Positions, scored: Scored, classes: Floats | None) -> bool:
    """Whether some rows are enough for a score, and have lost no class, as a copied one is lost."""
    if classes is None or len(rows) < _FEWEST_ROWS:
        return len(rows) >= _FEWEST_ROWS
    _, codes, sizes = np.unique(hash_rows(scored.y_true), return_inverse=True, return_counts=True)
    left = np.bincount(codes[rows], minlength=len(sizes))
    return bool((left >= _FEWEST_ROWS // 2)[sizes >= _FEWEST_ROWS].all())


def _like(outputs: Array | None, y_pred: Array) -> Array | None:
    """Return a model's outputs in the shape that was scored: all of them, or the last class's."""
    if outputs is not None and outputs.ndim > y_pred.ndim:
        outputs = outputs[:, -1]
    return outputs if outputs is not None and outputs.shape == y_pred.shape else None


def _value_on(scored: Scored, y_pred: Array, rows: Positions) -> float | None:
    weights = scored.mass[rows] if scored.weighted else None
    return _value(scored.metric, scored.y_true[rows], y_pred[rows], weights)


def _score_of(
    reference: SimpleFit, case: Inspection, scored: Scored | None, classes: Floats | None
) -> float | None:
    """Return one of our learners' scores in the user's metric, where its outputs fit that."""
    metric, truth, outputs = case.record.metric, reference.truth, reference.outputs
    if len(truth) < _FEWEST_ROWS or (scored and scored.weighted):
        return None
    if classes is None:
        given = scored.y_true[reference.rows] if scored else truth
        same = given.dtype.kind == "f" and given.shape == truth.shape and np.allclose(given, truth)
        return _value(metric, truth, outputs[:, 0]) if same else None
    present = np.isin(classes, truth)
    names: Array = classes[present]
    if scored and scored.y_true.ndim == 1:
        given = scored.y_true[reference.rows]
        names, truth = given[(truth[:, None] == names).argmax(axis=0)], given
    outputs = outputs[:, present]
    if metric.needs == "labels":
        return _value(metric, truth, names[outputs.argmax(axis=1)])
    chances = outputs[:, np.argsort(names)].clip(_LEAST_CHANCE, 1)
    chances /= chances.sum(axis=1, keepdims=True)
    return _value(metric, truth, chances[:, 1] if len(names) == 2 else chances)


def _value(metric: Metric, truth: Array, guess: Array, weights: Any = None) -> float | None:
    if metric.family == "function":
        return None
    scored = score_if_possible(metric, truth, guess, weights=weights)
    return scored.value if scored else None
