"""Weighted means of several models' predictions, which keep what is known of each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy.optimize import nnls

from erm_magic.capture.attribution import attribute
from erm_magic.capture.predictions import Derivation, Origin, Prediction, unchanged
from erm_magic.capture.training_score import TrainingOutputs
from erm_magic.core.metrics.arrays import Array, fractions
from erm_magic.core.records.fingerprints import set_digest
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import Learner

_MOST_MEMBERS, _MOST_NAMED = 30, 3
# Weights are fitted on this many numbers, and need this many more than there are members.
_FITTED_ON, _SPARE = 200, 5
# Single precision leaves a sum this far off, against the largest value.
_PRECISION = 1e-5
# Decisions do not show the weights, so this many choices among the source's numbers are tried.
_MOST_GUESSES = 60
# Weights with more decimals than this were not typed in, and may come from the scored labels.
_TYPED_DECIMALS = 3


def blended(
    values: Array, predictions: Iterable[Prediction], origin: Origin, truth: Array | None
) -> Derivation | None:
    """Return how the values follow from a blend of predictions that the source leads to."""
    alike = [p for p in predictions if len(p.outputs) == len(values) and not p.folds]
    alike = [p for p in alike if p.outputs.dtype.kind == "f"]
    if len(alike) < 2:
        return None
    members = [p for p in alike if origin.leads_to(p)][:_MOST_MEMBERS][::-1]
    wide = values.ndim == 2 or all(p.outputs.ndim == 2 and p.outputs.shape[1] > 2 for p in members)
    members = [p for p in members if _part(p.outputs, wide=wide) is not None]
    if len(members) < 2 or (wide and len({p.outputs.shape for p in members}) > 1):
        return None
    parts = np.array([_part(p.outputs, wide=wide) for p in members], float)
    exact = values.dtype.kind == "f" and len(fractions(values)) and values.shape == parts.shape[1:]
    possible = [
        (weights, found)
        for weights, outputs in (_fitted(values, parts) if exact else _guessed(parts, origin))
        if (
            found := attribute(
                values, None, [_blend(members, weights, outputs, wide=wide)], origin, truth
            )
        )
    ]
    if not (fitting := [(weights, found) for weights, found in possible if not found.loose]):
        return None
    weights, found = fitting[0]
    made = found.prediction
    # Other weights, or the plain mean at another threshold, give the same decisions on these rows.
    if not exact and (len(fitting) > 1 or weights is not possible[0][0]):
        learner = replace(made.learner, name=made.learner.name.partition(" (")[0])
        return replace(found, prediction=replace(made, learner=learner, trained=None))
    if not _are_typed(weights):
        return Derivation(made, None, loose=True)
    return replace(found, replay=_as_they_are) if found.replay is unchanged else found


def _as_they_are(y: Array, outputs: Array) -> tuple[Array, Array]:
    """Replay nothing, though the blend was worked out by us and not observed."""
    return y, outputs


def _part(outputs: Array, *, wide: bool) -> Array | None:
    """Return all of the outputs, or the one column that people blend: the second of two."""
    if wide:
        return outputs if outputs.ndim == 2 else None
    return outputs if outputs.ndim == 1 else outputs[:, 1] if outputs.shape[1:] == (2,) else None


def _fitted(values: Array, parts: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the weights that give the values or their logarithms, with that blend."""
    table = parts.reshape(len(parts), -1).T[:_FITTED_ON]
    for undo in (np.asarray, np.log1p, np.log):
        with np.errstate(all="ignore"):
            target = undo(values)
        usable = np.isfinite(target).all() and np.isfinite(table).all()
        if not usable or len(table) < len(parts) + _SPARE:
            continue
        weights = nnls(table, target.ravel()[:_FITTED_ON].astype(float))[0]
        weights[weights < 10 * _PRECISION] = 0
        error = np.abs(np.tensordot(weights, parts, 1) - target).max()
        if np.count_nonzero(weights) > 1 and error <= _PRECISION * np.abs(target).max():
            yield weights, target


def _guessed(parts: Array, origin: Origin) -> Iterator[tuple[Array, Array]]:
    """Yield the plain mean, and then the means with weights that the source names."""
    named = sorted(number for number in origin.numbers() if 0 < number < 1)
    named = sorted({*named, *(round(1 - number, 9) for number in named)})[:6] * 2
    choices = permutations(named, len(parts)) if len(parts) <= _MOST_NAMED else ()
    whole = (choice for choice in choices if abs(sum(choice) - 1) < _PRECISION)
    distinct = dict.fromkeys([(1 / len(parts),) * len(parts), *whole])
    for weights in np.array(list(distinct)[:_MOST_GUESSES]):
        yield weights, np.tensordot(weights, parts, 1)


def _are_typed(weights: Array) -> bool:
    """Whether the weights are round numbers, or in round proportions."""
    used = weights[weights > 0]
    return any(
        np.allclose(scaled, scaled.round(decimals), rtol=0, atol=10.0 ** -(decimals + 2))
        for scaled, decimals in ((used, _TYPED_DECIMALS), (used / used.min(), 1))
    )


def _blend(
    members: Sequence[Prediction], weights: Array, outputs: Array, *, wide: bool
) -> Prediction:
    members, weights = [p for p, w in zip(members, weights, strict=True) if w], weights[weights > 0]
    # The checks read one member's rows, so that is the one with the most to check.
    first = max(members, key=lambda p: len(p.rows.steps))
    names = Counter(p.label or p.learner.family or p.learner.name for p in members)
    listed = [name if times == 1 else f"{times} {name}" for name, times in names.items()]
    name = " + ".join(listed) if len(listed) <= _MOST_NAMED else f"{len(members)} models"
    if 1 < len(members) <= _MOST_NAMED and np.ptp(weights) > 100 * _PRECISION:
        name += f" ({', '.join(f'{weight:.2g}' for weight in weights)})"
    settings = zip(members, weights.round(_TYPED_DECIMALS).tolist(), strict=True)
    hashes = tuple((str(i), hash((p.learner.key, w))) for i, (p, w) in enumerate(settings))
    return Prediction(
        members[-1].site,
        Learner(f"Blend of {name}", "Blend", hashes),
        first.method,
        first.rows,
        outputs,
        classes=first.classes,
        fit=_fit(first, members),
        trained=_trained(members, weights, wide=wide),
        training_labels=first.training_labels,
        clues=frozenset().union(*(p.clues for p in members)),
        grouped=any(p.grouped for p in members),
    )


def _fit(first: Prediction, members: Sequence[Prediction]) -> Fit | None:
    checked = all(p.rows.steps.keys() <= first.rows.steps.keys() for p in members)
    fit = joint_fit(first.fit, [p.fit for p in members])
    return fit and replace(fit, complete=checked and fit.complete)


def joint_fit(first: Fit | None, members: Sequence[Fit | None]) -> Fit | None:
    """Return the first member's fit, as if it had learned from all that any member did."""
    fits = list(filter(None, members))
    if first is None or len(fits) < len(members):
        return None
    samples = {set_digest(s.rows.origin): s for fit in fits for s in (*fit.earlier, fit.sample)}
    del samples[set_digest(first.sample.rows.origin)]
    return replace(
        first,
        earlier=tuple(samples.values()),
        complete=all(fit.complete for fit in fits),
        stopped_on=tuple(rows for fit in fits for rows in fit.stopped_on),
    )


def _trained(
    members: Sequence[Prediction], weights: Array, *, wide: bool
) -> TrainingOutputs | None:
    """Return the same blend on the training rows, if all members were scored on the same ones."""
    trained = [p.trained for p in members if isinstance(p.trained, TrainingOutputs)]
    if len(trained) < len(members) or any(not np.array_equal(t.y, trained[0].y) for t in trained):
        return None
    parts = np.array([_part(t.outputs, wide=wide) for t in trained], float)
    return replace(trained[0], outputs=np.tensordot(weights, parts, 1))
