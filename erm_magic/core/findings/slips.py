"""What the checks for slips in scoring share: scoring again, and one finding for all folds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import Scored, score_if_possible
from erm_magic.core.records.hindsight import Hindsight
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import Holdout
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.spelling import figure, metric_name

# Chance passes this many standard errors once in 300,000 scores.
CLEAR = 4.5
# A longer loop's folds are not all scored again, and so it gets no honest value.
_MOST_FOLDS = 30


@dataclass(frozen=True, eq=False)
class Pair:
    """Scored labels and predictions, with what else is known of them."""

    scored: Scored
    known: Hindsight
    sample: Sample | None = None
    holdout: Holdout | None = None


@dataclass(frozen=True)
class Slip:
    """A slip's cause and fix, and the score that is had ``without`` it."""

    cause: str
    fix: str
    without: str = ""
    honest: float | None = None
    estimated: bool = False


def reported(
    code: str, find: Callable[[Pair], Slip | None]
) -> Callable[[Inspection], Iterator[Finding]]:
    """Return the check that warns of a slip. A loop's honest value is the mean of its folds'."""

    def check(case: Inspection) -> Iterator[Finding]:
        pairs = _pairs(case)
        if not pairs or (slip := find(pairs[-1])) is None:
            return
        slips = [slip, *(find(pair) for pair in pairs[:-1][:_MOST_FOLDS])]
        values = [one.honest for one in slips if one and one.honest is not None]
        whole = not any(turn.unread for turn in getattr(case.record, "turns", ()))
        honest = float(np.mean(values)) if whole and len(values) == len(pairs) else None
        value = float(np.mean([pair.scored.value for pair in pairs]))
        name, count = metric_name(case.record.metric.name), pairs[-1].scored.n
        cause, effect = "In one fold: " * (len(pairs) > 1) + slip.cause, ""
        if honest is not None:
            about = "about " * slip.estimated
            effect = f"{slip.without}, {name} is {about}{figure(honest)}, not {figure(value)}. "
        yield Finding(code, "warning", f"{cause} {effect}{slip.fix}", count, honest_value=honest)

    return check


def _pairs(case: Inspection) -> list[Pair]:
    record = case.record
    if not isinstance(record, Holdout) and record.predictions is not None:
        return [Pair(record.predictions, record.hindsight)]
    turns = [record] if isinstance(record, Holdout) else record.turns
    pairs = [Pair(t.scored, t.hindsight, t.sample, t) for t in turns if t.scored]
    sound = all(turn.unswapped is None for turn in turns)
    return pairs if sound and len(pairs) == len(turns) else []


def rescored(scored: Scored, truth: Any, guess: Any, weights: Any = None) -> Scored | None:
    """Return the same metric on other arrays, if it has a value there."""
    coded = scored.coded
    classes = coded.classes if coded and coded.declared and np.ndim(truth) == 1 else None
    weights = scored.weights if weights is None else weights
    return score_if_possible(scored.metric, truth, guess, weights=weights, classes=classes)


def lead(better: Scored, worse: Scored) -> float:
    """Return by how much the first score is the better one."""
    return (better.value - worse.value) * better.metric.sign
