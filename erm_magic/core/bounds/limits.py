"""What every interval method returns: its two ends as functions of the failure probability."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from erm_magic.core.errors import InputError, got
from erm_magic.core.results.evaluation import Bound, Guarantee, Interval

End = Callable[[float], float]


@dataclass(frozen=True)
class Limits:
    """``lower`` and ``upper`` each take ln δ. An infinite end means that nothing can be said.

    ``proved`` holds the wider limits of a theorem, where these were preferred to them.
    """

    lower: End
    upper: End
    method: str
    guarantee: Guarantee
    note: str
    proved: "Limits | None" = None

    def interval(self, delta: float, candidates: int = 1) -> Interval | None:
        """Return the interval that holds for all the candidates at once."""
        log_delta = share(delta, 2 * candidates)
        low, high = float(self.lower(log_delta)), float(self.upper(log_delta))
        if not math.isfinite(high - low):
            return None
        return Interval(low, high, delta, self.method, self.guarantee)

    def pessimistic(self, log_delta: float, *, higher_is_better: bool) -> float:
        """Return the worse end."""
        return float((self.lower if higher_is_better else self.upper)(log_delta))

    def bound(
        self, delta: float, candidates: int, *, higher_is_better: bool, worst: float
    ) -> Bound | None:
        """Return the one-sided bound, which is vacuous if it is no better than ``worst``."""
        value = self.pessimistic(share(delta, candidates), higher_is_better=higher_is_better)
        if not math.isfinite(value):
            return None
        if higher_is_better:
            return Bound(value, "lower", delta, self.method, self.guarantee, value <= worst)
        return Bound(value, "upper", delta, self.method, self.guarantee, value >= worst)


def no_limits(reason: str) -> Limits:
    """Return limits that say nothing, and why."""
    return Limits(
        lambda _: -math.inf, lambda _: math.inf, "none", "approximate", f"No interval: {reason}"
    )


def share(delta: float, parts: int) -> float:
    """Return ln(δ / parts), for any number of parts."""
    return math.log(delta) - math.log(parts)


def check_delta(delta: Any) -> float:
    """Return a failure probability as a float, or refuse it."""
    if not isinstance(delta, Real) or not 0 < float(delta) < 1:
        raise InputError(
            f"delta must lie strictly between 0 and 1; got {got(delta)}. "
            "For 95% confidence, use delta=0.05."
        )
    return float(delta)


def check_count(value: Any, name: str, *, least: int = 1, most: float = math.inf) -> int:
    """Return a whole number as an int, or refuse it."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {int(most):,}"
        raise InputError(f"{name} must be a whole number {span}; got {got(value)}.")
    return int(value)


def check_share(value: Any, name: str) -> float:
    """Return a number in [0, 1] as a float, or refuse it."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must lie between 0 and 1; got {got(value)}. Write 5% as 0.05.")
    return float(value)
