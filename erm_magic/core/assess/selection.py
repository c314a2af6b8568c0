"""Several candidates on one validation set, or on the same folds."""

import math
from collections.abc import Sequence

from erm_magic.core.assess.fold_spread import learner_limits, paired_margins
from erm_magic.core.bounds.heldout import beats, score_limits
from erm_magic.core.bounds.limits import share
from erm_magic.core.bounds.selection import MOST_CANDIDATES, max_t_log_delta
from erm_magic.core.metrics import Scored
from erm_magic.core.records.fold_rows import division_of
from erm_magic.core.records.scores import CrossValidation
from erm_magic.core.records.units import ROWS, Units
from erm_magic.core.results.evaluation import Bound, Evaluation, Standing

_MOST_CELLS = 50_000_000


def standings(
    scored: Sequence[Scored], *, delta: float, candidates: int, units: Units = ROWS
) -> list[Standing]:
    """Return who is best, who cannot be told from the best, and who is worse.

    Each is tested against the winner on the same rows at δ/M, so the truly best candidate is
    called worse with probability at most δ.
    """
    sign = scored[0].metric.sign
    best = max(range(len(scored)), key=lambda i: sign * scored[i].value)
    log_delta = share(delta, max(candidates, len(scored)))
    return [
        "best" if i == best else "worse" if beats(scored[best], one, log_delta, units) else "tied"
        for i, one in enumerate(scored)
    ]


def unpaired_standing(result: Evaluation, best: Evaluation) -> Standing:
    """Return a standing by the two intervals alone, which already allow for all candidates."""
    own, other = result.interval, best.interval
    apart = own and other and (own.high < other.low or other.high < own.low)
    return "best" if result is best else "worse" if apart else "tied"


def fold_standings(
    records: Sequence[CrossValidation], *, delta: float, candidates: int
) -> list[Standing | None]:
    """Return `standings` for the cross-validations that ran on the same folds as the best one."""
    found: dict[CrossValidation, Standing] = {}
    if len(records) > 1:
        sign = records[0].metric.sign
        best = max(records, key=lambda record: sign * record.value)
        division = division_of(best) if len(best.scores) > 1 else None
        if rivals := [
            r for r in records if division and r is not best and division_of(r) == division
        ]:
            margins = paired_margins(best, rivals, share(delta, max(candidates, len(records))))
            found[best] = "best"
            for rival, margin in zip(rivals, margins, strict=True):
                behind = sign * (best.value - rival.value) > margin or _apart(best, rival, delta)
                found[rival] = "worse" if behind else "tied"
    return [found.get(record) for record in records]


def _apart(first: CrossValidation, second: CrossValidation, delta: float) -> bool:
    """Whether two learners' intervals share no value, which few unstable folds hide from a test."""
    low, high = sorted((first, second), key=lambda record: record.value)
    if not low.scores.max() < high.scores.min():
        return False
    below, above = (learner_limits(record)[0].interval(delta) for record in (low, high))
    return bool(below and above and below.high < above.low)


def max_t_bound(scored: Sequence[Scored], best: Scored, delta: float) -> Bound | None:
    """Return the winner's bound at the level that the candidates' likeness allows."""
    influences = [one.linear.influence for one in scored if one.linear is not None]
    if not influences or len(scored) > min(MOST_CANDIDATES, _MOST_CELLS // best.n):
        return None
    higher, log_delta = best.metric.higher_is_better, max_t_log_delta(influences, delta)
    value = score_limits(best).pessimistic(log_delta, higher_is_better=higher)
    if not math.isfinite(value):
        return None
    return Bound(value, "lower" if higher else "upper", delta, "max-t", "approximate")
