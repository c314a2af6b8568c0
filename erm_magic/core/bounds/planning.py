"""How many rows it takes for a bound to reach a target, with a given probability."""

import bisect
import functools
import math
from collections.abc import Callable

from erm_magic.core.bounds.tails import log_binomial_cdf
from erm_magic.core.errors import InputError

# Whether k errors in n rows prove the target. More rows and fewer errors can only help.
Proves = Callable[[int, int], bool]
MOST_ROWS = 10**8
_TOO_MANY = f"That takes over {MOST_ROWS:,} rows. Choose a target further from the risk."


def _first(holds: Callable[[int], bool], start: int) -> int:
    """Return the least count from ``start`` on at which a condition begins to hold."""
    end = start + 1
    while not holds(end):
        if end >= MOST_ROWS:
            raise InputError(_TOO_MANY)
        start, end = end, min(2 * end, MOST_ROWS)
    return bisect.bisect_left(range(end), True, lo=start, key=holds)


def most_errors(proves: Proves, n: int) -> int:
    """Return the most errors in ``n`` rows that prove the target; −1 if none do."""
    return _first(lambda k: k >= n or not proves(k, n), 0) - 1


def chance(k: int, n: int, risk: float) -> float:
    """Return the probability of at most ``k`` errors."""
    return math.exp(log_binomial_cdf(k, n, risk)) if k >= 0 else 0.0


def stable_size(proves: Proves, risk: float, power: float) -> int:
    """Return the size from which the proof always succeeds with probability ``power``.

    The probability zigzags: it falls as rows are added, then jumps when one more error is
    allowed. So only the last size before each jump needs checking.
    """

    @functools.cache
    def needed(k: int) -> int:
        return _first(lambda n: proves(k, n), k + 1)

    def enough(k: int, spare: int) -> bool:
        return chance(k, needed(k + 1) + spare, risk) >= power

    # Once there is a row to spare, rounding to whole rows can no longer cause a failure.
    k = _first(lambda k: enough(k, 1), 0)
    while k >= 0 and enough(k, -1):
        k -= 1
    return needed(k + 1)
