"""The ways in which people score a network's outputs."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from erm_magic.capture.networks.passes import Turn
from erm_magic.capture.networks.positions import SUMMED
from erm_magic.capture.scoring import try_score
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Metric, Scored, resolve_metric, score_losses
from erm_magic.core.metrics.arrays import Array, is_binary, is_one_hot
from erm_magic.core.records.runs import merits

Reading = Callable[[Array], Array]
_MOST_LABELS = 3
_UNCLIPPED = 30


@dataclass(frozen=True)
class Form:
    """A metric on one reading of the outputs, against the labels in one place of a turn's.

    ``by_batch`` is the mean of the batches' own means, in which a short last batch weighs more.
    A ``usual`` form needs fewer digits to be believed.
    """

    metric: Metric
    reading: Reading
    place: int
    by_batch: bool = False
    usual: bool = True

    def __hash__(self) -> int:
        return hash((self.metric.name, self.reading, self.place, self.by_batch))

    def arrays(self, turn: Turn) -> tuple[Array, Array, Array | None] | None:
        """Return the labels, predictions and weights, if the turn has such."""
        if turn.outputs is None or self.place >= len(turn.labels):
            return None
        truth, uneven = turn.labels[self.place], self.by_batch and len({*turn.sizes}) > 1
        if self.reading in _OF_EACH_LABEL:
            truth = truth.astype(int)
        elif self.metric.needs != "numbers":
            truth = (truth.argmax(axis=1) if truth.ndim > 1 else truth).astype(int)
        weights = np.repeat(1 / np.array(turn.sizes), turn.sizes) if uneven else None
        return truth, self.reading(turn.outputs), weights

    def score(self, turn: Turn) -> Scored | None:
        """Return the metric on the turn's rows."""
        if (arrays := self.arrays(turn)) is None:
            return None
        per_class = self.metric.needs != "numbers" and arrays[1].ndim > arrays[0].ndim
        return try_score(self.metric, *arrays, np.arange(arrays[1].shape[1]) if per_class else None)

    def value(self, turn: Turn) -> float:
        """Return that number, or NaN."""
        if self not in turn.values and turn.outputs is not None:
            turn.values[self] = self._computed(turn)
        return turn.values.get(self, math.nan)

    def best(self, turns: Sequence[Turn]) -> Turn:
        """Return the first of the turns that score best."""
        values = np.array([self.value(turn) for turn in turns])
        return turns[int(merits(values, self.metric).argmax())]

    def _computed(self, turn: Turn) -> float:
        if self.reading is _softmax and self.metric in _LOG_LOSS:
            as_given = replace(self, reading=_as_given).arrays(turn)
            if as_given is not None and (loss := _cross_entropy(*as_given)) is not None:
                return loss
        arrays = self.arrays(turn) if self.metric in _RIGHT else None
        # A long run is scored thousands of times, and counting needs none of the checks.
        if arrays is not None and arrays[0].ndim == arrays[1].ndim == 1 and arrays[2] is None:
            counted = (np.equal if self.metric.higher_is_better else np.not_equal)(*arrays[:2])
            return np.count_nonzero(counted) / len(counted)
        return scored.value if (scored := self.score(turn)) else math.nan


@dataclass(frozen=True)
class _Summed(Form):
    """A mean over tokens or pixels, from the sums at one ``place``.

    With ``by_rows``, each batch's mean weighs as many as its rows, as in Transformers.
    """

    by_rows: bool = False

    def __hash__(self) -> int:
        return hash((self.metric.name, self.place, self.by_batch, self.by_rows))

    def arrays(self, turn: Turn) -> tuple[Array, Array, Array | None] | None:
        if turn.outputs is None:
            return None
        counts, sums = turn.outputs[:, 2 * self.place : 2 * self.place + 2].astype(float).T
        weights, sizes = counts, np.array(turn.sizes)
        if self.by_batch:
            in_batch = np.add.reduceat(counts, sizes.cumsum() - sizes).clip(1)
            weights = counts * np.repeat((sizes if self.by_rows else 1) / in_batch, sizes)
        return turn.labels[0], sums / counts.clip(1), weights

    def score(self, turn: Turn) -> Scored | None:
        with suppress(InputError):
            if arrays := self.arrays(turn):
                return score_losses(self.metric, arrays[1], weights=arrays[2])
        return None


def _cross_entropy(truth: Array, logits: Array, weights: Array | None) -> float | None:
    """Return the log loss of logits, unless a probability is so small that it would be clipped."""
    if logits.ndim != 2 or truth.min() < 0 or truth.max() >= logits.shape[1]:
        return None
    scores = np.array(logits.T, float, order="C")  # NumPy is slow along short rows.
    scores -= scores.max(axis=0)
    losses = np.log(np.exp(scores).sum(axis=0)) - scores[truth, np.arange(len(truth))]
    return float(np.average(losses, weights=weights)) if losses.max() < _UNCLIPPED else None


def _as_given(outputs: Array) -> Array:
    return outputs


def _largest(outputs: Array) -> Array:
    return np.asarray(outputs.argmax(axis=1))


def _softmax(outputs: Array) -> Array:
    return np.asarray(special.softmax(outputs.astype(float), axis=1))


def _second(outputs: Array) -> Array:
    return _softmax(outputs)[:, 1]


def _sigmoid(outputs: Array) -> Array:
    return np.asarray(special.expit(outputs.astype(float)))


def _positive(outputs: Array) -> Array:
    return (outputs > 0).astype(int)


def _likely(outputs: Array) -> Array:
    return (outputs > 0.5).astype(int)


def _each_positive(outputs: Array) -> Array:
    return _positive(outputs)


def _each_likely(outputs: Array) -> Array:
    return _likely(outputs)


def _each_as_given(outputs: Array) -> Array:
    return outputs


def _metrics(names: str, **options: str) -> list[Metric]:
    return [resolve_metric(name, **options) for name in names.split()]  # type: ignore[arg-type]


_RIGHT, _LOG_LOSS = _metrics("accuracy error_rate"), _metrics("log_loss")
_ERRORS, _RARE_ERRORS = _metrics("mse mae rmse"), _metrics("r2 mape")
_OF_TWO = _metrics("f1 precision recall mcc")
_OF_MANY = _metrics("f1 precision recall", average="macro")
_OF_MANY += [*_metrics("f1 precision", average="weighted"), _OF_TWO[-1]]
_RANKS, _MEAN_RANK = _metrics("roc_auc average_precision"), _metrics("roc_auc", average="macro")
# A row with several labels is scored against all of them, and not against its first.
_OF_EACH_LABEL = _each_positive, _each_likely, _each_as_given
_SEVERAL_RANKS = [*_metrics("roc_auc", average="micro"), *_MEAN_RANK]
_OF_SEVERAL = [*_RIGHT[:1], *_metrics("f1", average="micro"), *_metrics("f1", average="macro")]


def forms_of(turn: Turn) -> list[Form]:
    """Return the forms that apply to a turn's arrays, the likeliest first."""
    if turn.unit:
        return [
            _Summed(metric, _as_given, place, by_batch, by_rows=by_rows)
            for by_batch, by_rows in ((False, False), (True, False), (True, True))
            for place, metric in enumerate(SUMMED[turn.unit])
        ]
    found = [
        Form(metric, reading, place, by_batch, usual)
        for place, labels in enumerate(turn.labels[:_MOST_LABELS])
        if turn.outputs is not None
        for metrics, reading, usual in _readings(turn.outputs, labels)
        for metric in metrics
        for by_batch in (False, True)[: 1 + (usual and len({*turn.sizes}) > 1)]
        # The mean of the batches' roots is no root of a mean.
        if not by_batch or metric.family == "mean"
    ]
    return sorted(found, key=lambda form: not form.usual)


def _readings(outputs: Array, labels: Array) -> Iterator[tuple[list[Metric], Reading, bool]]:
    one_hot = labels.shape == outputs.shape and is_one_hot(labels)
    classes = one_hot or (
        labels.ndim == 1 and (labels == labels.round()).all() and labels.min() >= 0
    )
    shares = outputs.min() >= 0 and outputs.max() <= 1
    if outputs.dtype.kind != "f":  # Only each row's largest output was kept.
        yield from [(_RIGHT, _as_given, True), (_OF_MANY, _as_given, False)] * bool(classes)
        return
    if classes and outputs.ndim > 1 and labels.max() < outputs.shape[1]:
        two = outputs.shape[1] == 2
        yield from ((_RIGHT, _largest, True), (_LOG_LOSS, _softmax, True))
        yield from [(_LOG_LOSS, _as_given, True)] * bool(shares)
        yield _OF_TWO * two + _OF_MANY, _largest, False
        yield from [(_ERRORS, _largest, False)] * (labels.ndim == 1 and not two)  # Ordered classes.
        yield (_RANKS, _second, False) if two else (_MEAN_RANK, _softmax, False)
    elif classes and outputs.ndim == 1 and labels.max() <= 1:
        for reading in (_likely,) if shares else (_positive, _likely):
            yield from ((_RIGHT, reading, True), (_OF_TWO, reading, False))
        yield _LOG_LOSS, _as_given if shares else _sigmoid, True
        yield _RANKS, _as_given, False
    elif labels.ndim > 1 and labels.shape == outputs.shape and is_binary(labels):
        yield _OF_SEVERAL + _SEVERAL_RANKS, _each_likely if shares else _each_positive, False
        yield _SEVERAL_RANKS, _each_as_given, False
    if labels.shape == outputs.shape:
        yield from ((_ERRORS, _as_given, True), (_RARE_ERRORS, _as_given, False))
