"""Which prediction an array that is being scored was made from, and how sure that is."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from erm_magic.capture.predictions import Derivation, Origin, Prediction, made_by, unchanged
from erm_magic.core.metrics import factorize
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.hindsight import BACK_TRANSFORMS

_MOST_DERIVED = 24
_MOST_CLASSES = 1000
# A probability that was worked out in single precision is this close to ours.
_SINGLE = 1e-6
# Where probabilities and margins are cut by default. No rule of the user's meets these by chance.
_USUAL_THRESHOLDS = (0.5, 0.0)


def attribute(
    values: Array,
    original: Any,
    predictions: Iterable[Prediction],
    origin: Origin,
    truth: Array | None,
) -> Derivation | None:
    """Return how the values follow from a prediction, the latest first, if they follow from any.

    Those that the source leads to go first, and only they can give a loose derivation.
    """
    fitting = [p for p in predictions if len(p.outputs) == len(values)]
    source = made_by(original, fitting)
    if not fitting or (source is not None and _equal(source.outputs, values)):
        return Derivation(source, unchanged) if source else None
    led = [p for p in fitting if p is source or origin.leads_to(p)]
    derivable = (values != values[0]).any()
    for candidates in (led, [p for p in fitting if p not in led]):
        for place, prediction in enumerate(candidates):
            if _equal(prediction.outputs, values):
                return Derivation(prediction, unchanged)
            tried = (
                derivable
                and place < _MOST_DERIVED
                and values.shape[1:] in ((), prediction.outputs.shape[1:])
            )
            for found in _derivations(prediction, values, truth, origin.numbers) if tried else ():
                if candidates is led or not found.loose:
                    return found
    return None


def _equal(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    same_kind = (first.dtype.kind in "biuf") == (second.dtype.kind in "biuf")
    return same_kind and bool((first[:8] == second[:8]).all() and (first == second).all())


def _derivations(
    prediction: Prediction,
    values: Array,
    truth: Array | None,
    thresholds: Callable[[], Collection[float]],
) -> Iterator[Derivation]:
    outputs, classes = prediction.outputs, prediction.classes
    if _is_clipped(outputs, values):
        yield Derivation(prediction, None, decision=True)
    if outputs.ndim == 2:
        for j in (
            np.flatnonzero(outputs[0] == values[0])
            if values.dtype.kind == "f" and values.ndim == 1
            else ()
        ):
            if _equal(outputs[:, j], values):
                yield Derivation(prediction, partial(_column, int(j)))
        if prediction.method == "forward" and values.dtype.kind == "f":
            chances = special.softmax(outputs, axis=1)
            if np.allclose(chances if values.ndim > 1 else chances[:, -1], values, atol=_SINGLE):
                yield Derivation(prediction, None)
        if values.ndim > 1:
            if any(np.array_equal(outputs > cut, values) for cut in _USUAL_THRESHOLDS):
                yield Derivation(prediction, None, decision=True)  # Several labels for each row.
            return
        names = np.arange(outputs.shape[1]) if classes is None else classes
        if len(names) == outputs.shape[1] and (
            renaming := _renaming(names[outputs.argmax(1)], values)
        ):
            yield Derivation(prediction, partial(_most_likely, names, renaming), decision=True)
    elif renaming := _renaming(outputs, values):
        yield Derivation(prediction, partial(_renamed, renaming))
    if outputs.dtype.kind != "f" or outputs.shape[1:] not in ((), (2,)):
        return
    scores = outputs if outputs.ndim == 1 else outputs[:, 1]
    distinct, codes = factorize(values)
    if len(distinct) == 2:
        yield from _thresholded(prediction, scores, distinct, codes, thresholds)
    elif values.dtype.kind in "iuf" and len(np.unique(scores[:256])) > 2:
        yield from _rescaled(prediction, scores, values.astype(float), truth)


def _is_clipped(outputs: Array, values: Array) -> bool:
    """Whether the values are probabilities that were kept away from 0 and 1, as for a log loss."""
    if outputs.ndim < 2 or not outputs.dtype.kind == values.dtype.kind == "f":
        return False
    chances, low, high = outputs if values.ndim > 1 else outputs[:, -1], values.min(), values.max()
    if not 0 < low < 0.5 or high > 1 or _equal(chances, values):
        return False
    return all(
        np.allclose(chances[:n].clip(low, high), values[:n], rtol=0, atol=_SINGLE)
        for n in (8, len(values))
    )


def _column(j: int, y: Array, outputs: Array) -> tuple[Array, Array]:
    return y, outputs[:, j]


def _renaming(labels: Array, values: Array) -> dict[Any, Any] | None:
    """Return the one-to-one map from labels to values, if there is one."""
    if labels.dtype.kind == "f" and (labels[:64] != labels[:64].round()).any():
        return None
    (old, old_codes), (new, new_codes) = factorize(labels), factorize(values)
    if len(old) != len(new) or len(old) > min(_MOST_CLASSES, len(labels) / 2):
        return None
    image = np.zeros(len(old), np.intp)
    image[old_codes] = new_codes
    if not np.array_equal(image[old_codes], new_codes):
        return None
    return dict(zip(old.tolist(), new[image].tolist(), strict=True))


def _renamed(renaming: dict[Any, Any], y: Array, labels: Array) -> tuple[Array, Array] | None:
    if all(old == new for old, new in renaming.items()):
        return y, labels
    # Classes that only trade places may be turned against the labels, or renamed with them.
    permutes = renaming.keys() == {*renaming.values()}
    if permutes or y.ndim > 1 or not renaming.keys() >= {*y.tolist(), *labels.tolist()}:
        return None
    first, second = (np.array([renaming[label] for label in a.tolist()]) for a in (y, labels))
    return first, second


def _most_likely(
    classes: Array, renaming: dict[Any, Any], y: Array, outputs: Array
) -> tuple[Array, Array] | None:
    y = y.argmax(axis=1) if y.ndim == 2 else y
    return _renamed(renaming, y, classes[outputs.argmax(axis=1)])


def _thresholded(
    prediction: Prediction,
    scores: Array,
    distinct: Array,
    codes: Array,
    thresholds: Callable[[], Collection[float]],
) -> Iterator[Derivation]:
    for high in (1, 0):
        below, above = scores[codes != high].max(), scores[codes == high].min()
        if below < above:
            # The test rows only bracket the threshold. The user's code must name it.
            named = [cut for cut in thresholds() if below <= cut <= above]
            usual = [cut for cut in _USUAL_THRESHOLDS if below <= cut < above]
            cuts, ordered = named if len(named) == 1 else usual, distinct[[1 - high, high]]
            replay = partial(_cut, cuts[0], prediction.classes, ordered) if cuts else None
            tuned = any(cut in (below, above) and cut != round(cut, 4) for cut in named)
            # A threshold that is one of the scores, to the last digit, came from them.
            cut = cuts[0] if cuts and not tuned else _roundest(float(below), float(above))
            yield Derivation(prediction, replay, True, tuned, not (usual or tuned), cut)


def _roundest(below: float, above: float) -> float:
    middle = (below + above) / 2
    cuts = (float(f"{middle:.{digits}g}") for digits in range(1, 7))
    return next((cut for cut in cuts if below < cut < above), middle)


def _cut(
    threshold: float, classes: Array | None, names: Array, y: Array, outputs: Array
) -> tuple[Array, Array] | None:
    scores = outputs if outputs.ndim == 1 else outputs[:, 1]
    classes = factorize(y)[0] if classes is None else classes
    # A score at the threshold falls on either side, depending on > or >=.
    if len(classes) != 2 or y.ndim > 1 or (scores == threshold).any():
        return None
    return names[(y == classes[1]).astype(int)], names[(scores > threshold).astype(int)]


def _rescaled(
    prediction: Prediction, scores: Array, values: Array, truth: Array | None
) -> Iterator[Derivation]:
    steps = np.diff(values[np.argsort(scores, kind="stable")])
    if not (steps >= -1e-9 * np.abs(values).max()).all():
        return
    scores = scores.astype(float)
    low, high = scores.argmin(), scores.argmax()
    slope = (values[high] - values[low]) / (scores[high] - scores[low])
    line: Callable[..., Any] = partial(np.polyval, [slope, values[low] - slope * scores[low]])
    if np.allclose(special.expit(scores), values, atol=_SINGLE):
        yield Derivation(prediction, None)
    for function in (*BACK_TRANSFORMS.values(), line):
        with np.errstate(all="ignore"):
            if np.allclose(function(scores), values, rtol=1e-5, atol=1e-9 * np.abs(values).max()):
                yield Derivation(
                    prediction, partial(_in_units_of, truth, function), loose=function is line
                )
    rounded = np.array_equal(scores.round(), values)
    replay = (lambda y, outputs: (y, outputs.round())) if rounded else None
    # Values that were clipped are the prediction's own on the other rows.
    yield Derivation(prediction, replay, True, loose=not (rounded or (scores == values).any()))


def _in_units_of(
    truth: Array | None, function: Callable[[Array], Array], y: Array, outputs: Array
) -> tuple[Array, Array] | None:
    """Undo a transform of the target, if the training labels are plainly in other units."""
    if truth is None or y.dtype.kind not in "iuf" or truth.dtype.kind not in "iuf":
        return None

    def alike(labels: Array) -> bool:
        low, middle, high = np.quantile(labels, [0.1, 0.5, 0.9])
        true_low, true_middle, true_high = np.quantile(truth, [0.1, 0.5, 0.9])
        spread = true_high - true_low
        return bool(abs(middle - true_middle) < spread / 3 and spread / 2 < high - low < 2 * spread)

    with np.errstate(all="ignore"):
        restored = function(y.astype(float))
        return (restored, function(outputs)) if alike(restored) and not alike(y) else None
