"""Models whose largest fit holds every smaller one: neighbours, forests and boosting."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.refit.job import Answers, Overrides, TrainingSet, as_matrix, configured

_TIE = 1e-11


def neighbours(
    model: Any, sample: TrainingSet, settings: Sequence[Overrides], method: str
) -> Answers | None:
    """Answer every k from one query, except a k whose last neighbour is tied with the next."""
    y = np.asarray(sample.y)
    # From half the rows on, scikit-learn changes its search and with it the rounding.
    ks = counts(settings, below=len(y) // 2 - 1)
    if not ks or y.ndim > 1 or model.weights not in ("uniform", "distance"):
        return None
    fitted = configured(model, {"n_neighbors": max(ks.values()) + 1}).fit(sample.X, y)
    classes = getattr(fitted, "classes_", None)
    targets = as_matrix(y) if classes is None else np.searchsorted(classes, y)
    if targets is None:
        return None
    queries = [fitted.kneighbors(part) for part in sample.scored]
    tied = np.any([(np.diff(d) <= _TIE * d[:, 1:]).any(axis=0) for d, _ in queries], axis=0)
    ks = {j: k for j, k in ks.items() if not tied[k - 1]}
    if not ks:
        return None
    votes = [_votes(d, targets[rows], model.weights, classes) for d, rows in queries]
    return list(ks), [as_output(_pick(stages, ks), classes, method) for stages in votes]


def forest(
    model: Any, sample: TrainingSet, settings: Sequence[Overrides], method: str
) -> Answers | None:
    """Answer every number of trees from one forest, whose trees are seeded in order."""
    sizes = counts(settings)
    # A forest recodes categories before its trees see them.
    recodes = getattr(model, "categorical_features", None) is not None
    if not sizes or recodes or np.ndim(sample.y) > 1:
        return None
    fitted = configured(model, {"n_estimators": max(sizes.values())}).fit(sample.X, sample.y)
    classes = getattr(fitted, "classes_", None)
    each = "predict" if classes is None else "predict_proba"

    def means(part: Any) -> Iterator[NDArray[Any]]:
        sums = accumulate(getattr(tree, each)(part) for tree in fitted.estimators_)
        return (total / count for count, total in enumerate(sums, 1))

    return list(sizes), [as_output(_pick(means(p), sizes), classes, method) for p in sample.scored]


def boosting(
    model: Any, sample: TrainingSet, settings: Sequence[Overrides], method: str
) -> Answers | None:
    """Answer every number of rounds from one fit's stages."""
    rounds = counts(settings)
    if not rounds:
        return None
    fitted = configured(model, settings[max(rounds, key=rounds.__getitem__)]).fit(
        sample.X, sample.y
    )
    staged = getattr(fitted, f"staged_{method}")
    stacks = [_pick(staged(part), rounds) for part in sample.scored]
    # For two classes, a stage's decision function is a column, where the model's own is flat.
    flat = method == "decision_function" and stacks[0].shape[2:] == (1,)
    return list(rounds), [stack[..., 0] if flat else stack for stack in stacks]


def counts(settings: Sequence[Overrides], below: float = np.inf) -> dict[int, int]:
    """Return the usable value of each setting's one parameter, by the setting's place."""
    values = (value for setting in settings for value in setting.values())
    return {
        j: int(v) for j, v in enumerate(values) if isinstance(v, int | np.integer) and 0 < v < below
    }


def _pick(stages: Iterable[NDArray[Any]], wanted: dict[int, int]) -> NDArray[Any]:
    """Stack the wanted stages. A fit that stopped early gives its last for all later ones."""
    kept, numbers = {}, set(wanted.values())
    for number, stage in enumerate(stages, 1):
        if number in numbers:
            kept[number] = stage.copy()
    return np.stack([kept.get(number, stage) for number in wanted.values()])


def _votes(distances: Any, targets: Any, weighting: str, classes: Any) -> Iterator[NDArray[Any]]:
    """Yield the weighted mean of the nearest 1, 2, ... targets, or of their classes."""
    weights = np.ones_like(distances)
    if weighting == "distance":
        # A row that has neighbours at distance zero listens to those alone.
        weights = np.divide(1, distances, out=(distances == 0) * 1.0, where=distances[:, :1] > 0)
    totals = weights.cumsum(axis=1)
    if classes is None:
        yield from ((weights * targets).cumsum(axis=1) / totals).T
        return
    votes, rows = np.zeros((len(targets), len(classes))), np.arange(len(targets))
    for k in range(targets.shape[1]):
        votes[rows, targets[:, k]] += weights[:, k]
        yield votes / totals[:, [k]]


def as_output(means: NDArray[Any], classes: Any, method: str) -> NDArray[Any]:
    """Return means or probabilities as the model's method would give them."""
    return classes[means.argmax(axis=-1)] if classes is not None and method == "predict" else means
