"""Trace an array that is being scored back to the prediction that it was made from."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.capture.training import Trained
from erm_magic.core.metrics import factorize
from erm_magic.core.records.events import Fit, Folded, Learner, Place
from erm_magic.core.records.rows import Rows

Array = NDArray[Any]
Carry = Callable[[Array, Array], tuple[Array, Array] | None]

_BACK_TRANSFORMS: tuple[Callable[..., Any], ...] = (
    np.exp,
    np.expm1,
    partial(np.power, 10.0),
    np.exp2,
    np.square,
)
_MOST_DERIVED = 24
_MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Prediction:
    """A copy of what one call returned, with the fit that made it.

    ``trained`` holds the same call's result on the training rows, or the reason for none.
    ``folded`` and ``folds`` are set for out-of-fold predictions.
    """

    place: Place
    learner: Learner
    method: str
    rows: Rows
    outputs: Array
    original: "weakref.ref[Any] | None" = None
    classes: Array | None = None
    label: str | None = None
    fit: Fit | None = None
    trained: Trained | str | None = None
    folded: Folded | None = None
    folds: Sequence[NDArray[np.intp]] = ()
    serial: int = field(default_factory=itertools.count().__next__)


@dataclass(frozen=True, eq=False)
class Link:
    """How an array came from a prediction.

    ``carry`` does the same to training labels and outputs, and returns None if it cannot.
    A ``decision`` is a new prediction in its own right, such as a thresholded probability. It is
    ``tuned_on_rows`` when the threshold is one of these rows' own scores.
    """

    prediction: Prediction
    carry: Carry | None
    decision: bool = False
    tuned_on_rows: bool = False


def unchanged(y: Array, outputs: Array) -> tuple[Array, Array]:
    """Carry training labels and outputs over as they are."""
    return y, outputs


def made_by(original: Any, predictions: Iterable[Prediction]) -> Prediction | None:
    """Return the prediction that returned this very object."""
    return next((p for p in predictions if p.original and p.original() is original), None)


def trace(
    values: Array,
    original: Any,
    predictions: Iterable[Prediction],
    *,
    truth: Array | None = None,
    thresholds: Callable[[], set[float]] = set,
    cell: int | None = None,
) -> Link | None:
    """Return the link from the likeliest prediction: the same object, else the latest cell's.

    ``thresholds`` gives the numbers that the user's code compares with. Within a ``cell``, values
    that merely rise with a prediction are taken to come from it.
    """
    fitting = [p for p in predictions if len(p.outputs) == len(values)]
    source = made_by(original, fitting)
    equal = (p for p in filter(None, (source, *fitting)) if _equal(p.outputs, values))
    same = next(equal, None)
    if same is not None and same is source:
        return Link(same, unchanged)
    derivable = values.ndim == 1 and (values != values[0]).any()
    for prediction in [*filter(None, [source]), *fitting[:_MOST_DERIVED]] if derivable else ():
        if same is not None and prediction.place.cell <= same.place.cell:
            break
        for link in _derivations(prediction, values, truth, thresholds):
            # With one input, any other model's predictions may rise with these.
            guessed = link.carry is None and len(np.unique(values[:256])) > 2
            kept = guessed and np.mean(values == prediction.outputs.T) > 0.25  # As after clipping.
            near = kept or cell in (None, prediction.place.cell)
            if link.carry is not None or (same is None and (near or not guessed)):
                return link
    return None if same is None else Link(same, unchanged)


def _equal(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    same_kind = (first.dtype.kind in "biuf") == (second.dtype.kind in "biuf")
    return same_kind and bool((first[:8] == second[:8]).all() and (first == second).all())


def _derivations(
    prediction: Prediction, values: Array, truth: Array | None, thresholds: Callable[[], set[float]]
) -> Iterator[Link]:
    outputs, classes = prediction.outputs, prediction.classes
    if outputs.ndim == 2:
        for j in np.flatnonzero(outputs[0] == values[0]) if values.dtype.kind == "f" else ():
            if _equal(outputs[:, j], values):
                yield Link(prediction, partial(_column, int(j)))
        names = np.arange(outputs.shape[1]) if classes is None else classes
        if len(names) == outputs.shape[1] and (
            renaming := _renaming(names[outputs.argmax(1)], values)
        ):
            yield Link(prediction, partial(_most_likely, names, renaming), decision=True)
    elif renaming := _renaming(outputs, values):
        yield Link(prediction, partial(_renamed, renaming))
    if outputs.dtype.kind != "f" or outputs.shape[1:] not in ((), (2,)):
        return
    scores = outputs if outputs.ndim == 1 else outputs[:, 1]
    distinct, codes = factorize(values)
    if len(distinct) == 2:
        yield from _thresholded(prediction, scores, distinct, codes, thresholds)
    elif values.dtype.kind in "iuf" and len(np.unique(scores[:256])) > 2:
        yield from _rescaled(prediction, scores, values.astype(float), truth)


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
    if y.ndim > 1 or not renaming.keys() >= {*y.tolist(), *labels.tolist()}:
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
    thresholds: Callable[[], set[float]],
) -> Iterator[Link]:
    for high in (1, 0):
        below, above = scores[codes != high].max(), scores[codes == high].min()
        if below < above:
            # The test rows only bracket the threshold. The user's code must name it.
            named = [cut for cut in thresholds() if below <= cut <= above]
            ordered = distinct[[1 - high, high]]
            carry = (
                partial(_cut, named[0], prediction.classes, ordered) if len(named) == 1 else None
            )
            tuned = any(cut in (below, above) and cut != round(cut, 4) for cut in named)
            yield Link(prediction, carry, decision=True, tuned_on_rows=tuned)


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
) -> Iterator[Link]:
    steps = np.diff(values[np.argsort(scores, kind="stable")])
    if not (steps >= -1e-9 * np.abs(values).max()).all():
        return
    scores = scores.astype(float)
    low, high = scores.argmin(), scores.argmax()
    slope = (values[high] - values[low]) / (scores[high] - scores[low])
    line: Callable[..., Any] = partial(np.polyval, [slope, values[low] - slope * scores[low]])
    for function in (*_BACK_TRANSFORMS, line):
        with np.errstate(all="ignore"):
            if np.allclose(function(scores), values, rtol=1e-5, atol=1e-9 * np.abs(values).max()):
                yield Link(prediction, partial(_in_units_of, truth, function))
    rounded = np.array_equal(scores.round(), values)
    yield Link(prediction, (lambda y, outputs: (y, outputs.round())) if rounded else None, True)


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
