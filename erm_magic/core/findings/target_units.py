"""Predictions of a transformed target, set against labels that were not transformed."""

import math
from collections.abc import Callable

import numpy as np

from erm_magic.core.findings.kolmogorov import kolmogorov_distance
from erm_magic.core.findings.slips import CLEAR, Pair, Slip, lead, rescored
from erm_magic.core.metrics import Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.hindsight import BACK_TRANSFORMS
from erm_magic.core.results.spelling import figure

_FIX = "Turn the predictions back, or let TransformedTargetRegressor do it."
# Fewer rows have no quantiles to speak of, and this many give them well enough.
_FEWEST_ROWS, _MOST_ROWS = 20, 2000
# Two samples of one distribution are this far apart, in Kolmogorov's units, once in 1,000 times,
# and three times in 100,000,000.
_ALIKE, _UNLIKE = 1.95, 3.0
# exp and expm1 often both fit. They give an honest value only if they agree this closely.
_AGREE = 0.01
# Predictions in the right units leave at most this share of the variance, if they are any good.
_UNEXPLAINED = 0.9


def other_units(given: Pair) -> Slip | None:
    """Return the slip, from an identity with a split's labels or else from the distributions."""
    scored, undo = given.scored, given.known.undo
    metric = scored.metric
    if metric.needs != "numbers" or scored.y_true.ndim > 1 or scored.y_true is scored.y_pred:
        return None
    if scored.y_true.dtype.kind not in "iuf" or scored.y_pred.shape != scored.y_true.shape:
        return None
    with np.errstate(all="ignore"):
        if undo is not None:
            right = rescored(scored, scored.y_true, undo[1](scored.y_pred)) if undo[0] else None
            if right is None or math.isclose(right.value, scored.value, rel_tol=1e-6):
                return None  # As for a correlation, which has no units.
            return _slip("was trained on", {undo[0]: right})
        step = math.ceil(scored.n / _MOST_ROWS)
        truth, guess = scored.y_true[::step].astype(float), scored.y_pred[::step].astype(float)
        if len(truth) < _FEWEST_ROWS or not 0 < truth.var() < np.mean((truth - guess) ** 2):
            return None
        return _by_distribution(given, truth, guess)


def _by_distribution(given: Pair, truth: Array, guess: Array) -> Slip | None:
    scored, trained = given.scored, _training_labels(given)
    if trained is not None:
        if _distance(trained, truth) < _UNLIKE:
            return None
        fitting = _undone(scored, lambda back: _distance(back(trained), truth) < _ALIKE)
        if fitting or _is_scaled(trained, truth):
            return _slip("was trained on", fitting)
    if fitting := _undone(scored, lambda back: _comes_right(truth, guess, back(guess))):
        return _slip("seems to predict", fitting)
    if names := [name for name, back in BACK_TRANSFORMS.items() if _lags(truth, guess, back)]:
        return Slip(
            "The labels seem to be on a transformed scale, and the predictions are not.",
            f"Turn the labels back too, with {' or '.join(names)}.",
        )
    return None


def _training_labels(given: Pair) -> Array | None:
    labels = given.known.trained
    if labels is None and given.holdout and given.holdout.train:
        labels = given.holdout.train.y_true
    if labels is None or labels.ndim > 1 or labels.dtype.kind not in "iuf":
        return None
    return labels.astype(float)


def _undone(scored: Scored, fits: Callable[[Callable[..., Array]], bool]) -> dict[str, Scored]:
    """Return the score after each back-transform that fits and improves it."""
    found = {
        name: rescored(scored, scored.y_true, back(scored.y_pred))
        for name, back in BACK_TRANSFORMS.items()
        if fits(back) and (name != "exp" or scored.y_true.min() > 0)
    }
    return {name: right for name, right in found.items() if right and lead(right, scored) > 0}


def _slip(verb: str, fitting: dict[str, Scored]) -> Slip:
    values = [right.value for right in fitting.values()]
    agree = bool(values) and np.ptp(values) <= _AGREE * abs(values[0])
    cause = f"The model {verb} a transformed target, and is scored against the untransformed one."
    if agree:
        return Slip(cause, _FIX, f"After {' or '.join(fitting)}", float(np.mean(values)))
    each = ", or ".join(f"{figure(right.value)} after {name}" for name, right in fitting.items())
    return Slip(f"{cause} The score would be {each}." if each else cause, _FIX)


def _distance(first: Array, second: Array) -> float:
    """Return Kolmogorov's distance of two samples, in units of its sampling error."""
    first = first[:: math.ceil(len(first) / _MOST_ROWS)]
    # A transform and its inverse leave equal values a rounding error apart.
    first, second = ((a + 1.0).astype(np.float32) for a in (first, second))
    return kolmogorov_distance(first, second) / math.sqrt(1 / len(first) + 1 / len(second))


def _is_scaled(trained: Array, truth: Array) -> bool:
    """Whether the training labels were standardised or put in 0 to 1, and the scored ones not."""
    standard = abs(trained.mean()) < 1e-6 and abs(trained.var() - 1) < 2 / len(trained)
    unit = trained.min() == 0 and math.isclose(trained.max(), 1) and len(np.unique(trained)) > 2
    # A series that drifts leaves its old range too, but by less than its width several times over.
    return (standard or unit) and bool(np.median(np.abs(truth)) > 3 * np.ptp(trained))


def _is_apart(truth: Array, guess: Array) -> bool:
    """Whether the predictions follow the labels, though most lie outside the labels' range."""
    low, high = np.quantile(truth, [0.1, 0.9])
    follows = np.corrcoef(truth, guess)[0, 1] * math.sqrt(len(truth)) > CLEAR
    return bool(follows and not low <= np.median(guess) <= high)


def _explains(truth: Array, guess: Array) -> bool:
    low, high = np.quantile(truth, [0.25, 0.75])
    centred = low <= np.median(guess) <= high
    return bool(centred and np.mean((truth - guess) ** 2) < _UNEXPLAINED * truth.var())


def _comes_right(truth: Array, guess: Array, restored: Array) -> bool:
    return _explains(truth, restored) and _is_apart(truth, guess)


def _lags(truth: Array, guess: Array, back: Callable[..., Array]) -> bool:
    """Whether it is the labels that were left transformed."""
    return _explains(back(truth), guess) and _is_apart(truth, guess)
