"""Choose the interval for a score on held-out rows, or for the difference of two."""

import math
from dataclasses import replace

import numpy as np

from erm_magic.core.bounds.approximate import NO_SPREAD, gathered, linear_limits
from erm_magic.core.bounds.exact import (
    check_method,
    exact_limits,
    is_loose,
    is_zero_one,
    mean_limits,
)
from erm_magic.core.bounds.limits import Limits, no_limits
from erm_magic.core.bounds.quantiles import quantile_limits
from erm_magic.core.bounds.resampling import resampled
from erm_magic.core.bounds.serial import for_memory, too_short
from erm_magic.core.bounds.tails import log_binomial_cdf
from erm_magic.core.errors import InputError, got
from erm_magic.core.metrics import Linearization, Metric, Scored
from erm_magic.core.metrics.classes import read_from_rows
from erm_magic.core.metrics.metric import Approximation
from erm_magic.core.records.units import ROWS, Units

# The usual δ of a card, whose interval sets the digits that it shows.
_CARD_DELTA = 0.05
# Two alike models share their surprises, but one may still misplace a rare kind of row. So this
# much of the allowance for an unseen bad row always stays.
_LEAST_REACH = 0.25
# Two models must differ on this many rows before their unbounded losses show any spread.
_FEWEST_DIFFERING = 3
_ALL_ALIKE = no_limits("every resample of these rows gives this same value, since many are tied.")
_RESAMPLED = "A seeded jackknife and bootstrap of the function, with a skewness correction."


def score_limits(scored: Scored, units: Units = ROWS, method: str | None = None) -> Limits:
    """Return the limits on a score: proved where a theorem applies, and approximate otherwise."""
    check_method(method)
    if not units.ordered and (exact := exact_limits(scored, method, units.codes)):
        exact = _unless_by_chance(exact, [scored], units)
        if method or not is_loose(scored):
            return exact
        assert scored.linear is not None
        narrow = linear_limits(scored.linear, scored.metric, bounded=True, size=scored.n)
        return replace(narrow, proved=exact if exact.guarantee == "proved" else None)
    _refuse(method, scored, units)
    if short := too_short(units := for_memory(units, scored)):
        return short
    if ranked := quantile_limits(scored, units, score_limits):
        return (
            _unless_by_chance(ranked, [scored], units) if ranked.guarantee == "proved" else ranked
        )
    if scored.linear is None:
        return _function_limits([scored], scored.metric, units)
    linear = gathered(scored.linear, units.codes, scored.metric, ordered=units.ordered)
    size = units.size(scored.n)
    return linear_limits(linear, scored.metric, bounded=_is_bounded(scored.metric), size=size)


def _unless_by_chance(limits: Limits, sides: list[Scored], units: Units) -> Limits:
    """Withdraw ``proved`` where a condition of the theorem is only known to hold in this sample."""
    if any(side.weighted for side in sides):
        cause = "the weights are equal in these rows, but need not be in others."
    elif units.lone or units.codes is not None:
        cause = "these groups are of one size, but others need not be."
    elif read := next(filter(None, map(read_from_rows, sides)), ""):
        fix = "pos_label" if read == "positive class" else "labels"
        cause = f"the {read} was read from these rows. Declare it with {fix}."
    else:
        return limits
    return replace(limits, guarantee="approximate", note=f"{limits.note} Approximate: {cause}")


def _is_bounded(metric: Metric) -> bool:
    return math.isfinite(metric.limits[1] - metric.limits[0])


def _refuse(method: str | None, scored: Scored, units: Units) -> None:
    if method is None:
        return
    cause, fix = f"{scored.metric.name}, which is not a mean of per-row losses", "Leave it out."
    if units.ordered:
        cause = "rows that are ordered in time"
    elif scored.weights is not None or units.codes is not None:
        cause = f"{scored.metric.name} on weighted rows or these groups"
    elif scored.losses is not None:
        cause, fix = "an unbounded loss", "Pass loss_range=(low, high), or cap it with clip=10."
    raise InputError(f"method={got(method)} does not apply to {cause}. {fix}")


def _function_limits(sides: list[Scored], metric: Metric, units: Units) -> Limits:
    if refusal := sides[0].metric.approximation.refusal:
        return no_limits(refusal)
    if (drawn := resampled(sides, units.codes)) is None:
        return no_limits("the function fails on resamples of these rows.")
    linear, steps = drawn
    found = linear_limits(linear, metric, bounded=False, size=units.size(sides[0].n))
    if found.method == "none":
        return _ALL_ALIKE if len(steps) == 1 else found
    # A median of tied rows is at one of its steps, and an end between two of them holds neither.
    low, high = (steps[0], steps[-1]) if len(steps) else (math.inf, -math.inf)
    return Limits(
        lambda log_delta: min(low, found.lower(log_delta)),
        lambda log_delta: max(high, found.upper(log_delta)),
        "bootstrap",
        "approximate",
        _RESAMPLED,
    )


def difference_limits(a: Scored, b: Scored, units: Units = ROWS) -> Limits:
    """Return the limits on a's true score minus b's, from the same rows."""
    ends = a.metric.loss_range
    plain = a.weights is None and units.codes is None and a.metric.transform.linear
    if plain and ends and ends == b.metric.loss_range:
        assert a.losses is not None
        assert b.losses is not None
        differences = (a.losses - b.losses) * a.metric.transform.slope(0)
        exact = mean_limits(differences, (ends[0] - ends[1], ends[1] - ends[0]), "gaffke", float)
        return _unless_by_chance(exact, [a, b], units)
    return _approximate_difference(a, b, units)


def _approximate_difference(a: Scored, b: Scored, units: Units) -> Limits:
    span = a.metric.limits[1] - a.metric.limits[0]
    metric = replace(a.metric, limits=(-span, span), approximation=Approximation())
    if short := too_short(units := for_memory(units, a, b)):
        return short
    if a.linear is None or b.linear is None:
        return _function_limits([a, b], metric, units)
    x, y = (gathered(s, units.codes, a.metric, ordered=units.ordered) for s in (a.linear, b.linear))
    influence, size = x.influence - y.influence, units.size(a.n)
    down, up = max(x.reach[0], y.reach[1]), max(x.reach[1], y.reach[0])
    if a.metric.over_pairs and (apart := x.influence @ x.influence + y.influence @ y.influence):
        unlike = min(1.0, max(_LEAST_REACH, float(influence @ influence / apart)))
        down, up = down * unlike, up * unlike
    if not _is_bounded(metric) and 0 < (differing := _differing(a, b)) < size / 2:
        if differing < _FEWEST_DIFFERING:
            return no_limits(f"the two differ on only {differing} of these rows. Score more rows.")
        # Only those rows count, and the next such row may go against either model.
        size, largest = differing, float(np.abs(influence).max())
        down, up = max(down, largest), max(up, largest)
    linear = Linearization(a.value - b.value, influence, (down, up), bias=x.bias - y.bias)
    found = linear_limits(linear, metric, bounded=_is_bounded(metric), size=size)
    # Either model may be right or wrong on all of a class that the rows lack.
    blind = min(1.0, max(sum(x.unseen), sum(y.unseen))) * span if any(x.unseen + y.unseen) else 0
    if not blind:
        return found
    return replace(
        found,
        lower=lambda log_delta: max(-span, found.lower(log_delta) - blind),
        upper=lambda log_delta: min(span, found.upper(log_delta) + blind),
    )


def _differing(a: Scored, b: Scored) -> int:
    """Return the number of rows on which two models' predictions differ."""
    if a.y_pred.shape != b.y_pred.shape or a.y_pred.dtype.kind not in "biuf":
        return a.n
    return int(np.count_nonzero((a.y_pred != b.y_pred).reshape(a.n, -1).any(axis=1)))


def lone_errors(a: Scored, b: Scored) -> tuple[int, int]:
    """Return the numbers of rows that only a gets wrong, and that only b does."""
    assert a.losses is not None
    assert b.losses is not None
    return int(np.sum(a.losses > b.losses)), int(np.sum(b.losses > a.losses))


def beats(a: Scored, b: Scored, log_delta: float, units: Units = ROWS) -> bool:
    """Whether a one-sided paired test shows a to be better than b, by enough to be printed."""
    lead = (a.value - b.value) * a.metric.sign
    return lead > 0 and _rejects_tie(a, b, log_delta, units) and _prints(lead, [a, b], units)


def _rejects_tie(a: Scored, b: Scored, log_delta: float, units: Units) -> bool:
    if is_zero_one(a) and units.codes is None:
        only_a, only_b = lone_errors(a, b)
        return log_binomial_cdf(only_a, only_a + only_b, 0.5) <= log_delta  # Exact McNemar.
    if a.linear is not None and a.metric.needs == "numbers" and np.array_equal(a.y_true, a.y_pred):
        # Its interval allows for a miss that a nearly perfect fit's does not. It must not win less.
        a = replace(a, linear=replace(a.linear, reach=(0.0, 0.0)))
    higher, limits = a.metric.higher_is_better, _approximate_difference(a, b, units)
    if limits.note in (NO_SPREAD.note, _ALL_ALIKE.note):
        # Every unit favours a alike, so a sign test decides.
        count = a.n if units.codes is None else int(units.codes.max()) + 1
        return count * math.log(0.5) <= log_delta
    worst = limits.pessimistic(log_delta, higher_is_better=higher)
    return worst > 0 if higher else worst < 0


def _prints(lead: float, sides: list[Scored], units: Units) -> bool:
    """Whether the lead reaches the last digit on a card: the second of its interval's width."""
    first = sides[0]
    if first.linear is not None and not any(first.linear.unseen):
        linear = gathered(first.linear, units.codes, first.metric, ordered=units.ordered)
        if lead > np.linalg.norm(linear.influence) + sum(linear.reach) > 0:
            return True  # A standard error is many such digits, so no interval is needed.
    intervals = filter(None, (score_limits(side, units).interval(_CARD_DELTA) for side in sides))
    # With no interval, a card shows three digits of the value.
    width = min((one.high - one.low for one in intervals), default=abs(first.value) / 10)
    return not width or lead >= 10.0 ** (math.floor(math.log10(width)) - 1) * (1 - 1e-9)
