"""A call's score that the user turned into its like: the root of a mean loss, or one minus it.

Each such score follows from the call's value alone, so this also reaches the turns of a long loop
whose rows were never read.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from erm_magic.capture.expressions import COMPLEMENTS
from erm_magic.capture.matching import COARSEST, is_evidence, quantity_of
from erm_magic.capture.shown import Shown, nearest
from erm_magic.core.metrics import METRICS, Metric
from erm_magic.core.records.scores import CrossValidation, Holdout

Score = Holdout | CrossValidation


@dataclass(frozen=True)
class Restatement:
    """The ``metric`` that one line's scores were turned into, and the ``numbers`` that show it."""

    metric: Metric
    numbers: Sequence[Shown]


def values_of(turn: Score) -> list[float]:
    """Return a turn's score, and those of the later folds that were only counted."""
    if isinstance(turn, CrossValidation):
        return [turn.value]
    return [turn.outcome.value, *(fold.value for fold in turn.unread)]


def converted(value: float, given: Metric, into: Metric) -> float:
    """Return a score in a metric of the same quantity."""
    return into.transform.from_loss(given.transform.to_loss(value))


def restatements(turns: Sequence[Score], numbers: Sequence[Shown]) -> Iterator[Restatement]:
    """Yield each like of the turns' metric that gives a number which their own scores do not."""
    given = turns[0].metric
    likes = [
        m for m in METRICS.values() if m.family == "mean" and quantity_of(m) == quantity_of(given)
    ]
    if given.family != "mean" or not numbers:
        return
    if given.zero_one:  # A share of few rows is often some other statistic's value too.
        numbers = [number for number in numbers if COMPLEMENTS in number.uses]
    own = set(_explained(turns, given, numbers))
    for metric in (m for m in likes if m.name != given.name):
        found = _explained(turns, metric, numbers)
        if any(is_evidence(n, value, metric, ()) for n, value in found.items() if n not in own):
            yield Restatement(metric, list(found))


def _explained(
    turns: Sequence[Score], metric: Metric, numbers: Sequence[Shown]
) -> dict[Shown, float]:
    """Return the numbers that are a turn's score in this metric, or a learner's mean score."""
    learners: dict[Hashable, list[float]] = defaultdict(list)
    for turn in turns:
        learners[turn.learner.key] += [converted(v, turn.metric, metric) for v in values_of(turn)]
    return nearest(numbers, [v for row in learners.values() for v in (*row, float(np.mean(row)))])


def rooted(
    record: CrossValidation, numbers: Sequence[Shown]
) -> tuple[CrossValidation, Shown] | None:
    """Return a cross-validation of squared errors as the roots that the user took of it."""
    if (root := _root_of(record.metric)) is None or record.pooled is not None:
        return None
    record = replace(
        record,
        metric=root,
        scores=np.sqrt(record.scores),
        train_scores=None if record.train_scores is None else np.sqrt(record.train_scores),
        identity=replace(record.identity, method=f"root of {record.identity.method}"),
        evidence="recomputed",
    )
    of_mean = replace(record, pooled=float(np.sqrt(np.mean(record.scores**2))))
    readings = (record.value, record), (of_mean.value, of_mean), (record.scores[0], record)
    for number in sorted(numbers, key=lambda number: not number.displayed):
        for value, reading in readings if number.resolution * number.among <= COARSEST else ():
            if number.unit_for(value) == 1:
                return reading, number
    return None


def _root_of(metric: Metric) -> Metric | None:
    """Return the metric that is the root of this one."""
    roots = (m for m in METRICS.values() if not m.transform.linear and m.as_loss == metric.name)
    return None if metric.options else next(roots, None)
